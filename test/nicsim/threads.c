/* SPDX-License-Identifier: BSD-3-Clause */

/* What threads may do while a QP is destroyed or reset. */

#include "fixture.h"

#include <pthread.h>

static struct ibv_poll_cq_attr poll_attr;

static void *destroy(void *end)
{
    CHECK_EQUAL(ibv_destroy_qp(((end_t *)end)->qp), 0);
    return NULL;
}

static void *reset(void *end)
{
    CHECK_EQUAL(move_to(end, IBV_QPS_RESET), 0);
    return NULL;
}

static pthread_t start(void *(*action)(void *), end_t *end)
{
    pthread_t thread;

    CHECK_EQUAL(pthread_create(&thread, NULL, action, end), 0);
    return thread;
}

static void on_another_thread(void *(*action)(void *), end_t *end)
{
    CHECK_EQUAL(pthread_join(start(action, end), NULL), 0);
}

static struct ibv_async_event hold_event(end_t *end)
{
    struct ibv_async_event event;

    CHECK_EQUAL(NICSIM_HOOK(fail_qp)(end->qp->qp_num), 0);
    step();
    CHECK_EQUAL(ibv_get_async_event(end->context, &event), 0);
    CHECK(event.element.qp == end->qp);
    return event;
}

/* An event that is not acknowledged keeps the other thread in its call. */
static void while_destroying(end_t *end, void (*action)(end_t *))
{
    struct ibv_async_event event = hold_event(end);
    int64_t qps                  = counter("live_qps");
    pthread_t thread             = start(destroy, end);

    while (counter("live_qps") == qps) {
        usleep(100);
    }

    action(end);
    ibv_ack_async_event(&event);
    CHECK_EQUAL(pthread_join(thread, NULL), 0);
}

static void poll_nothing(end_t *end)
{
    CHECK_EQUAL(ibv_start_poll(end->cq_ex, &poll_attr), ENOENT);
}

static void post_one(end_t *end)
{
    post_receive(end, 0, 8);
}

static void open_poll(void)
{
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    step();
    CHECK_EQUAL(ibv_start_poll(a.cq_ex, &poll_attr), 0);
}

TEST(cleanup_during_poll)
{
    a.is_lock_free = true;
    connect_ends("");
    open_poll();
    on_another_thread(reset, &b);
    EXPECT_VIOLATION("none");
    on_another_thread(reset, &a);
    EXPECT_VIOLATION("cleanup-race");
    on_another_thread(destroy, &a);
    EXPECT_VIOLATION("cleanup-race");
}

TEST(cleanup_between_polls)
{
    a.is_lock_free = a.has_srq = true;
    connect_ends("");
    open_poll();
    ibv_end_poll(a.cq_ex);
    post_one(&a);
    on_another_thread(reset, &a);
    poll_nothing(&a);
    on_another_thread(destroy, &a);
    poll_nothing(&a);
    post_one(&a);
}

TEST(cleanup_by_the_polling_thread)
{
    a.is_lock_free = true;
    connect_ends("");
    open_poll();
    destroy(&a);
    ibv_end_poll(a.cq_ex);
}

TEST(poll_during_cleanup)
{
    a.is_lock_free = true;
    connect_ends("");
    while_destroying(&b, poll_nothing);
    EXPECT_VIOLATION("none");
    while_destroying(&a, poll_nothing);
    EXPECT_VIOLATION("cleanup-race");
}

TEST(post_during_cleanup)
{
    a.is_lock_free = a.has_srq = b.has_srq = true;
    connect_ends("");
    while_destroying(&b, post_one);
    EXPECT_VIOLATION("none");
    while_destroying(&a, post_one);
    EXPECT_VIOLATION("cleanup-race");
}

TEST(threads_are_not_watched)
{
    a.is_lock_free = true;
    connect_ends("watch_threads=0");
    while_destroying(&a, poll_nothing);
}

TEST(event_unacknowledged)
{
    struct ibv_async_event event;

    connect_ends("");
    event = hold_event(&a);
    destroy(&b);
    EXPECT_VIOLATION("none");
    CHECK_EQUAL(ibv_destroy_qp(a.qp), EDEADLK);
    EXPECT_VIOLATION("event-unacknowledged");
    ibv_ack_async_event(&event);
    destroy(&a);
}

TEST(held_call)
{
    pthread_t thread;

    connect_ends("hold_call@0=modify_qp");
    on_another_thread(reset, &b);
    thread = start(reset, &a);
    while (counter("held_calls") == 0) {
        usleep(100);
    }
    CHECK_EQUAL(qp_state(&a), IBV_QPS_RTS);

    set("hold_call=none");
    CHECK_EQUAL(pthread_join(thread, NULL), 0);
    CHECK_EQUAL(qp_state(&a), IBV_QPS_RESET);
    CHECK_EQUAL(counter("held_calls"), 0);
}
