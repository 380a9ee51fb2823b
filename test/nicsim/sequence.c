/* SPDX-License-Identifier: BSD-3-Clause */

/* Packet sequence numbers, and what a responder makes of a repeat. */

#include "sequence.h"
#include "direct.h"

#include <sys/mman.h>

static struct ibv_qp_attr query_psns(const end_t *end)
{
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr;

    step();
    CHECK_EQUAL(
            ibv_query_qp(end->qp, &attr, IBV_QP_RQ_PSN | IBV_QP_SQ_PSN, &init),
            0);
    return attr;
}

uint32_t rq_psn(const end_t *end)
{
    return query_psns(end).rq_psn;
}

uint32_t sq_psn(const end_t *end)
{
    return query_psns(end).sq_psn;
}

void rewind_to(uint32_t psn)
{
    set("outage=0,outage_loses=all");
    CHECK_EQUAL(move_to(&a, IBV_QPS_RESET), 0);
    a.attr.sq_psn = psn;
    bring_up(&a);
}

void post_increment(size_t offset)
{
    struct ibv_send_wr *wr =
            request(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, offset, 8);

    wr->wr.atomic.remote_addr = (uintptr_t)b.buffer;
    wr->wr.atomic.compare_add = 1;
    post_request(&a, wr);
}

uint64_t word_at(const end_t *end, size_t offset)
{
    return *(const uint64_t *)(end->buffer + offset);
}

void expect_timeout(unsigned requests)
{
    EXPECT_STATUS(&a, RETRY_EXC_ERR);
    while (--requests > 0) {
        EXPECT_STATUS(&a, WR_FLUSH_ERR);
    }
    EXPECT_NOTHING(&a);
}

void expect_successes(unsigned requests)
{
    while (requests-- > 0) {
        EXPECT_STATUS(&a, SUCCESS);
    }
    EXPECT_NOTHING(&a);
}

TEST(psns_count_packets_and_wrap)
{
    static const struct {
        enum ibv_wr_opcode opcode;
        uint32_t length, psn;
    } requests[] = {{IBV_WR_RDMA_WRITE, 0, 0xfffffd},
                    {IBV_WR_RDMA_WRITE, MTU, 0xfffffe},
                    {IBV_WR_SEND, (2 * MTU) + 1, 1},
                    {IBV_WR_RDMA_READ, 4 * MTU, 5},
                    {IBV_WR_RDMA_READ, 0, 6},
                    {IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 7}};

    a.attr.sq_psn = b.attr.rq_psn = 0xfffffc;
    connect_ends("");
    post_receive(&b, 0, 3 * MTU);
    for (unsigned i = 0; i < ARRAY_SIZE(requests); ++i) {
        post(&a, requests[i].opcode, 0, requests[i].length);
        EXPECT_STATUS(&a, SUCCESS);
        CHECK_EQUAL(sq_psn(&a), requests[i].psn);
        CHECK_EQUAL(rq_psn(&b), requests[i].psn);
    }

    /* The past, too, reaches across the wrap. */
    rewind_to(0xfffffd);
    post(&a, IBV_WR_RDMA_WRITE, 8 * MTU, MTU);
    EXPECT_STATUS(&a, SUCCESS);
    CHECK(is_untouched(8 * MTU, MTU));
    CHECK_EQUAL(move_to(&b, IBV_QPS_RESET), 0);
    CHECK_EQUAL(rq_psn(&b), 0);
}

TEST(nop_takes_no_psn_and_completes_in_turn)
{
    connect_direct("outage=1,outage_loses=answers");
    make_write(8);
    submit();
    begin_wqe(MLX5_OPCODE_NOP, 0, 1);
    submit();
    CHECK_EQUAL(next_syndrome(NULL), NONE);
    set("outage=0");
    EXPECT_SUCCESS();
    EXPECT_SUCCESS();
    CHECK((sq_psn(&a) == 1) && (rq_psn(&b) == 1));
}

/* Soft-RoCE gives the same numbers. */
TEST(only_the_responder_knows_what_arrived)
{
    a.attr.sq_psn = b.attr.rq_psn = 100;
    connect_ends("");
    post(&a, IBV_WR_RDMA_WRITE, 0, 5 * MTU);
    EXPECT_STATUS(&a, SUCCESS);
    CHECK_EQUAL(move_to(&b, IBV_QPS_ERR), 0);
    for (unsigned i = 0; i < 4; ++i) {
        post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    }
    expect_timeout(4);
    CHECK_EQUAL(rq_psn(&b), 105);
    CHECK_EQUAL(sq_psn(&a), 109);
}

TEST(deferred_reads_keep_their_psns)
{
    connect_ends("defer_reads=hold");
    post_increment(8);
    post(&a, IBV_WR_RDMA_READ, MTU, 2 * MTU);
    post(&a, IBV_WR_RDMA_WRITE, 64, 8);
    CHECK((rq_psn(&b) == 4) && has_arrived(64, 8) && (word_at(&b, 0) == 0));
    set("defer_reads=0");
    expect_successes(3);
    CHECK((rq_psn(&b) == 4) && (word_at(&b, 0) == 1));
    CHECK_EQUAL(counter("replayed_reads") + counter("replayed_atomics"), 0);
}

TEST(skipped_request_takes_its_psns)
{
    connect_ends("skip_wqe=1");
    post(&a, IBV_WR_RDMA_WRITE, 0, 2 * MTU);
    EXPECT_STATUS(&a, SUCCESS);
    CHECK((sq_psn(&a) == 2) && (rq_psn(&b) == 2) && is_untouched(0, 2 * MTU));
}

static void post_one_of_each(void)
{
    post(&a, IBV_WR_RDMA_WRITE, MTU, 2 * MTU);
    post_increment(8);
    post(&a, IBV_WR_SEND, 64, 8);
    post(&a, IBV_WR_RDMA_READ, 128, 1);
}

TEST(rewound_requester_repeats_nothing)
{
    connect_ends(LOSE_ANSWERS);
    b.buffer[0] = 41;
    post_receive(&b, 64, 8);
    post_receive(&b, 72, 8);
    post_one_of_each();
    expect_timeout(4);
    EXPECT_STATUS(&b, SUCCESS);
    CHECK(has_arrived(MTU, 2 * MTU) && (word_at(&b, 0) == 42));
    CHECK((word_at(&a, 8) != 41) && (a.buffer[128] != 0));
    CHECK_EQUAL(counter("lost_answers@0"), 4);

    memset(b.buffer + MTU, 0, 2 * MTU);
    b.buffer[128] = 99;
    rewind_to(0);
    post_one_of_each();
    post(&a, IBV_WR_RDMA_WRITE, 256, 8);
    expect_successes(5);
    EXPECT_NOTHING(&b);
    CHECK(is_untouched(MTU, 2 * MTU) && has_arrived(256, 8));
    CHECK((word_at(&b, 0) == 42) && (word_at(&a, 8) == 41));
    CHECK_EQUAL(a.buffer[128], 99);
    CHECK_EQUAL(counter("duplicates@1"), 2);
    CHECK_EQUAL(counter("replayed_atomics@1"), 1);
    CHECK_EQUAL(counter("replayed_reads@1"), 1);
}

TEST(responder_forgets_old_atomics)
{
    connect_ends("");
    post_increment(8);
    post_increment(8);
    for (unsigned i = 0; i < 3; ++i) {
        post(&a, IBV_WR_RDMA_READ, 64, 8);
    }
    expect_successes(5);

    rewind_to(1);
    post_increment(16);
    EXPECT_STATUS(&a, SUCCESS);
    CHECK_EQUAL(word_at(&a, 16), 1);

    /* What follows the forgotten one still runs. */
    rewind_to(0);
    post_increment(8);
    post(&a, IBV_WR_RDMA_WRITE, MTU, 4 * MTU);
    post(&a, IBV_WR_RDMA_WRITE, 128, 8);
    expect_timeout(3);
    CHECK((word_at(&b, 0) == 2) && has_arrived(128, 8));
    CHECK(counter("forgotten") > 0);
    CHECK_EQUAL(qp_state(&b), IBV_QPS_RTS);
}

static int repeat_read(uint32_t psn, size_t offset, size_t length)
{
    rewind_to(psn);
    post(&a, IBV_WR_RDMA_READ, offset, length);
    return next_status(&a);
}

TEST(old_reads)
{
    connect_ends("");
    for (unsigned i = 0; i < 5; ++i) {
        post(&a, IBV_WR_RDMA_READ, 0, 2 * MTU);
    }
    expect_successes(5);
    CHECK_EQUAL(repeat_read(0, 0, 2 * MTU), IBV_WC_SUCCESS);
    CHECK_EQUAL(repeat_read(9, 0, 2 * MTU), IBV_WC_RETRY_EXC_ERR);

    set("old_reads=drop");
    CHECK_EQUAL(repeat_read(0, 0, 2 * MTU), IBV_WC_RETRY_EXC_ERR);
    CHECK_EQUAL(repeat_read(2, 0, 2 * MTU), IBV_WC_SUCCESS);
    CHECK_EQUAL(repeat_read(3, MTU, MTU), IBV_WC_SUCCESS);
    CHECK_EQUAL(repeat_read(2, MTU, 2 * MTU), IBV_WC_RETRY_EXC_ERR);
}

TEST(future_psn_never_runs)
{
    connect_ends("");
    rewind_to(1);
    post_increment(8);
    post(&a, IBV_WR_RDMA_WRITE, 64, 8);
    expect_timeout(2);
    CHECK(is_untouched(0, 72) && (rq_psn(&b) == 0));
    CHECK_EQUAL(counter("out_of_sequence"), 1);

    rewind_to(0);
    post_increment(8);
    EXPECT_STATUS(&a, SUCCESS);
}

/* Two packets of a request of 3 MTUs and 8 bytes arrive. */
#define CUT_LENGTH ((3 * MTU) + 8)

static void cut(enum ibv_wr_opcode opcode)
{
    set("outage=long,outage_after=2");
    post(&a, opcode, 0, CUT_LENGTH);
    expect_timeout(1);
    CHECK(has_arrived(0, 2 * MTU) && is_untouched(2 * MTU, 2 * MTU));
    CHECK_EQUAL(rq_psn(&b), b.attr.rq_psn + 2);
    EXPECT_NOTHING(&b);
}

TEST(cut_request_continues)
{
    static const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND,
                                                 IBV_WR_RDMA_WRITE_WITH_IMM};

    prepare("");
    for (unsigned i = 0; i < ARRAY_SIZE(opcodes); ++i) {
        memset(b.buffer, 0, CUT_LENGTH);
        reconnect();
        post_receive(&b, 0, CUT_LENGTH);
        cut(opcodes[i]);

        memset(b.buffer, 0, 2 * MTU);
        rewind_to(0);
        set("outage=1,outage_after=3");
        post(&a, opcodes[i], 0, CUT_LENGTH);
        EXPECT_NOTHING(&b);
        CHECK_EQUAL(rq_psn(&b), 3);
        set("outage=0");
        EXPECT_STATUS(&a, SUCCESS);
        EXPECT_STATUS(&b, SUCCESS);
        CHECK_EQUAL(b.wc.byte_len, CUT_LENGTH);
        CHECK(is_untouched(0, 2 * MTU) && has_arrived(2 * MTU, MTU + 8));
    }
    CHECK_EQUAL(counter("cuts"), 4);
    CHECK_EQUAL(counter("cuts_continued"), 2);
}

TEST(cut_request_must_be_finished_first)
{
    connect_ends("");
    cut(IBV_WR_RDMA_WRITE);
    rewind_to(2);
    post(&a, IBV_WR_RDMA_WRITE, 2 * MTU, MTU + 8);
    EXPECT_STATUS(&a, REM_INV_REQ_ERR);
    EXPECT_EVENT(&b, QP_REQ_ERR);
    CHECK(is_untouched(2 * MTU, 2 * MTU));
}

TEST(repeat_must_have_the_same_bounds)
{
    connect_ends("");
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_STATUS(&a, SUCCESS);
    rewind_to(0);
    post(&a, IBV_WR_RDMA_WRITE, MTU, 2 * MTU);
    EXPECT_STATUS(&a, REM_INV_REQ_ERR);
    CHECK(is_untouched(MTU, 2 * MTU));
}

TEST(cut_read_asks_for_the_rest)
{
    connect_ends("outage=1,outage_loses=answers,outage_after=1");
    memset(b.buffer, 1, 2 * MTU);
    post(&a, IBV_WR_RDMA_READ, 0, 2 * MTU);
    EXPECT_NOTHING(&a);
    CHECK((a.buffer[MTU - 1] == 1) && (a.buffer[MTU] != 1));
    CHECK((rq_psn(&b) == 2) && (counter("cuts") == 1));

    memset(b.buffer, 2, 2 * MTU);
    set("outage=0");
    EXPECT_STATUS(&a, SUCCESS);
    CHECK((a.buffer[MTU - 1] == 1) && (a.buffer[MTU] == 2));
    CHECK_EQUAL(counter("cuts_continued"), 1);
}

TEST(cut_send_is_flushed_first)
{
    connect_ends("");
    post_receive(&b, 0, CUT_LENGTH);
    post_receive(&b, 8 * MTU, 8);
    cut(IBV_WR_SEND);
    CHECK_EQUAL(move_to(&b, IBV_QPS_ERR), 0);
    EXPECT_STATUS(&b, WR_FLUSH_ERR);
    CHECK_EQUAL(b.wc.wr_id, 0);
    EXPECT_STATUS(&b, WR_FLUSH_ERR);
    CHECK_EQUAL(b.wc.wr_id, 8 * MTU);
    EXPECT_NOTHING(&b);
}

static void cut_send_to_srq(void)
{
    b.has_srq = true;
    connect_ends("");
    post_receive(&b, 0, CUT_LENGTH);
    post_receive(&b, 8 * MTU, 8);
    cut(IBV_WR_SEND);
    CHECK_EQUAL(counter("posted_receives"), 1);
}

/* The QP is then as good as new. */
static void reuse_responder(void)
{
    CHECK_EQUAL(move_to(&b, IBV_QPS_RESET), 0);
    b.attr.rq_psn = 50;
    bring_up(&b);
    rewind_to(50);
    post(&a, IBV_WR_SEND, 8 * MTU, 8);
    EXPECT_STATUS(&a, SUCCESS);
    EXPECT_STATUS(&b, SUCCESS);
    CHECK(has_arrived(8 * MTU, 8));
}

TEST(cut_send_holds_an_srq_entry)
{
    cut_send_to_srq();
    set("late_events=hold");
    CHECK_EQUAL(move_to(&b, IBV_QPS_ERR), 0);
    EXPECT_NOTHING(&b);
    set("late_events=0");
    EXPECT_EVENT(&b, QP_LAST_WQE_REACHED);
    EXPECT_STATUS(&b, WR_FLUSH_ERR);
    CHECK_EQUAL(b.wc.wr_id, 0);
    EXPECT_NOTHING(&b);

    reuse_responder();
    CHECK_EQUAL(counter("srq_leaks"), 0);
    CHECK_EQUAL(move_to(&b, IBV_QPS_ERR), 0);
    EXPECT_EVENT(&b, QP_LAST_WQE_REACHED);
}

TEST(reset_loses_a_cut_sends_entry)
{
    cut_send_to_srq();
    reuse_responder();
    CHECK_EQUAL(next_event(&b), NONE);
    CHECK_EQUAL(counter("srq_leaks"), 1);
}

TEST(reset_forgets_results_and_completions)
{
    connect_ends("");
    post_increment(8);
    step();
    CHECK_EQUAL(move_to(&b, IBV_QPS_RESET), 0);
    b.attr.rq_psn = 1;
    bring_up(&b);
    rewind_to(0);
    EXPECT_NOTHING(&a);
    post_increment(8);
    expect_timeout(1);
    CHECK((word_at(&b, 0) == 1) && (counter("forgotten") == 1));
}

TEST(error_psn)
{
    a.attr.sq_psn = b.attr.rq_psn = 10;
    connect_ends("error_psn=zero");
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_STATUS(&a, SUCCESS);
    b.attr.rq_psn = 11;
    cut(IBV_WR_RDMA_WRITE);

    CHECK_EQUAL(move_to(&b, IBV_QPS_ERR), 0);
    CHECK_EQUAL(rq_psn(&b), 0);
    set("error_psn=initial");
    CHECK_EQUAL(rq_psn(&b), 10);
    set("error_psn=request");
    CHECK_EQUAL(rq_psn(&b), 11);
    set("error_psn=exact");
    CHECK_EQUAL(rq_psn(&b), 13);
}

/* With Soft-RoCE's window. */
TEST(window_ends_inside_a_long_write)
{
    const size_t size = 512 * MTU, start = 8 * MTU;

    connect_ends(LOSE_ANSWERS ",ack_window=129");
    for (end_t *end = &a; end != NULL; end = (end == &a) ? &b : NULL) {
        end->buffer = map_memory(size, PROT_READ | PROT_WRITE);
        end->mr     = ibv_reg_mr(end->pd, end->buffer, size, FULL_ACCESS);
    }

    memset(a.buffer, 7, size);
    post(&a, IBV_WR_RDMA_WRITE, MTU, 2500);
    post_increment(8);
    post(&a, IBV_WR_RDMA_WRITE, start, 300 * MTU);
    post(&a, IBV_WR_RDMA_WRITE, 128, 8);
    expect_timeout(4);
    CHECK_EQUAL(move_to(&b, IBV_QPS_ERR), 0);
    CHECK((rq_psn(&b) == 129) && (sq_psn(&a) == 129));
    CHECK_EQUAL(strlen((char *)b.buffer + start), 125 * MTU);
    CHECK((word_at(&b, 0) == 1) && is_untouched(128, 8));
}
