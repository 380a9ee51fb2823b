/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/queue/psn_test.h"
#include "base/sync.h"
#include "device/error.h"
#include "device/loopback.h"
#include "rc/queue/qp.h"

/* A write of three packets, and an atomic or a read: the numbers wrap. */
#define UCT_MONARCH_PSN_TEST_BYTES 600
#define UCT_MONARCH_PSN_TEST_FIRST 0xfffffe
#define UCT_MONARCH_PSN_TEST_NEXT  2

/* A test that gives no result may take this part of the async thread's time. */
#define UCT_MONARCH_PSN_TEST_SHARE 0.1

typedef struct {
    uint64_t counter;
    uint64_t reply;
    char source[UCT_MONARCH_PSN_TEST_BYTES];
    char target[UCT_MONARCH_PSN_TEST_BYTES];
} uct_monarch_psn_test_memory_t;

typedef struct {
    uct_monarch_rc_iface_t *iface;
    uct_monarch_psn_test_memory_t *memory;
    struct ibv_mr *mr;
    struct ibv_qp *requester;
    struct ibv_qp *responder;
    uct_monarch_rc_qp_params_t params;
} uct_monarch_psn_test_t;

/* These return 0 or an errno. */

static int uct_monarch_psn_test_connect(uct_monarch_psn_test_t *test,
                                        struct ibv_qp *qp, uint32_t psn)
{
    int error = uct_monarch_rc_verbs_reset(test->iface, qp);

    test->params.rq_psn = psn;
    test->params.sq_psn = psn;
    test->params.peer_qpn =
            ((qp == test->requester) ? test->responder : test->requester)
                    ->qp_num;
    if (error == 0) {
        error = uct_monarch_rc_verbs_listen(test->iface, qp, &test->params);
    }

    return (error != 0) ?
                   error :
                   uct_monarch_rc_verbs_start(test->iface, qp, &test->params);
}

static int uct_monarch_psn_test_send(uct_monarch_psn_test_t *test)
{
    uct_monarch_psn_test_memory_t *memory = test->memory;
    struct ibv_sge source = {(uintptr_t)memory->source, sizeof(memory->source),
                             test->mr->lkey};
    struct ibv_sge reply  = {(uintptr_t)&memory->reply, sizeof(memory->reply),
                             test->mr->lkey};
    struct ibv_send_wr fetch = {
            .sg_list    = &reply,
            .num_sge    = 1,
            .opcode     = IBV_WR_RDMA_READ,
            .send_flags = IBV_SEND_SIGNALED,
            .wr.rdma    = {(uintptr_t)&memory->counter, test->mr->rkey}};
    struct ibv_send_wr write = {
            .next    = &fetch,
            .sg_list = &source,
            .num_sge = 1,
            .opcode  = IBV_WR_RDMA_WRITE,
            .wr.rdma = {(uintptr_t)memory->target, test->mr->rkey}};
    struct ibv_send_wr *bad;
    int error;

    if (test->iface->has_atomics) {
        fetch.opcode                = IBV_WR_ATOMIC_FETCH_AND_ADD;
        fetch.wr.atomic.compare_add = 1;
        fetch.wr.atomic.rkey        = test->mr->rkey;
    }

    memset(memory->target, 0, sizeof(memory->target));
    memory->reply = UINT64_MAX;
    error         = ibv_post_send(test->requester, &write, &bad);
    return (error != 0) ?
                   error :
                   uct_monarch_loopback_wait(test->iface->super.port.device,
                                             test->requester);
}

/* Whether the last two requests have taken effect, and the earlier ones. */
static int uct_monarch_psn_test_shows(const uct_monarch_psn_test_t *test,
                                      int is_new, uint64_t earlier)
{
    const uct_monarch_psn_test_memory_t *memory = test->memory;
    int has_atomics                             = test->iface->has_atomics;

    return (memory->target[0] == is_new) &&
           (memory->target[sizeof(memory->target) - 1] == is_new) &&
           (!has_atomics || (memory->counter == earlier + 1)) &&
           (memory->reply == (has_atomics ? earlier : 0));
}

static int uct_monarch_psn_test_steps(uct_monarch_psn_test_t *test,
                                      uct_monarch_rc_psn_result_t *result_p)
{
    const uint32_t first    = UCT_MONARCH_PSN_TEST_FIRST;
    struct ibv_qp_attr stop = {.qp_state = IBV_QPS_ERR};
    uint64_t earlier;
    uint32_t cut = 0;
    int error, repeats;

    memset(test->memory->source, 1, sizeof(test->memory->source));
    if ((error = uct_monarch_psn_test_connect(test, test->responder, first)) ||
        (error = uct_monarch_psn_test_connect(test, test->requester, first)) ||
        (error = uct_monarch_psn_test_send(test)) ||
        (error = uct_monarch_psn_test_connect(test, test->requester, first)) ||
        (error = uct_monarch_psn_test_send(test)) ||
        (error = ibv_modify_qp(test->responder, &stop, IBV_QP_STATE)) ||
        (error = uct_monarch_rc_verbs_cut(test->responder, &cut))) {
        return error;
    }

    repeats = uct_monarch_psn_test_shows(test, 0, 0);
    earlier = test->memory->counter;
    ucs_debug(
            "%s: after a repeat, the target has %d, the counter %lu and the reply 0x%lx; the cut is 0x%x",
            test->iface->super.port.name, test->memory->target[0], earlier,
            test->memory->reply, cut);
    if (cut != UCT_MONARCH_PSN_TEST_NEXT) {
        *result_p = UCT_MONARCH_RC_PSN_NOTHING;
        return 0;
    } else if ((error = uct_monarch_psn_test_connect(test, test->responder,
                                                     cut)) ||
               (error = uct_monarch_psn_test_connect(test, test->requester,
                                                     cut)) ||
               (error = uct_monarch_psn_test_send(test))) {
        return error;
    }

    *result_p = !uct_monarch_psn_test_shows(test, 1, earlier) ?
                        UCT_MONARCH_RC_PSN_NOTHING :
                (repeats && !uct_monarch_rc_has_quirk(
                                    test->iface, UCT_MONARCH_QUIRK_REPEAT)) ?
                        UCT_MONARCH_RC_PSN_REPEATS :
                        UCT_MONARCH_RC_PSN_CUT;
    return 0;
}

static int uct_monarch_psn_test_run(uct_monarch_rc_iface_t *iface,
                                    uct_monarch_rc_psn_result_t *result_p)
{
    uct_monarch_port_t *port    = &iface->super.port;
    const uct_monarch_md_t *md  = uct_monarch_iface_md(&iface->super);
    struct ibv_pd *pd           = md->pd;
    uct_monarch_psn_test_t test = {
            .iface  = iface,
            .memory = uct_monarch_calloc_pages(sizeof(*test.memory),
                                               "monarch_psn_test"),
            .params = {.mtu = IBV_MTU_256, .peer_depth = 1, .timeout = 0.03}};
    struct ibv_qp_init_attr attr = {.cap     = {2, 1, 1, 1, 0},
                                    .qp_type = IBV_QPT_RC};
    int error;

    attr.send_cq = ibv_create_cq(pd->context, 4, NULL, NULL, 0);
    attr.recv_cq = attr.send_cq;
    if ((test.memory == NULL) || (attr.send_cq == NULL) ||
        !(test.mr = ibv_reg_mr(pd, test.memory, sizeof(*test.memory),
                               IBV_ACCESS_LOCAL_WRITE |
                                       uct_monarch_rc_access(iface) |
                                       uct_monarch_md_strict_access(md))) ||
        !(test.requester = ibv_create_qp(pd, &attr)) ||
        !(test.responder = ibv_create_qp(pd, &attr))) {
        error = (errno != 0) ? errno : ENOMEM;
    } else if (uct_monarch_port_path(port, &port->address, 0,
                                     &test.params.path) != NULL) {
        error = ENETDOWN;
    } else {
        error = uct_monarch_psn_test_steps(&test, result_p);
    }

    uct_monarch_destroy(port->device, ibv_destroy_qp, test.responder);
    uct_monarch_destroy(port->device, ibv_destroy_qp, test.requester);
    uct_monarch_destroy(port->device, ibv_dereg_mr, test.mr);
    uct_monarch_destroy(port->device, ibv_destroy_cq, attr.send_cq);
    ucs_free(test.memory);
    return error;
}

int uct_monarch_rc_psn_test(uct_monarch_rc_iface_t *iface)
{
    static const char *const findings[] = {
            [UCT_MONARCH_RC_PSN_UNTESTED] = "has no result: ",
            [UCT_MONARCH_RC_PSN_NOTHING]  = "has failed",
            [UCT_MONARCH_RC_PSN_CUT] =
                    "has passed for cuts, but not for repeats",
            [UCT_MONARCH_RC_PSN_REPEATS] = "has passed"};
    uct_monarch_rc_psn_result_t result = iface->psn_test.result;
    double start                       = uct_monarch_now();
    int error;

    if ((result != UCT_MONARCH_RC_PSN_UNTESTED) ||
        (start < iface->psn_test.not_before)) {
        return result != UCT_MONARCH_RC_PSN_UNTESTED;
    }

    error = uct_monarch_psn_test_run(iface, &result);
    ucs_diag("%s: the self-test of resume %s%s", iface->super.port.name,
             findings[result], (error != 0) ? strerror(error) : "");
    uct_monarch_iface_lock(&iface->super);
    iface->psn_test.result = result;
    iface->psn_test.not_before =
            start + ((uct_monarch_now() - start) / UCT_MONARCH_PSN_TEST_SHARE);
    uct_monarch_iface_unlock(&iface->super);
    return error == 0;
}
