/* SPDX-License-Identifier: BSD-3-Clause */

#include "qp.h"
#include "engine.h"
#include "events.h"
#include "port.h"
#include "process.h"
#include "uverbs.h"

#include <errno.h>
#include <string.h>

typedef struct {
    uint8_t type, from, to;
    uint32_t required, optional;
} transition_t;

#define RC_PLACE (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define UD_PLACE (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)
#define RC_LIVE  (IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER)
#define UD_LIVE  (IBV_QP_CUR_STATE | IBV_QP_QKEY)

/* Besides these, any state leads to RESET, and any but RESET to ERR. */
static const transition_t transitions[] = {
        {IBV_QPT_RC, IBV_QPS_RESET, IBV_QPS_INIT, RC_PLACE, 0},
        {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_INIT, 0, RC_PLACE},
        {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_RTR,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
         IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
        {IBV_QPT_RC, IBV_QPS_RTR, IBV_QPS_RTS,
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                 IBV_QP_MAX_QP_RD_ATOMIC,
         RC_LIVE},
        {IBV_QPT_RC, IBV_QPS_RTS, IBV_QPS_RTS, 0, RC_LIVE},
        {IBV_QPT_UD, IBV_QPS_RESET, IBV_QPS_INIT, UD_PLACE, 0},
        {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_INIT, 0, UD_PLACE},
        {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_RTR, 0,
         IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
        {IBV_QPT_UD, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, UD_LIVE},
        {IBV_QPT_UD, IBV_QPS_RTS, IBV_QPS_RTS, 0, UD_LIVE},
        {IBV_QPT_DRIVER, IBV_QPS_RESET, IBV_QPS_INIT, UD_PLACE, 0},
        {IBV_QPT_DRIVER, IBV_QPS_INIT, IBV_QPS_INIT, 0, UD_PLACE},
        {IBV_QPT_DRIVER, IBV_QPS_INIT, IBV_QPS_RTR, 0,
         IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
        {IBV_QPT_DRIVER, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN,
         UD_LIVE | IBV_QP_RNR_RETRY},
        {IBV_QPT_DRIVER, IBV_QPS_RTS, IBV_QPS_RTS, 0, UD_LIVE}};

#define ATTRIBUTE(_bit, _field, _max) \
    { \
        IBV_QP_##_bit, #_field, offsetof(struct ib_uverbs_modify_qp, _field), \
                sizeof(fabric->qps[0].attr._field), _max \
    }

/* The kernel drops a PSN's upper byte without complaint. */
static const struct {
    uint32_t bit;
    const char *name;
    size_t offset, size;
    uint32_t max;
} attributes[] = {
        ATTRIBUTE(ACCESS_FLAGS, qp_access_flags, UINT32_MAX),
        ATTRIBUTE(PKEY_INDEX, pkey_index, MAX_LIST_LENGTH - 1),
        ATTRIBUTE(PORT, port_num, PORT_NUMBER),
        ATTRIBUTE(QKEY, qkey, UINT32_MAX),
        ATTRIBUTE(PATH_MTU, path_mtu, IBV_MTU_4096),
        ATTRIBUTE(TIMEOUT, timeout, 31),
        ATTRIBUTE(RETRY_CNT, retry_cnt, 7),
        ATTRIBUTE(RNR_RETRY, rnr_retry, 7),
        ATTRIBUTE(MIN_RNR_TIMER, min_rnr_timer, 31),
        ATTRIBUTE(RQ_PSN, rq_psn, UINT32_MAX),
        ATTRIBUTE(SQ_PSN, sq_psn, UINT32_MAX),
        ATTRIBUTE(MAX_QP_RD_ATOMIC, max_rd_atomic, MAX_READ_DEPTH),
        ATTRIBUTE(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, MAX_READ_DEPTH),
        ATTRIBUTE(DEST_QPN, dest_qp_num, QPN_MASK),
        ATTRIBUTE(AV, dest.sl, 15)};

__thread const struct ibv_qp_cap *qp_requested_cap;

static const char *state_name(unsigned state)
{
    static const char *const names[] = {"RESET", "INIT", "RTR", "RTS",
                                        "SQD",   "SQE",  "ERR"};

    return (state < ARRAY_SIZE(names)) ? names[state] : "no state";
}

qp_t *qp_find(uint32_t qpn)
{
    qp_t *qp = object_find(KIND_QP, qpn % ARRAY_SIZE(fabric->qps));

    return ((qp != NULL) && (qp->qpn == qpn) && !OWNER(qp)->is_gone) ? qp :
                                                                       NULL;
}

uint32_t qp_mtu(const qp_t *qp)
{
    if (qp->type != IBV_QPT_RC) {
        return CONFIG(qp)->mtu;
    }
    return qp->attr.path_mtu ? (128u << qp->attr.path_mtu) : 0;
}

static void use_parts(const qp_t *qp, int change)
{
    object_use(KIND_PD, qp->pd, change);
    object_use(KIND_CQ, qp->send_cq, change);
    object_use(KIND_CQ, qp->recv_cq, change);
    object_use(KIND_SRQ, qp->srq, change);
}

void qp_release(qp_t *qp)
{
    engine_forget_qp(qp);
    use_parts(qp, -1);
    object_use(KIND_UAR, qp->uar, -1);
}

void qp_fail(qp_t *qp)
{
    if ((qp->state == IBV_QPS_ERR) || (qp->state == IBV_QPS_RESET)) {
        return;
    }

    engine_wake_qp(qp);
    if (model->fail_qp != NULL) {
        model->fail_qp(qp);
    }
    qp->failed_at = fabric_time();
    STAGE(qp->state, IBV_QPS_ERR);
    STAGE(qp->owes_last_wqe, qp->srq != 0);
    journal_commit();
    process_kick(OWNER(qp));
}

void qp_fail_with_event(qp_t *qp, enum ibv_event_type type)
{
    qp_fail(qp);
    events_raise(&qp->object, &qp->events, type);
    engine_wake_qp(qp);
}

static int check_creation(const context_t *context,
                          const struct ib_uverbs_ex_create_qp *in)
{
    const config_t *config = CONFIG(context);

    if ((in->qp_type != model->reliable_type) &&
        ((in->qp_type != IBV_QPT_UD) || !config->ud)) {
        return EOPNOTSUPP;
    } else if (!object_lookup(KIND_PD, in->pd_handle, context) ||
               !object_lookup(KIND_CQ, in->send_cq_handle, context) ||
               !object_lookup(KIND_CQ, in->recv_cq_handle, context) ||
               (in->is_srq &&
                !object_lookup(KIND_SRQ, in->srq_handle, context)) ||
               (in->max_send_sge > config->sge) ||
               (!in->is_srq && (in->max_recv_sge > config->sge))) {
        return EINVAL;
    }

    /* The QPs of dead processes must not count against the limit. */
    if ((uint64_t)COUNTERS(context)->live_qps >= config->max_qp) {
        process_reap();
    }
    return ((uint64_t)COUNTERS(context)->live_qps < config->max_qp) ? 0 :
                                                                      ENOMEM;
}

static int
create_qp(const command_t *command, const struct ib_uverbs_ex_create_qp *in)
{
    struct ib_uverbs_create_qp_resp *out = command->out;
    int error                            = check_creation(command->context, in);
    qp_t *qp;

    if (error != 0) {
        return error;
    }

    qp = object_create(KIND_QP, command->context);
    if (qp == NULL) {
        return ENOMEM;
    }

    qp->object.generation += !CONFIG(qp)->reuse_qpn;
    qp->qpn = ((qp->object.generation << QP_INDEX_BITS) | qp->object.index) &
              QPN_MASK;
    qp->type          = in->qp_type;
    qp->pd            = in->pd_handle;
    qp->send_cq       = in->send_cq_handle;
    qp->recv_cq       = in->recv_cq_handle;
    qp->srq           = in->is_srq ? in->srq_handle : 0;
    qp->signals_all   = in->sq_sig_all;
    qp->events.cookie = in->user_handle;
    qp->cap           = (struct ibv_qp_cap){in->max_send_wr, in->max_recv_wr,
                                            in->max_send_sge, in->max_recv_sge,
                                            in->max_inline_data};
    if (qp_requested_cap != NULL) {
        qp->cap = *qp_requested_cap;
    }
    use_parts(qp, 1);

    out->qp_handle       = qp->object.index;
    out->max_send_wr     = in->max_send_wr;
    out->max_recv_wr     = in->max_recv_wr;
    out->max_send_sge    = in->max_send_sge;
    out->max_recv_sge    = in->max_recv_sge;
    out->max_inline_data = in->max_inline_data;

    error    = model->create_qp(qp, command);
    out->qpn = qp->qpn;
    object_use(KIND_UAR, qp->uar, 1);
    return uverbs_finish(&qp->object, error);
}

/*
 * After the address of the reply, the plain request is like the extended one.
 */
int command_create_qp(const command_t *command)
{
    const struct ib_uverbs_create_qp *in   = command->in;
    struct ib_uverbs_ex_create_qp extended = {0};

    memcpy(&extended, (const char *)in + sizeof(in->response),
           sizeof(*in) - sizeof(in->response));
    return create_qp(command, &extended);
}

int command_create_qp_ex(const command_t *command)
{
    const struct ib_uverbs_ex_create_qp *in = command->in;
    struct ib_uverbs_ex_create_qp_resp *out = command->out;

    out->response_length = sizeof(*out);
    return (in->comp_mask || in->create_flags) ? EOPNOTSUPP :
                                                 create_qp(command, in);
}

static bool check_transition(const qp_t *qp, uint32_t to, uint32_t mask)
{
    static const transition_t bare = {0};
    const transition_t *transition = NULL;

    if ((to == IBV_QPS_RESET) ||
        ((to == IBV_QPS_ERR) && (qp->state != IBV_QPS_RESET))) {
        transition = &bare;
    }

    for (unsigned i = 0; i < ARRAY_SIZE(transitions); ++i) {
        if ((transitions[i].type == qp->type) &&
            (transitions[i].from == qp->state) && (transitions[i].to == to)) {
            transition = &transitions[i];
        }
    }

    if (transition == NULL) {
        /* The owner cannot know yet that the QP has failed by itself. */
        if ((qp->state != IBV_QPS_ERR) || (qp->attr.qp_state == IBV_QPS_ERR)) {
            violation(&qp->object, "qp-transition", "%s does not lead to %s",
                      state_name(qp->state), state_name(to));
        }
        return false;
    }

    mask &= ~IBV_QP_STATE;
    if ((mask & ~transition->optional) != transition->required) {
        violation(&qp->object, "qp-attribute-mask",
                  "%s to %s lacks attributes 0x%x and must not have 0x%x",
                  state_name(qp->state), state_name(to),
                  transition->required & ~mask,
                  mask & ~(transition->required | transition->optional));
        return false;
    }
    return true;
}

static uint32_t attribute_value(const void *field, size_t size)
{
    if (size == sizeof(uint8_t)) {
        return *(const uint8_t *)field;
    }
    return (size == sizeof(uint16_t)) ? *(const uint16_t *)field :
                                        *(const uint32_t *)field;
}

static bool check_values(const qp_t *qp, const struct ib_uverbs_modify_qp *in)
{
    for (unsigned i = 0; i < ARRAY_SIZE(attributes); ++i) {
        uint32_t bit   = attributes[i].bit;
        uint32_t min   = !!(bit & (IBV_QP_PORT | IBV_QP_PATH_MTU));
        uint32_t value = attribute_value(
                (const char *)in + attributes[i].offset, attributes[i].size);
        uint32_t max =
                (bit & (IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC)) ?
                        CONFIG(qp)->read_depth :
                        attributes[i].max;

        if ((in->attr_mask & bit) && ((value < min) || (value > max))) {
            violation(&qp->object, "qp-attribute", "%s is %u, not %u to %u",
                      attributes[i].name, value, min, max);
            return false;
        }
    }

    if ((in->attr_mask & IBV_QP_PATH_MTU) &&
        ((128u << in->path_mtu) > CONFIG(qp)->mtu)) {
        violation(&qp->object, "path-mtu", "its MTU is %u, the port's %lu",
                  128u << in->path_mtu, CONFIG(qp)->mtu);
        return false;
    }
    return true;
}

static void store_values(qp_t *qp, const struct ib_uverbs_modify_qp *in)
{
    for (unsigned i = 0; i < ARRAY_SIZE(attributes); ++i) {
        if (in->attr_mask & attributes[i].bit) {
            memcpy((char *)&qp->attr + attributes[i].offset,
                   (const char *)in + attributes[i].offset, attributes[i].size);
        }
    }

    if (in->attr_mask & IBV_QP_AV) {
        qp->attr.dest = in->dest;
        qp->attr.dest.flow_label &= FLOW_LABEL_MASK;
    }
    if (in->attr_mask & IBV_QP_SQ_PSN) {
        qp->send_psn = in->sq_psn & PSN_MASK;
    }
    if (in->attr_mask & IBV_QP_RQ_PSN) {
        qp->expected_psn = in->rq_psn & PSN_MASK;
    }
}

static void enter_state(qp_t *qp, uint32_t state)
{
    unsigned work = 0;

    if (state == IBV_QPS_RESET) {
        model->reset_qp(qp);
        memset(&qp->attr, 0, sizeof(qp->attr));
        qp->owes_last_wqe = false;
        qp->send_psn = qp->psns_ahead = qp->expected_psn = qp->cut_packets = 0;
    } else if (state == IBV_QPS_ERR) {
        /* At once, so that a program in step mode can wait for the outcome. */
        qp_fail(qp);
        if (!engine_run_qp(qp, &work)) {
            engine_forget_qp(qp);
        }
    }

    qp->state = qp->attr.qp_state = state;
    process_kick(self);
}

int command_modify_qp(const command_t *command)
{
    const struct ib_uverbs_modify_qp *in = command->in;
    qp_t *qp = object_lookup(KIND_QP, in->qp_handle, command->context);
    uint32_t state;
    int error;

    if (qp == NULL) {
        return EINVAL;
    }

    model->settle_qp(qp);
    state = (in->attr_mask & IBV_QP_STATE) ? in->qp_state : qp->state;
    if (!check_transition(qp, state, in->attr_mask) || !check_values(qp, in)) {
        return EINVAL;
    }

    if ((in->attr_mask & IBV_QP_AV) &&
        ((error = port_resolve(qp->object.device, &in->dest)) != 0)) {
        return error;
    }

    if ((model->modify_qp != NULL) &&
        ((error = model->modify_qp(qp, state, command)) != 0)) {
        return error;
    }

    store_values(qp, in);
    enter_state(qp, state);
    return 0;
}

static uint32_t reported_rq_psn(const qp_t *qp)
{
    if (qp->state != IBV_QPS_ERR) {
        return qp->expected_psn;
    }

    switch (CONFIG(qp)->error_psn) {
    case ERROR_PSN_ZERO:
        return 0;
    case ERROR_PSN_INITIAL:
        return qp->attr.rq_psn & PSN_MASK;
    case ERROR_PSN_REQUEST:
        return (qp->expected_psn - qp->cut_packets) & PSN_MASK;
    default:
        return qp->expected_psn;
    }
}

int command_query_qp(const command_t *command)
{
    const struct ib_uverbs_query_qp *in = command->in;
    struct ib_uverbs_query_qp_resp *out = command->out;
    const qp_t *qp = object_lookup(KIND_QP, in->qp_handle, command->context);

    if (qp == NULL) {
        return EINVAL;
    }

    *out = (struct ib_uverbs_query_qp_resp){
            .dest               = qp->attr.dest,
            .max_send_wr        = qp->cap.max_send_wr,
            .max_recv_wr        = qp->cap.max_recv_wr,
            .max_send_sge       = qp->cap.max_send_sge,
            .max_recv_sge       = qp->cap.max_recv_sge,
            .max_inline_data    = qp->cap.max_inline_data,
            .qkey               = qp->attr.qkey,
            .rq_psn             = reported_rq_psn(qp),
            .sq_psn             = (qp->send_psn + qp->psns_ahead) & PSN_MASK,
            .dest_qp_num        = qp->attr.dest_qp_num,
            .qp_access_flags    = qp->attr.qp_access_flags,
            .pkey_index         = qp->attr.pkey_index,
            .qp_state           = qp->state,
            .cur_qp_state       = qp->state,
            .path_mtu           = qp->attr.path_mtu,
            .max_rd_atomic      = qp->attr.max_rd_atomic,
            .max_dest_rd_atomic = qp->attr.max_dest_rd_atomic,
            .min_rnr_timer      = qp->attr.min_rnr_timer,
            .port_num           = qp->attr.port_num,
            .timeout            = qp->attr.timeout,
            .retry_cnt          = qp->attr.retry_cnt,
            .rnr_retry          = qp->attr.rnr_retry,
            .sq_sig_all         = qp->signals_all};
    return 0;
}

int command_destroy_qp(const command_t *command)
{
    const struct ib_uverbs_destroy_qp *in = command->in;
    struct ib_uverbs_destroy_qp_resp *out = command->out;
    qp_t *qp = object_lookup(KIND_QP, in->qp_handle, command->context);

    if (qp == NULL) {
        return EINVAL;
    }

    model->settle_qp(qp);
    model->reset_qp(qp);
    out->events_reported = events_withdraw(&qp->object, &qp->events);
    object_destroy(&qp->object);
    return 0;
}
