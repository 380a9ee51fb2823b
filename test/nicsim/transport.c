/* SPDX-License-Identifier: BSD-3-Clause */

/* What RC does, and in which order. */

#include "fixture.h"

TEST(send_and_write_with_immediate)
{
    struct ibv_send_wr *wr;

    connect_ends("");
    post_receive(&b, 0, 5000);
    post_receive(&b, 5000, 8);
    post(&a, IBV_WR_SEND, 0, 4999);
    wr           = request(&a, IBV_WR_RDMA_WRITE_WITH_IMM, 6000, 100);
    wr->imm_data = 1234;
    post_request(&a, wr);

    EXPECT_STATUS(&b, SUCCESS);
    CHECK_EQUAL(b.wc.byte_len, 4999);
    EXPECT_STATUS(&b, SUCCESS);
    CHECK_EQUAL(b.wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
    CHECK_EQUAL(b.wc.imm_data, 1234);
    CHECK(has_arrived(0, 4999) && is_untouched(4999, 1001) &&
          has_arrived(6000, 100));
    CHECK_EQUAL(counter("bytes"), 5099);
    CHECK_EQUAL(counter("cqes_send"), 2);
    CHECK_EQUAL(counter("cqes_recv"), 2);
}

TEST(receive_too_short)
{
    connect_ends("");
    post_receive(&b, 0, 7);
    post(&a, IBV_WR_SEND, 0, 8);
    EXPECT_STATUS(&a, REM_INV_REQ_ERR);
    EXPECT_STATUS(&b, LOC_LEN_ERR);
}

TEST(receiver_not_ready)
{
    connect_ends("");
    post(&a, IBV_WR_SEND, 0, 64);
    post(&a, IBV_WR_RDMA_WRITE, 64, 8);
    EXPECT_NOTHING(&a);
    EXPECT_NOTHING(&a);
    CHECK(is_untouched(0, 72));
    post_receive(&b, 0, 64);
    EXPECT_STATUS(&a, SUCCESS);
    CHECK(has_arrived(0, 72));
    CHECK_EQUAL(counter("rnr"), 1);

    a.attr.rnr_retry = 0;
    reconnect();
    post(&a, IBV_WR_SEND, 0, 8);
    EXPECT_STATUS(&a, RNR_RETRY_EXC_ERR);
}

TEST(early_send)
{
    prepare("");
    bring_up(&a);
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_NOTHING(&a);
    CHECK_EQUAL(counter("early_sends"), 1);
    bring_up(&b);
    EXPECT_STATUS(&a, SUCCESS);
}

TEST(early_send_times_out)
{
    a.attr.timeout = 1;
    prepare("");
    bring_up(&a);
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    for (unsigned i = 0; i < a.attr.retry_cnt; ++i) {
        EXPECT_NOTHING(&a);
    }
    usleep(1000);
    EXPECT_STATUS(&a, RETRY_EXC_ERR);
}

TEST(wrong_psn)
{
    a.attr.sq_psn = 5;
    connect_ends("");
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_STATUS(&a, RETRY_EXC_ERR);
    CHECK(is_untouched(0, 8));
}

TEST(stale_sender_reaches_a_new_connection)
{
    prepare("");
    ++b.attr.dest_qp_num;
    bring_up(&a);
    bring_up(&b);
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_STATUS(&a, RETRY_EXC_ERR);
    CHECK(has_arrived(0, 8));
}

TEST(read_depth)
{
    b.attr.max_dest_rd_atomic = 2;
    connect_ends("");
    post(&a, IBV_WR_RDMA_READ, 0, 8);
    EXPECT_STATUS(&a, REM_INV_REQ_ERR);
    EXPECT_VIOLATION("read-depth");
}

TEST(path_mtu)
{
    b.attr.path_mtu = IBV_MTU_512;
    connect_ends("");
    post(&a, IBV_WR_RDMA_WRITE, 0, 513);
    EXPECT_STATUS(&a, REM_INV_REQ_ERR);
    EXPECT_VIOLATION("path-mtu");

    set("mtu=512");
    create_qp(&a);
    CHECK_EQUAL(move_to(&a, IBV_QPS_INIT), 0);
    CHECK_EQUAL(move_to(&a, IBV_QPS_RTR), EINVAL);
    EXPECT_VIOLATION("path-mtu");
}

/* Read b's first byte, then overwrite it. Returns what the read saw. */
static int read_then_write(unsigned write_flags)
{
    struct ibv_send_wr *wr;

    b.buffer[0] = 7;
    a.buffer[1] = 9;
    post(&a, IBV_WR_RDMA_READ, 0, 1);
    wr = request(&a, IBV_WR_RDMA_WRITE, 1, 1);
    --wr->wr.rdma.remote_addr;
    wr->send_flags |= write_flags;
    post_request(&a, wr);

    EXPECT_STATUS(&a, SUCCESS);
    CHECK_EQUAL(a.wc.opcode, IBV_WC_RDMA_READ);
    EXPECT_STATUS(&a, SUCCESS);
    return a.buffer[0];
}

TEST(fence)
{
    connect_ends("");
    CHECK_EQUAL(read_then_write(0), 7);
    set("defer_reads=1");
    CHECK_EQUAL(read_then_write(0), 9);
    CHECK_EQUAL(read_then_write(IBV_SEND_FENCE), 7);
    CHECK_EQUAL(counter("wqes_fenced"), 1);
}

TEST(held_reads)
{
    struct ibv_send_wr *wr;

    connect_ends("defer_reads=hold");
    post(&a, IBV_WR_RDMA_READ, 0, 8);
    post(&a, IBV_WR_RDMA_WRITE, 8, 8);
    wr                = request(&a, IBV_WR_RDMA_WRITE, 16, 8);
    wr->sg_list->lkey = 0;
    post_request(&a, wr);
    post(&a, IBV_WR_RDMA_WRITE, 24, 8);
    EXPECT_NOTHING(&a);
    CHECK(has_arrived(8, 8));

    /* An error, too, waits for its turn. */
    set("defer_reads=0");
    EXPECT_STATUS(&a, SUCCESS);
    EXPECT_STATUS(&a, SUCCESS);
    EXPECT_STATUS(&a, LOC_PROT_ERR);
    EXPECT_STATUS(&a, WR_FLUSH_ERR);
    CHECK((a.buffer[0] == 0) && is_untouched(16, 16));
}

TEST(remote_flush)
{
    connect_ends("delay_writes=hold");
    post(&a, IBV_WR_RDMA_WRITE, 0, 100);
    post(&a, IBV_WR_RDMA_READ, 0, 0);
    EXPECT_STATUS(&a, SUCCESS);
    EXPECT_STATUS(&a, SUCCESS);
    CHECK(is_untouched(0, 100));
    post(&a, IBV_WR_RDMA_READ, 1000, 1);
    EXPECT_STATUS(&a, SUCCESS);
    CHECK(has_arrived(0, 100));

    /* A message's CQE comes after the writes before it. */
    post(&a, IBV_WR_RDMA_WRITE, 100, 100);
    post_receive(&b, 2000, 8);
    post(&a, IBV_WR_SEND, 2000, 0);
    EXPECT_STATUS(&b, SUCCESS);
    CHECK(has_arrived(100, 100));

    set("delay_writes=1");
    post(&a, IBV_WR_RDMA_WRITE, 200, 100);
    step();
    CHECK(is_untouched(200, 100));
    step();
    CHECK(has_arrived(200, 100));
}

TEST(relaxed_ordering)
{
    connect_ends("delay_writes=hold");
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    b.mr = ibv_reg_mr(b.pd, b.buffer, BUFFER_SIZE,
                      FULL_ACCESS | IBV_ACCESS_RELAXED_ORDERING);
    post(&a, IBV_WR_RDMA_WRITE, 8, 8);
    step();
    CHECK(is_untouched(0, 8) && has_arrived(8, 8));
}

TEST(srq_shuffle)
{
    unsigned seen = 0, in_place = 0;

    b.has_srq = true;
    connect_ends("srq_shuffle=1");
    for (size_t i = 0; i < QUEUE_SIZE - 1; ++i) {
        post_receive(&b, i * 64, 64);
    }

    for (size_t i = 0; i < QUEUE_SIZE - 1; ++i) {
        CHECK_EQUAL(counter("posted_receives"), QUEUE_SIZE - 1 - i);
        post(&a, IBV_WR_SEND, i * 64, 64);
        EXPECT_STATUS(&b, SUCCESS);
        CHECK(!memcmp(b.buffer + b.wc.wr_id, a.buffer + (i * 64), 64));
        seen |= 1u << (b.wc.wr_id / 64);
        in_place += (b.wc.wr_id == i * 64);
    }

    CHECK_EQUAL(seen, (1u << (QUEUE_SIZE - 1)) - 1);
    CHECK(in_place < QUEUE_SIZE / 2);
}
