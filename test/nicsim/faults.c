/* SPDX-License-Identifier: BSD-3-Clause */

/* Injected faults, and processes that die. */

#include "fixture.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

TEST(fail_call)
{
    struct ibv_pd *pd;
    int64_t calls;

    prepare("");
    calls = counter("control_calls");
    set("fail_call=2");
    pd = ibv_alloc_pd(a.context);
    CHECK_EQUAL(ibv_dealloc_pd(pd), 0);
    CHECK((ibv_alloc_pd(b.context) == NULL) && (errno == ENOMEM));
    CHECK(ibv_alloc_pd(b.context) != NULL);
    CHECK_EQUAL(counter("control_calls") - calls, 4);

    set("fail_call@1=1");
    CHECK(ibv_alloc_pd(a.context) != NULL);
    CHECK(ibv_alloc_pd(b.context) == NULL);
    CHECK_EQUAL(counter("faults"), 2);
}

TEST(skip_wqe)
{
    connect_ends("");
    set("skip_wqe=2");
    for (size_t offset = 0; offset < 24; offset += 8) {
        post(&a, IBV_WR_RDMA_WRITE, offset, 8);
        EXPECT_STATUS(&a, SUCCESS);
    }
    CHECK(has_arrived(0, 8) && is_untouched(8, 8) && has_arrived(16, 8));
}

TEST(fail_wqe)
{
    static const enum ibv_wc_status statuses[] = {
            IBV_WC_LOC_LEN_ERR,    IBV_WC_LOC_QP_OP_ERR,
            IBV_WC_LOC_PROT_ERR,   IBV_WC_WR_FLUSH_ERR,
            IBV_WC_MW_BIND_ERR,    IBV_WC_BAD_RESP_ERR,
            IBV_WC_LOC_ACCESS_ERR, IBV_WC_REM_INV_REQ_ERR,
            IBV_WC_REM_ACCESS_ERR, IBV_WC_REM_OP_ERR,
            IBV_WC_RETRY_EXC_ERR,  IBV_WC_RNR_RETRY_EXC_ERR,
            IBV_WC_REM_ABORT_ERR,  IBV_WC_GENERAL_ERR};
    char options[64];

    prepare("");
    for (unsigned i = 0; i < ARRAY_SIZE(statuses); ++i) {
        reconnect();
        snprintf(options, sizeof(options), "fail_wqe=2,fail_status=%d",
                 statuses[i]);
        set(options);
        for (size_t offset = 0; offset < 3; ++offset) {
            post(&a, IBV_WR_RDMA_WRITE, offset, 1);
        }

        EXPECT_STATUS(&a, SUCCESS);
        CHECK_EQUAL(next_status(&a), statuses[i]);
        EXPECT_STATUS(&a, WR_FLUSH_ERR);
        CHECK(has_arrived(0, 1) && is_untouched(1, 2));
    }
}

TEST(fail_qp)
{
    b.has_srq = true;
    connect_ends("");
    CHECK_EQUAL(NICSIM_HOOK(fail_qp)(0x123456), -1);
    CHECK_EQUAL(NICSIM_HOOK(fail_qp)(b.qp->qp_num), 0);
    EXPECT_EVENT(&b, QP_FATAL);
    EXPECT_EVENT(&b, QP_LAST_WQE_REACHED);
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_STATUS(&a, RETRY_EXC_ERR);
}

TEST(outage)
{
    connect_ends("outage@1=1");
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_NOTHING(&a);
    set("outage=0");
    EXPECT_STATUS(&a, SUCCESS);
    CHECK_EQUAL(counter("wqes"), 1);

    set("outage=long");
    post(&a, IBV_WR_RDMA_WRITE, 8, 8);
    EXPECT_STATUS(&a, RETRY_EXC_ERR);
    CHECK(has_arrived(0, 8) && is_untouched(8, 8));
}

TEST(port_down)
{
    struct ibv_port_attr port;

    connect_ends("");
    set("port@1=down");
    CHECK_EQUAL(ibv_query_port(b.context, 1, &port), 0);
    CHECK_EQUAL(port.state, IBV_PORT_DOWN);
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    set("late_events=hold");
    EXPECT_STATUS(&a, RETRY_EXC_ERR);

    set("port=up,late_events=0");
    EXPECT_EVENT(&b, PORT_ERR);
    EXPECT_EVENT(&b, PORT_ACTIVE);
    CHECK_EQUAL(next_event(&a), NONE);
    reconnect();
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_STATUS(&a, SUCCESS);
}

TEST(device_fatal)
{
    connect_ends("");
    post_receive(&b, 0, 8);
    set("fatal@1=1");
    EXPECT_EVENT(&b, DEVICE_FATAL);
    EXPECT_STATUS(&b, WR_FLUSH_ERR);
    CHECK((ibv_alloc_pd(b.context) == NULL) && (errno == EIO));
    CHECK_EQUAL(move_to(&b, IBV_QPS_ERR), 0);
    CHECK_EQUAL(ibv_destroy_qp(b.qp), 0);
    CHECK(ibv_alloc_pd(a.context) != NULL);
}

/* What two processes tell each other. */
typedef struct {
    struct ibv_ah_attr address;
    struct ibv_mr mr;
    uint32_t qpn;
} card_t;

static void exchange_cards(end_t *end, int output, int input)
{
    card_t card = {.address = {.port_num = 1}};
    static struct ibv_mr peer_mr;
    struct ibv_port_attr port;

    create_qp(end);
    CHECK_EQUAL(ibv_query_port(end->context, 1, &port), 0);
    card.address.dlid = port.lid;
    card.mr           = *end->mr;
    card.qpn          = end->qp->qp_num;
    CHECK_EQUAL(write(output, &card, sizeof(card)), sizeof(card));
    CHECK_EQUAL(read(input, &card, sizeof(card)), sizeof(card));

    peer_mr               = card.mr;
    end->peer->mr         = &peer_mr;
    end->peer->buffer     = peer_mr.addr;
    end->attr.ah_attr     = card.address;
    end->attr.dest_qp_num = card.qpn;
    bring_up(end);
}

/* The child plays `end` and repeats `work`; the parent plays its peer. */
static pid_t start_child(end_t *end, void (*work)(void))
{
    int down[2], up[2];
    char sign = 0;
    pid_t child;

    CHECK((pipe(down) == 0) && (pipe(up) == 0));
    child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        step();
        open_end(end);
        exchange_cards(end, up[1], down[0]);
        CHECK_EQUAL(write(up[1], &sign, 1), 1);
        for (;;) {
            work();
        }
    }

    exchange_cards(end->peer, down[1], up[0]);
    CHECK_EQUAL(read(up[0], &sign, 1), 1);
    for (unsigned i = 0; i < 2; ++i) {
        close(down[i]);
        close(up[i]);
    }
    return child;
}

static void kill_child(pid_t child)
{
    int status;

    CHECK((kill(child, SIGKILL) == 0) && (waitpid(child, &status, 0) == child));
    CHECK(WIFSIGNALED(status));
}

static void rest(void)
{
    pause();
}

TEST(target_is_killed)
{
    uint8_t expected[100];
    pid_t child;

    /* The target's process takes no part in a write or a read. */
    open_end(&a);
    child = start_child(&b, rest);
    memcpy(expected, a.buffer, sizeof(expected));
    post(&a, IBV_WR_RDMA_WRITE, 0, sizeof(expected));
    EXPECT_STATUS(&a, SUCCESS);
    memset(a.buffer, 0, sizeof(expected));
    post(&a, IBV_WR_RDMA_READ, 0, sizeof(expected));
    EXPECT_STATUS(&a, SUCCESS);
    CHECK(!memcmp(a.buffer, expected, sizeof(expected)));
    CHECK_EQUAL(counter("live_qps"), 2);

    kill_child(child);
    post(&a, IBV_WR_RDMA_WRITE, 0, 0);
    EXPECT_STATUS(&a, RETRY_EXC_ERR);
    CHECK_EQUAL(counter("live_qps"), 1);
    CHECK_EQUAL(counter("live_contexts"), 1);
}

static void send_a_burst(void)
{
    for (unsigned i = 0; i < QUEUE_SIZE; ++i) {
        post(&a, IBV_WR_SEND, 0, 100);
    }
    for (unsigned i = 0; i < QUEUE_SIZE; ++i) {
        while (next_status(&a) == NONE) {
            usleep(10);
        }
    }
}

/* Without a step, which would wait until the sender lets go of the model. */
static unsigned repost_receive(void)
{
    if (ibv_poll_cq(b.cq, 1, &b.wc) == 0) {
        return 0;
    }

    CHECK_EQUAL(b.wc.status, IBV_WC_SUCCESS);
    post_receive(&b, 0, 100);
    return 1;
}

/* The sender's process writes the receiver's CQEs, and may die half way. */
TEST(sender_is_killed)
{
    nicsim_cq_info_t cq;
    unsigned received = 0;

    b.has_srq = true;
    open_end(&b);
    for (size_t i = 0; i < QUEUE_SIZE - 1; ++i) {
        post_receive(&b, 0, 100);
    }

    for (unsigned round = 0; round < 50; ++round) {
        pid_t child = start_child(&a, send_a_burst);

        for (unsigned goal = received + round; received <= goal;) {
            received += repost_receive();
        }

        kill_child(child);
        step();
        while (repost_receive()) {
            ++received;
        }

        NICSIM_HOOK(list_cqs)(&cq, 1);
        CHECK_EQUAL(cq.produced, received);
        CHECK_EQUAL(counter("posted_receives"), QUEUE_SIZE - 1);
        CHECK_EQUAL(ibv_destroy_qp(b.qp), 0);
    }
}

TEST(child_cannot_use_its_parents_context)
{
    int status;

    connect_ends("");
    if (fork() == 0) {
        CHECK((ibv_alloc_pd(a.context) == NULL) && (errno == EACCES));
        close(a.context->cmd_fd);
        _exit(0);
    }

    CHECK((wait(&status) > 0) && (status == 0));
    post(&a, IBV_WR_RDMA_WRITE, 0, 8);
    EXPECT_STATUS(&a, SUCCESS);
}
