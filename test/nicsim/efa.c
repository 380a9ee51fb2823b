/* SPDX-License-Identifier: BSD-3-Clause */

/* The EFA model, over libefa. A case that breaks a rule writes the rings. */

#include "fixture.h"

#include <infiniband/efadv.h>

#define SQ_SIZE     32
#define MAX_MESSAGE 8928
#define RDMA_ACCESS (FULL_ACCESS & ~IBV_ACCESS_REMOTE_ATOMIC)

/* The vendor codes of completions. */
enum {
    DONE         = 0,
    FLUSHED      = 1,
    BAD_AH       = 4,
    BAD_LKEY     = 5,
    TOO_LONG     = 6,
    BAD_RKEY     = 7,
    BAD_QP       = 9,
    NOT_READY    = 10,
    TOO_SHORT    = 11,
    UNRESPONSIVE = 13,
    UNKNOWN_PEER = 14
};

typedef struct {
    struct ibv_pd *pd;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    struct ibv_ah *ah; /* to the other side */
    struct ibv_wc wc;
    uint8_t buffer[BUFFER_SIZE];
} side_t;

static side_t near, far;
static uint32_t qkey     = QKEY;
static uint8_t rnr_retry = 7;
static int cq_size       = 128;
static bool can_write;

static struct ibv_pd *open_domain(unsigned device)
{
    struct ibv_device **list = ibv_get_device_list(NULL);

    CHECK(list != NULL);
    while ((*list)->name[strlen("efa_")] != (char)('0' + device)) {
        ++list;
    }
    return ibv_alloc_pd(ibv_open_device(*list));
}

static void open_side(side_t *side, unsigned device)
{
    struct efadv_qp_init_attr driver = {0};
    struct ibv_qp_init_attr_ex init  = {
             .cap        = {SQ_SIZE, SQ_SIZE, 2, 1, 32},
             .qp_type    = IBV_QPT_DRIVER,
             .sq_sig_all = 1,
             .comp_mask  = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
             .send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_READ |
                               (can_write ? IBV_QP_EX_WITH_RDMA_WRITE : 0)};
    struct ibv_qp_attr attr = {
            .port_num = 1, .qkey = QKEY, .rnr_retry = rnr_retry};
    const int masks[] = {[IBV_QPS_INIT] =
                                 IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
                         [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_RNR_RETRY};

    init.pd = side->pd = open_domain(device);
    side->cq = ibv_create_cq(side->pd->context, cq_size, NULL, NULL, 0);
    side->mr = ibv_reg_mr(
            side->pd, side->buffer, BUFFER_SIZE,
            can_write ? RDMA_ACCESS :
                        (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ));
    init.send_cq = init.recv_cq = side->cq;
    side->qp = efadv_create_qp_ex(side->pd->context, &init, &driver,
                                  sizeof(driver));
    CHECK((side->mr != NULL) && (side->qp != NULL));
    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS;
         ++attr.qp_state) {
        CHECK_EQUAL(ibv_modify_qp(side->qp, &attr,
                                  IBV_QP_STATE | masks[attr.qp_state]),
                    0);
    }
}

static void learn(side_t *side, const side_t *other)
{
    struct ibv_ah_attr attr = {.is_global = 1, .port_num = 1};

    CHECK_EQUAL(ibv_query_gid(other->pd->context, 1, 0, &attr.grh.dgid), 0);
    side->ah = ibv_create_ah(side->pd, &attr);
    CHECK(side->ah != NULL);
}

static void open_both(const char *options)
{
    set(options);
    open_side(&near, 0);
    open_side(&far, 1);
    learn(&near, &far);
}

/* Of the start of the buffers, from near to far. */
static void request_with(bool is_read, uint32_t length, uint64_t id)
{
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(near.qp);

    ibv_wr_start(qp);
    qp->wr_id = id;
    if (is_read) {
        ibv_wr_rdma_read(qp, far.mr->rkey, (uintptr_t)far.buffer);
    } else {
        ibv_wr_send(qp);
    }
    ibv_wr_set_sge(qp, near.mr->lkey, (uintptr_t)near.buffer, length);
    ibv_wr_set_ud_addr(qp, near.ah, far.qp->qp_num, qkey);
    CHECK_EQUAL(ibv_wr_complete(qp), 0);
}

static void expect_message(uint32_t length)
{
    struct ibv_sge sge = {(uintptr_t)far.buffer, length, far.mr->lkey};
    struct ibv_recv_wr *bad, wr = {.sg_list = &sge, .num_sge = 1};

    CHECK_EQUAL(ibv_post_recv(far.qp, &wr, &bad), 0);
}

static int next_code(side_t *side)
{
    step();
    return (ibv_poll_cq(side->cq, 1, &side->wc) == 1) ?
                   (int)side->wc.vendor_err :
                   NONE;
}

static int send_code(uint32_t length)
{
    request_with(false, length, 0);
    return next_code(&near);
}

static int read_code(uint32_t length)
{
    request_with(true, length, 0);
    return next_code(&near);
}

/* Digests of the order in which 16 sends arrive, and complete. */
static void find_orders(const char *options, uint64_t orders[2])
{
    open_both(options);
    orders[0] = orders[1] = 0;
    for (unsigned i = 0; i < 16; ++i) {
        expect_message(16);
        request_with(false, i, i);
    }
    for (unsigned i = 0; i < 16; ++i) {
        CHECK_EQUAL(next_code(&far), DONE);
        CHECK_EQUAL(next_code(&near), DONE);
        orders[0] = (orders[0] << 4) | far.wc.byte_len;
        orders[1] = (orders[1] << 4) | near.wc.wr_id;
    }
}

TEST(order_follows_the_seed)
{
    const uint64_t in_order = 0x0123456789abcdef;
    uint64_t first[2], again[2], other[2], none[2];

    find_orders("", first);
    find_orders("", again);
    find_orders("reorder=2", other);
    find_orders("reorder=0", none);
    CHECK((first[0] != in_order) && (first[1] != in_order));
    CHECK((first[0] != first[1]) && (first[0] != other[0]));
    CHECK(!memcmp(first, again, sizeof(first)));
    CHECK((none[0] == in_order) && (none[1] == in_order));
}

TEST(straggler_waits_for_the_next_step)
{
    open_both("stragglers=100");
    expect_message(8);
    CHECK_EQUAL(send_code(8), NONE);
    CHECK_EQUAL(next_code(&near), DONE);
}

TEST(rights_follow_the_device)
{
    const char *const options[] = {"rdma=none", "rdma=read", "rdma=write"};
    const int rights[] = {0, IBV_ACCESS_REMOTE_READ, RDMA_ACCESS, FULL_ACCESS};
    struct ibv_pd *pd  = open_domain(0);

    for (unsigned i = 0; i < ARRAY_SIZE(options); ++i) {
        set(options[i]);
        for (unsigned j = 0; j < ARRAY_SIZE(rights); ++j) {
            struct ibv_mr *mr = ibv_reg_mr(pd, near.buffer, 8, rights[j]);

            CHECK_EQUAL(mr != NULL, j <= i);
            CHECK((mr != NULL) ? (mr->lkey < (1 << 24)) :
                                 (errno == EOPNOTSUPP));
        }
    }
}

TEST(responder_needs_a_handle)
{
    open_both("");
    far.buffer[0] = 7;
    CHECK_EQUAL(read_code(1), UNKNOWN_PEER);
    expect_message(0);
    CHECK_EQUAL(send_code(0), DONE);
    CHECK_EQUAL(next_code(&far), DONE);
    CHECK_EQUAL(far.wc.slid, 0xffff);

    learn(&far, &near);
    CHECK_EQUAL(read_code(1), DONE);
    CHECK_EQUAL(near.buffer[0], 7);
}

TEST(destroying_a_handle_flushes)
{
    open_both("outage=1");
    CHECK_EQUAL(send_code(8), NONE);
    CHECK_EQUAL(ibv_destroy_ah(near.ah), 0);
    CHECK_EQUAL(next_code(&near), FLUSHED);
}

TEST(wrong_queue_key_is_silent)
{
    open_both("");
    expect_message(8);
    ++qkey;
    CHECK_EQUAL(send_code(8), DONE);
    CHECK_EQUAL(next_code(&far), NONE);
    CHECK_EQUAL(counter("ud_dropped"), 1);
}

TEST(retries_are_endless_unless_set)
{
    open_both("");
    request_with(false, 8, 0);
    for (unsigned i = 0; i < 20; ++i) {
        CHECK_EQUAL(next_code(&near), NONE);
    }
    expect_message(8);
    CHECK_EQUAL(next_code(&near), DONE);

    rnr_retry = 1;
    open_both("");
    CHECK_EQUAL(send_code(8), NONE);
    CHECK_EQUAL(next_code(&near), NOT_READY);
}

TEST(remote_errors_leave_the_qp_usable)
{
    open_both("");
    learn(&far, &near);
    expect_message(8);
    CHECK_EQUAL(send_code(9), TOO_SHORT);
    ++far.mr->rkey;
    CHECK_EQUAL(read_code(8), BAD_RKEY);
    set("outage=long");
    CHECK_EQUAL(send_code(8), UNRESPONSIVE);
    set("outage=0,fail_wqe=1,fail_status=rnr_retry_exc");
    CHECK_EQUAL(send_code(8), NOT_READY);
    set("fail_wqe=1,fail_status=bad_qp");
    CHECK_EQUAL(send_code(8), BAD_QP);
    expect_message(MAX_MESSAGE);
    CHECK_EQUAL(send_code(MAX_MESSAGE), DONE);
    CHECK_EQUAL(NICSIM_HOOK(fail_qp)(far.qp->qp_num), 0);
    CHECK_EQUAL(send_code(8), BAD_QP);
}

TEST(local_errors_stop_the_qp)
{
    open_both("max_rdma=4K");
    CHECK_EQUAL(read_code(4097), TOO_LONG);
    CHECK_EQUAL(send_code(8), FLUSHED);
    open_both("");
    CHECK_EQUAL(send_code(MAX_MESSAGE + 1), TOO_LONG);
    open_both("");
    ++near.mr->lkey;
    CHECK_EQUAL(send_code(8), BAD_LKEY);
}

/* 0 if a message is lost, 1 if its answer is, or 2. */
static int legs(const char *options)
{
    int code;

    set(options);
    expect_message(8);
    code = send_code(8);
    CHECK((code == DONE) || (code == UNRESPONSIVE));
    return (next_code(&far) == DONE) + (code == DONE);
}

TEST(one_way_loss)
{
    open_both("");
    CHECK_EQUAL(legs("outage@0=long,outage_loses=tx"), 0);
    CHECK_EQUAL(legs("outage_loses=rx"), 1);
    CHECK_EQUAL(legs("outage=0,outage@1=long,outage_loses=tx"), 1);
    CHECK_EQUAL(legs("outage_loses=rx"), 0);
    CHECK_EQUAL(legs("outage_loses=all,outage_after=3"), 2);
    CHECK_EQUAL(legs(""), 1);
    CHECK_EQUAL(legs("outage_loses=answers"), 1);
    CHECK_EQUAL(counter("lost_answers"), 4);

    learn(&far, &near);
    far.buffer[0] = 7;
    CHECK_EQUAL(read_code(1), UNRESPONSIVE);
    CHECK_EQUAL(near.buffer[0], 0);
}

TEST(device_repeats_nothing)
{
    open_both("outage=long,outage_loses=answers,timed_retries=1,"
              "srd_timeout=60000");
    expect_message(8);
    expect_message(8);
    CHECK_EQUAL(send_code(8), NONE);
    CHECK_EQUAL(next_code(&far), DONE);
    set("outage=0");
    CHECK_EQUAL(next_code(&near), DONE);
    CHECK_EQUAL(next_code(&far), NONE);
    CHECK_EQUAL(counter("bytes"), 8);
}

TEST(timed_retries_end)
{
    const uint64_t limit = 20000000;
    uint64_t start;

    open_both("outage=long,timed_retries=1,srd_timeout=20");
    start = nanoseconds();
    CHECK_EQUAL(send_code(8), NONE);
    while ((next_code(&near) == NONE) &&
           (nanoseconds() - start < 500 * limit)) {
        usleep(500);
    }
    CHECK_EQUAL(near.wc.status, IBV_WC_RESP_TIMEOUT_ERR);
    CHECK(nanoseconds() - start >= limit);
    CHECK_EQUAL(counter("timeouts"), 1);
}

TEST(qps_outlive_a_port_that_is_down)
{
    open_both("");
    CHECK_EQUAL(legs("port=down"), 0);
    CHECK_EQUAL(legs("port=up"), 2);
}

TEST(cut_write_lands_its_end_first)
{
    struct ibv_qp_ex *qp;

    can_write = true;
    open_both("outage=1,outage_after=1");
    learn(&far, &near);
    memset(near.buffer, 7, BUFFER_SIZE);

    qp = ibv_qp_to_qp_ex(near.qp);
    ibv_wr_start(qp);
    ibv_wr_rdma_write(qp, far.mr->rkey, (uintptr_t)far.buffer);
    ibv_wr_set_sge(qp, near.mr->lkey, (uintptr_t)near.buffer, MAX_MESSAGE + 1);
    ibv_wr_set_ud_addr(qp, near.ah, far.qp->qp_num, qkey);
    CHECK_EQUAL(ibv_wr_complete(qp), 0);
    CHECK_EQUAL(next_code(&near), NONE);
    CHECK((far.buffer[MAX_MESSAGE - 1] == 0) && (far.buffer[MAX_MESSAGE] == 7));

    far.buffer[MAX_MESSAGE] = 0;
    set("outage=0");
    CHECK_EQUAL(next_code(&near), DONE);
    CHECK_EQUAL(strlen((char *)far.buffer), MAX_MESSAGE);
    CHECK((counter("cuts") == 1) && (counter("cuts_continued") == 1));
}

TEST(cq_overrun)
{
    cq_size = 2;
    open_both("outage=long");
    for (unsigned i = 0; i < 3; ++i) {
        request_with(false, 8, 0);
    }
    EXPECT_VIOLATION("cq-overrun");
}

#ifdef HAVE_EFA_DIRECT

/* The 16-bit words of a request. */
enum {
    FLAGS         = 1,
    COUNT         = 3,
    HANDLE        = 6,
    REMOTE_LENGTH = 16,
    GOOD_FLAGS    = 0x1c80
};

static struct efadv_wq_attr sq, rq;

static void open_rings(const char *options, const side_t *side)
{
    open_both(options);
    CHECK_EQUAL(efadv_query_qp_wqs(side->qp, &sq, &rq, sizeof(sq)), 0);
}

static void ring(const struct efadv_wq_attr *queue, uint32_t value)
{
    __asm__ volatile("" : "+r"(value)); /* the trap takes no immediate */
    *(volatile uint32_t *)queue->doorbell = value;
}

TEST(malformed_requests)
{
    static const struct {
        const char *rule;
        uint16_t flags, count, remote_length;
    } cases[] = {{"wqe-phase", GOOD_FLAGS | 0x100, 0, 0},
                 {"wqe-flags", GOOD_FLAGS & ~0x80, 0, 0},
                 {"wqe-flags", GOOD_FLAGS | 0x40, 0, 0},
                 {"wqe-unsignalled", GOOD_FLAGS & ~0x1000, 0, 0},
                 {"wqe-opcode", GOOD_FLAGS | 2, 1, 0},
                 {"wqe-inline", GOOD_FLAGS | 0x20, 33, 0},
                 {"wqe-inline", GOOD_FLAGS | 0x21, 8, 0},
                 {"wqe-limit", GOOD_FLAGS, 3, 0},
                 {"wqe-limit", GOOD_FLAGS | 1, 2, 0},
                 {"wqe-size", GOOD_FLAGS | 1, 1, 8}};

    for (unsigned i = 0; i < ARRAY_SIZE(cases); ++i) {
        open_rings("rdma=read", &near);
        ((uint16_t *)sq.buffer)[FLAGS]         = cases[i].flags;
        ((uint16_t *)sq.buffer)[COUNT]         = cases[i].count;
        ((uint16_t *)sq.buffer)[REMOTE_LENGTH] = cases[i].remote_length;
        ring(&sq, 1);
        EXPECT_VIOLATION(cases[i].rule);
    }
}

TEST(unknown_handle)
{
    open_rings("", &near);
    request_with(false, 8, 0);
    ++((uint16_t *)sq.buffer)[HANDLE];
    CHECK_EQUAL(next_code(&near), BAD_AH);
}

TEST(send_doorbell_rules)
{
    struct ibv_qp_attr reset = {.qp_state = IBV_QPS_RESET};

    open_rings("", &near);
    ring(&sq, SQ_SIZE + 1);
    EXPECT_VIOLATION("sq-overrun");
    CHECK_EQUAL(ibv_modify_qp(near.qp, &reset, IBV_QP_STATE), 0);
    ring(&sq, 1);
    EXPECT_VIOLATION("qp-state");
}

TEST(malformed_receives)
{
    rnr_retry = 0;
    open_rings("", &far);
    ring(&rq, 1);
    request_with(false, 0, 0);
    EXPECT_VIOLATION("wqe-flags");
    ring(&rq, SQ_SIZE + 2);
    request_with(false, 0, 0);
    EXPECT_VIOLATION("rq-overrun");
}

#ifdef __x86_64__
TEST(trapped_doorbells)
{
    open_rings("doorbell=trap,tx_batch=1,outage=1", &near);
    request_with(false, 8, 0);
    request_with(false, 8, 0);
    CHECK_EQUAL(counter("doorbells"), 2);
    for (unsigned i = 2; i < 4; ++i) {
        ((uint16_t *)sq.buffer)[(i * 32) + FLAGS] = GOOD_FLAGS;
    }
    ring(&sq, 4);
    EXPECT_VIOLATION("doorbell-batch");
    ++sq.doorbell;
    ring(&sq, 4);
    EXPECT_VIOLATION("register-store");
}
#endif

#endif
