/* SPDX-License-Identifier: BSD-3-Clause */

/* Completion events, asynchronous events, and the engine's thread. */

#include "fixture.h"

#include <poll.h>

static bool take_notification(end_t *end)
{
    struct ibv_cq *cq;
    void *context;

    if (!is_readable(end->channel->fd)) {
        return false;
    }

    CHECK_EQUAL(ibv_get_cq_event(end->channel, &cq, &context), 0);
    ibv_ack_cq_events(cq, 1);
    return true;
}

TEST(completion_events)
{
    connect_ends("");
    for (unsigned i = 0; i < 6; ++i) {
        CHECK_EQUAL(ibv_req_notify_cq(a.cq, 0), 0);
        CHECK(!take_notification(&a));
        post(&a, IBV_WR_RDMA_WRITE, 0, 8);
        CHECK(is_readable(a.channel->fd));

        /*
         * Until the event is read, arming again only repeats the old request.
         */
        CHECK_EQUAL(ibv_req_notify_cq(a.cq, 0), 0);
        post(&a, IBV_WR_RDMA_WRITE, 0, 8);
        CHECK(take_notification(&a) && !take_notification(&a));
        EXPECT_STATUS(&a, SUCCESS);
        EXPECT_STATUS(&a, SUCCESS);
    }
    CHECK_EQUAL(counter("comp_events"), 6);
}

TEST(solicited_events)
{
    struct ibv_send_wr *wr;

    connect_ends("");
    post_receive(&b, 0, 8);
    post_receive(&b, 0, 8);
    CHECK_EQUAL(ibv_req_notify_cq(b.cq, 1), 0);
    post(&a, IBV_WR_SEND, 0, 8);
    CHECK(!take_notification(&b));

    wr = request(&a, IBV_WR_SEND, 0, 8);
    wr->send_flags |= IBV_SEND_SOLICITED;
    post_request(&a, wr);
    CHECK(take_notification(&b));
}

/* The library would wait for ever for an event that it counts as read. */
TEST(unread_events_are_withdrawn)
{
    a.has_srq = true;
    connect_ends("");
    CHECK_EQUAL(ibv_req_notify_cq(a.cq, 0), 0);
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    CHECK_EQUAL(move_to(&a, IBV_QPS_ERR), 0);
    set("port@0=down");
    CHECK(is_readable(a.channel->fd));

    CHECK_EQUAL(ibv_destroy_qp(a.qp), 0);
    CHECK_EQUAL(ibv_destroy_cq(a.cq), 0);
    CHECK(!is_readable(a.channel->fd));
    EXPECT_EVENT(&a, PORT_ERR);
    CHECK_EQUAL(next_event(&a), NONE);
}

TEST(more_events_than_a_descriptor_holds)
{
    enum {
        COUNT = 3000
    };

    a.has_srq = true;
    prepare("");
    for (unsigned i = 0; i < COUNT; ++i) {
        create_qp(&a);
        CHECK_EQUAL(move_to(&a, IBV_QPS_INIT), 0);
        CHECK_EQUAL(move_to(&a, IBV_QPS_ERR), 0);
    }

    for (unsigned i = 0; i < COUNT; ++i) {
        struct ibv_async_event event;

        if (i % 100 == 0) {
            step();
        }
        CHECK_EQUAL(ibv_get_async_event(a.context, &event), 0);
        CHECK_EQUAL(event.event_type, IBV_EVENT_QP_LAST_WQE_REACHED);
    }
    CHECK_EQUAL(next_event(&a), NONE);
}

static void fail_with_late_event(void)
{
    b.has_srq = true;
    connect_ends("late_events=hold");
    post_receive(&b, 0, 8);
    CHECK_EQUAL(move_to(&b, IBV_QPS_ERR), 0);
    CHECK_EQUAL(next_event(&b), NONE);
    EXPECT_NOTHING(&b);
}

TEST(last_wqe_awaited)
{
    fail_with_late_event();
    set("late_events=0");
    EXPECT_EVENT(&b, QP_LAST_WQE_REACHED);
    EXPECT_STATUS(&b, WR_FLUSH_ERR);
    CHECK_EQUAL(ibv_destroy_qp(b.qp), 0);
    CHECK_EQUAL(counter("srq_leaks"), 0);
}

TEST(last_wqe_not_awaited)
{
    fail_with_late_event();
    CHECK_EQUAL(ibv_destroy_qp(b.qp), 0);
    set("late_events=0");
    EXPECT_NOTHING(&b);
    CHECK_EQUAL(counter("srq_leaks"), 1);
    CHECK_EQUAL(counter("posted_receives"), 0);
}

TEST(step_and_resume)
{
    struct pollfd channel = {.events = POLLIN};

    connect_ends("");
    channel.fd = a.channel->fd;
    CHECK_EQUAL(ibv_req_notify_cq(a.cq, 0), 0);
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    CHECK_EQUAL(poll(&channel, 1, 50), 0);
    CHECK(is_untouched(0, 8));

    NICSIM_HOOK(resume)();
    CHECK_EQUAL(poll(&channel, 1, -1), 1);
    CHECK_EQUAL(step(), 0);
    post(&a, IBV_WR_RDMA_WRITE, 8, 8);
    CHECK_EQUAL(step(), 1);
    CHECK(has_arrived(0, 16));
}
