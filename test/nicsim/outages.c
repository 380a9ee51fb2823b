/* SPDX-License-Identifier: BSD-3-Clause */

/* Outages that lose one way, begin late or take their time. */

#include "sequence.h"

#include <stdio.h>
#include <stdlib.h>

/* Of a write on a new connection: 0 if it is lost, 1 if its answer is, or 2. */
static int legs(const char *options)
{
    set(options);
    reconnect();
    memset(b.buffer, 0, 8);
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    return (next_status(&a) == IBV_WC_SUCCESS) ? 2 : has_arrived(0, 8);
}

TEST(one_way_loss)
{
    prepare("");
    CHECK_EQUAL(legs("outage@0=long,outage_loses=tx"), 0);
    CHECK_EQUAL(legs("outage_loses=rx"), 1);
    CHECK_EQUAL(legs("outage_loses=answers"), 1);
    CHECK_EQUAL(legs("outage=0,outage@1=long,outage_loses=tx"), 1);
    CHECK_EQUAL(legs("outage_loses=rx"), 0);
    CHECK_EQUAL(legs("outage=0"), 2);
    CHECK_EQUAL(counter("timeouts"), 5);
}

TEST(lost_answers_on_one_device)
{
    b.device = 0;
    prepare("");
    CHECK_EQUAL(legs(LOSE_ANSWERS), 1);
    CHECK_EQUAL(legs("outage_loses=tx"), 0);
    CHECK_EQUAL(legs("outage_after@0=1"), 1);
}

static bool datagram_arrives(end_t *from)
{
    post_receive(from->peer, 0, GRH_SIZE);
    post(from, IBV_WR_SEND, 0, 0);
    EXPECT_STATUS(from, SUCCESS);
    return next_status(from->peer) == IBV_WC_SUCCESS;
}

TEST(one_way_loss_of_datagrams)
{
    a.init.qp_type = b.init.qp_type = IBV_QPT_UD;
    connect_ends("outage@0=long,outage_loses=tx");
    CHECK(!datagram_arrives(&a) && datagram_arrives(&b));
    set("outage_loses=rx");
    CHECK(datagram_arrives(&a) && !datagram_arrives(&b));
    set("outage_loses=answers");
    CHECK(datagram_arrives(&a) && datagram_arrives(&b));
    set("outage_loses=all,outage_after=1");
    CHECK(datagram_arrives(&a) && !datagram_arrives(&a));
}

TEST(outage_after)
{
    prepare("");
    CHECK_EQUAL(legs("outage=long,outage_after=3"), 2);
    CHECK_EQUAL(counter("delayed_outages"), 0);
    CHECK_EQUAL(legs(""), 1);
    CHECK_EQUAL(counter("delayed_outages"), 1);
    CHECK_EQUAL(legs(""), 0);

    /* Only the packets that it would lose count. */
    CHECK_EQUAL(legs("outage=0,outage@1=long,outage_loses=rx,outage_after@1=2"),
                2);
    CHECK_EQUAL(legs(""), 2);
    CHECK_EQUAL(legs(""), 0);
}

TEST(unanswered_window_ends_at_the_read_depth)
{
    connect_ends("outage=1,outage_loses=answers,defer_reads=1");
    for (size_t i = 1; i <= 5; ++i) {
        post(&a, IBV_WR_RDMA_WRITE, i * 64, 8);
        post_increment(i * 8);
    }
    post(&a, IBV_WR_RDMA_WRITE, MTU, 8);
    EXPECT_NOTHING(&a);
    CHECK((word_at(&b, 0) == 4) && has_arrived(320, 8) && is_untouched(MTU, 8));

    set("outage=0");
    expect_successes(11);
    CHECK_EQUAL(word_at(&b, 0), 5);
    for (size_t i = 1; i <= 5; ++i) {
        CHECK_EQUAL(word_at(&a, i * 8), i - 1);
    }
    CHECK_EQUAL(counter("wqes"), 11);
    CHECK_EQUAL(counter("bytes"), 88);
}

static void post_fenced_write(size_t offset)
{
    struct ibv_send_wr *wr = request(&a, IBV_WR_RDMA_WRITE, offset, 8);

    wr->send_flags |= IBV_SEND_FENCE;
    post_request(&a, wr);
}

TEST(unanswered_window_ends_at_a_fence)
{
    connect_ends(LOSE_ANSWERS);
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    post_fenced_write(8);
    post(&a, IBV_WR_RDMA_READ, 64, 8);
    post_fenced_write(16);
    expect_timeout(4);
    CHECK(has_arrived(0, 16) && is_untouched(16, 8));
    CHECK((rq_psn(&b) == 3) && (sq_psn(&a) == 3));
}

TEST(refusal_is_an_answer_too)
{
    connect_ends("outage=1,outage_loses=answers");
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_NOTHING(&a);
    set("outage=0");
    ++b.mr->rkey;
    post(&a, IBV_WR_RDMA_WRITE, 8, 8);
    EXPECT_STATUS(&a, SUCCESS);
    EXPECT_STATUS(&a, REM_ACCESS_ERR);

    CHECK_EQUAL(legs(LOSE_ANSWERS), 0);
    CHECK_EQUAL(a.wc.status, IBV_WC_RETRY_EXC_ERR);
    CHECK_EQUAL(qp_state(&b), IBV_QPS_ERR);
}

TEST(timed_retries_outlast_an_outage)
{
    static const char *const outages[] = {"outage=long", "port@1=down",
                                          LOSE_ANSWERS};

    connect_ends("timed_retries=1");
    for (unsigned i = 0; i < ARRAY_SIZE(outages); ++i) {
        set(outages[i]);
        post_increment(8);
        EXPECT_NOTHING(&a);
        EXPECT_NOTHING(&a);
        set("outage=0,port=up");
        EXPECT_STATUS(&a, SUCCESS);
        CHECK((word_at(&a, 8) == i) && (word_at(&b, 0) == i + 1));
    }
    CHECK_EQUAL(counter("timeouts"), 0);
}

TEST(timed_retries_end)
{
    const uint64_t limit = 4 * (4096 << 10);
    uint64_t start;

    a.attr.timeout   = 10;
    a.attr.retry_cnt = 3;
    connect_ends("timed_retries=1,outage=long");
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    start = nanoseconds();
    EXPECT_NOTHING(&a);
    while ((next_status(&a) == NONE) && (nanoseconds() - start < 500 * limit)) {
        usleep(500);
    }
    CHECK_EQUAL(a.wc.status, IBV_WC_RETRY_EXC_ERR);
    CHECK(nanoseconds() - start >= limit);

    a.attr.timeout = 0;
    reconnect();
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_NOTHING(&a);
    usleep(1000);
    EXPECT_NOTHING(&a);
}

static bool has_gid_at(unsigned index)
{
    struct ibv_gid_entry entry;

    return ibv_query_gid_ex(a.context, 1, index, &entry, 0) == 0;
}

/* Of a's port, whose last GID is in use. */
static void flap_with_moving_gids(void)
{
    a.attr.ah_attr.grh.sgid_index = b.attr.ah_attr.grh.sgid_index = 3;
    connect_ends("link=roce,gids_move=1");
    set("port@0=down");
    EXPECT_EVENT(&a, PORT_ERR);
    EXPECT_EVENT(&a, GID_CHANGE);
    CHECK(has_gid_at(1) && !has_gid_at(3) && !has_gid_at(5));
    set("port@0=up");
    EXPECT_EVENT(&a, PORT_ACTIVE);
    EXPECT_EVENT(&a, GID_CHANGE);
    CHECK(has_gid_at(1) && !has_gid_at(3) && has_gid_at(5));
    a.attr.ah_attr.grh.sgid_index = 5;
}

TEST(moved_gid_stops_a_qp)
{
    flap_with_moving_gids();

    /* Its answers have no source address either. */
    post(&b, IBV_WR_RDMA_READ, 0, 8);
    EXPECT_STATUS(&b, RETRY_EXC_ERR);
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    expect_timeout(1);
    CHECK_EQUAL(legs(""), 2);

    set("port@0=down");
    CHECK_EQUAL(legs("port@0=up,gids_move=0"), 2);
    set("gids_move=1,port@0=down");
    set("port@0=up");
    CHECK(!has_gid_at(3) && !has_gid_at(5) && has_gid_at(7));
}

TEST(atomics_below_rq_psn_have_run)
{
    a.attr.ah_attr.grh.sgid_index = b.attr.ah_attr.grh.sgid_index = 3;
    connect_ends("link=roce,gids_move=1,defer_reads=1");
    set("port@1=down");
    set("port@1=up");
    post_increment(8);
    post_increment(8);
    expect_timeout(2);
    CHECK((rq_psn(&b) == 2) && (word_at(&b, 0) == 2));
}

TEST(moved_gid_stops_an_address_handle)
{
    a.init.qp_type = b.init.qp_type = IBV_QPT_UD;
    flap_with_moving_gids();
    CHECK(!datagram_arrives(&a) && datagram_arrives(&b));
    a.ah = ibv_create_ah(a.pd, &a.attr.ah_attr);
    CHECK((a.ah != NULL) && datagram_arrives(&a));
}

/*
 * Whatever outage comes when, a requester that repeats what has not completed
 * gets each request run once. The target wipes what it has received.
 */
TEST(random_cuts_run_each_request_once)
{
    static const char *const losses[]  = {"all", "tx", "rx", "answers"};
    static const uint32_t first_psns[] = {0, 3, 4, 7, 10, 11};
    const size_t length = (2 * MTU) + 1, message = 4 * MTU, got = 8 * MTU;
    unsigned seed = 1, done;
    char options[128];

    connect_ends("old_reads=drop");
    for (uint32_t round = 0; round < 300; ++round) {
        size_t wiped = 0;

        memset(b.buffer + MTU, 0, got - MTU);
        memset(b.buffer + got, (uint8_t)round, length);
        post_receive(&b, message, length);
        for (done = 0; done < 5;) {
            rewind_to((round * first_psns[5]) + first_psns[done]);
            snprintf(options, sizeof(options),
                     "outage@%d=long,outage_loses=%s,outage_after=%d,"
                     "ack_window=%d,defer_reads=%d",
                     rand_r(&seed) % 2, losses[rand_r(&seed) % 4],
                     rand_r(&seed) % 12, 1 + (rand_r(&seed) % 12),
                     rand_r(&seed) % 2);
            set(options);
            for (unsigned i = done; i < 5; ++i) {
                if (i == 0) {
                    post(&a, IBV_WR_RDMA_WRITE, MTU, length);
                } else if (i == 2) {
                    post(&a, IBV_WR_SEND, message, length);
                } else if (i == 3) {
                    post(&a, IBV_WR_RDMA_READ, got, length);
                } else {
                    post_increment(i * 8);
                }
            }

            while (next_status(&a) == IBV_WC_SUCCESS) {
                ++done;
            }
            CHECK(is_untouched(MTU, wiped));
            while ((wiped < length) && has_arrived(MTU + wiped, 1)) {
                b.buffer[MTU + wiped++] = 0;
            }
        }

        EXPECT_STATUS(&b, SUCCESS);
        EXPECT_NOTHING(&b);
        CHECK((wiped == length) && has_arrived(message, length));
        CHECK(!memcmp(a.buffer + got, b.buffer + got, length));
        CHECK_EQUAL(word_at(&a, 8), 2ul * round);
        CHECK_EQUAL(word_at(&a, 32), (2ul * round) + 1);
    }

    CHECK(counter("cuts_continued") > 0 && counter("duplicates") > 0);
    CHECK(counter("replayed_atomics") > 0 && counter("replayed_reads") > 0);
    CHECK_EQUAL(counter("forgotten") + counter("out_of_sequence"), 0);
}
