/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/queue/qp.h"
#include "device/error.h"

static uct_monarch_rc_iface_t *
uct_monarch_rc_qp_iface(const uct_monarch_rc_qp_t *qp)
{
    return ucs_derived_of(qp->conn->iface, uct_monarch_rc_iface_t);
}

/*
 * Each of these events means that it is in the error state. None is final: a
 * bad request may have been meant for the last queue pair of this number. If
 * it was the peer's own, the peer has failed by it, and declines to resume.
 */
static void uct_monarch_rc_qp_on_event(uct_monarch_listener_t *listener,
                                       enum ibv_event_type event)
{
    uct_monarch_rc_qp_t *qp =
            ucs_container_of(listener, uct_monarch_rc_qp_t, listener);
    uct_monarch_failure_t failure = {
            .status   = UCS_ERR_IO_ERROR,
            .is_vague = 1,
            .cause    = uct_monarch_wc_cause(IBV_WC_WR_FLUSH_ERR)};
    uct_monarch_iface_t *iface = qp->conn->iface;

    if ((event == IBV_EVENT_QP_REQ_ERR) || (event == IBV_EVENT_QP_ACCESS_ERR)) {
        failure = (uct_monarch_failure_t){
                .status = UCS_ERR_CONNECTION_RESET,
                .cause  = "the peer sent a request that is not allowed"};
    }

    uct_monarch_iface_lock(iface);
    uct_monarch_conn_post_interruption(qp->conn, &failure);
    if (event == IBV_EVENT_QP_LAST_WQE_REACHED) {
        __atomic_store_n(&qp->uses_srq, 0, __ATOMIC_RELEASE);
        uct_monarch_conn_post(qp->conn, UCT_MONARCH_CONN_EVENT_QUEUE);
    }

    uct_monarch_iface_unlock(iface);
}

struct ibv_qp *uct_monarch_rc_qp_create(uct_monarch_rc_iface_t *iface,
                                        struct ibv_qp_cap *cap, unsigned flags,
                                        void *context)
{
    struct ibv_qp_init_attr_ex attr = {.qp_context = context,
                                       .send_cq    = iface->tx.cq,
                                       .recv_cq    = iface->rx.cq,
                                       .srq        = iface->rx.srq,
                                       .qp_type    = IBV_QPT_RC,
                                       .comp_mask  = IBV_QP_INIT_ATTR_PD,
                                       .pd         = iface->pd};
    struct ibv_qp *qp;

    if (cap == NULL) {
        return ibv_create_qp_ex(iface->pd->context, &attr);
    }

    attr.cap            = *cap;
    attr.send_ops_flags = IBV_QP_EX_WITH_SEND_WITH_IMM |
                          IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ;
    if (iface->has_atomics) {
        attr.send_ops_flags |= IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
                               IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
    }

    if (iface->rx.srq == NULL) {
        attr.cap.max_recv_wr  = UCT_MONARCH_RC_QP_MAX_RECEIVES;
        attr.cap.max_recv_sge = 1;
    }

    qp   = iface->path->qp_create(iface, &attr, flags);
    *cap = attr.cap;
    return qp;
}

int uct_monarch_rc_verbs_reset(const uct_monarch_rc_iface_t *iface,
                               struct ibv_qp *qp)
{
    struct ibv_qp_attr attr = {.qp_state        = IBV_QPS_RESET,
                               .pkey_index      = iface->super.port.pkey_index,
                               .port_num        = iface->super.port.num,
                               .qp_access_flags = uct_monarch_rc_access(iface)};
    int error               = (qp->state != IBV_QPS_RESET) ?
                                      ibv_modify_qp(qp, &attr, IBV_QP_STATE) :
                                      0;

    attr.qp_state = IBV_QPS_INIT;
    return (error != 0) ?
                   error :
                   ibv_modify_qp(qp, &attr,
                                 IBV_QP_STATE | IBV_QP_PKEY_INDEX |
                                         IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

int uct_monarch_rc_verbs_listen(const uct_monarch_rc_iface_t *iface,
                                struct ibv_qp *qp,
                                const uct_monarch_rc_qp_params_t *params)
{
    struct ibv_qp_attr attr = {
            .qp_state           = IBV_QPS_RTR,
            .ah_attr            = params->path,
            .path_mtu           = params->mtu,
            .dest_qp_num        = params->peer_qpn,
            .rq_psn             = params->rq_psn,
            .max_dest_rd_atomic = iface->settings.max_rd_atomic,
            .min_rnr_timer =
                    uct_monarch_rc_rnr_timer(iface->settings.rnr_timeout)};
    struct ibv_ece ece = params->ece;

    /* The provider passes them on with the next change of state. */
    int error = (ece.options != 0) ? ibv_set_ece(qp, &ece) : 0;

    return (error != 0) ?
                   error :
                   ibv_modify_qp(qp, &attr,
                                 IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
                                         IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                         IBV_QP_MAX_DEST_RD_ATOMIC |
                                         IBV_QP_MIN_RNR_TIMER);
}

int uct_monarch_rc_verbs_start(const uct_monarch_rc_iface_t *iface,
                               struct ibv_qp *qp,
                               const uct_monarch_rc_qp_params_t *params)
{
    const uct_monarch_rc_settings_t *settings = &iface->settings;
    struct ibv_qp_attr attr                   = {
                              .qp_state = IBV_QPS_RTS,
                              .sq_psn   = params->sq_psn,
                              .max_rd_atomic =
                                      ucs_min(settings->max_rd_atomic, params->peer_depth),
                              .timeout   = uct_monarch_rc_ack_timeout(params->timeout),
                              .retry_cnt = settings->retry_count,
                              .rnr_retry = settings->rnr_retry_count};

    return ibv_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
                                 IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                 IBV_QP_MAX_QP_RD_ATOMIC);
}

int uct_monarch_rc_verbs_cut(struct ibv_qp *qp, uint32_t *psn_p)
{
    struct ibv_qp_init_attr init_attr;
    struct ibv_qp_attr attr = {0};
    int error = ibv_query_qp(qp, &attr, IBV_QP_RQ_PSN, &init_attr);

    *psn_p = attr.rq_psn & UCT_MONARCH_RC_PSN_MASK;
    return error;
}

int uct_monarch_rc_qp_open(uct_monarch_conn_t *conn, struct ibv_qp_cap *cap,
                           unsigned flags, uct_monarch_rc_qp_t **qp_p)
{
    uct_monarch_rc_iface_t *iface =
            ucs_derived_of(conn->iface, uct_monarch_rc_iface_t);
    uct_monarch_rc_qp_t *qp = ucs_calloc(1, sizeof(*qp), "monarch_qp");
    int error;

    if (qp == NULL) {
        return ENOMEM;
    }

    qp->conn = conn;
    uct_monarch_listener_publish(&qp->listener, uct_monarch_rc_qp_on_event);
    qp->verbs = uct_monarch_rc_qp_create(iface, cap, flags, &qp->listener);
    if (qp->verbs == NULL) {
        error = (errno != 0) ? errno : EIO;
        ucs_free(qp);
        return error;
    }

    *qp_p = qp;
    __atomic_add_fetch(&iface->num_qps, 1, __ATOMIC_RELAXED);
    qp->is_in_table = uct_monarch_rc_table_hold(iface, qp->verbs->qp_num);
    return qp->is_in_table ? uct_monarch_rc_verbs_reset(iface, qp->verbs) :
                             ENOMEM;
}

static int uct_monarch_rc_qp_listen(uct_monarch_rc_qp_t *qp,
                                    const uct_monarch_rc_qp_params_t *params)
{
    const uct_monarch_rc_iface_t *iface = uct_monarch_rc_qp_iface(qp);
    int error;

    /* First, since the event that clears it may follow at once. */
    __atomic_store_n(&qp->uses_srq, iface->rx.srq != NULL, __ATOMIC_RELAXED);
    error = uct_monarch_rc_verbs_listen(iface, qp->verbs, params);
    if (error != 0) {
        __atomic_store_n(&qp->uses_srq, 0, __ATOMIC_RELAXED);
    }

    return error;
}

int uct_monarch_rc_qp_connect(uct_monarch_rc_qp_t *qp,
                              const uct_monarch_rc_qp_params_t *params)
{
    int error = uct_monarch_rc_qp_listen(qp, params);

    return (error != 0) ?
                   error :
                   uct_monarch_rc_verbs_start(uct_monarch_rc_qp_iface(qp),
                                              qp->verbs, params);
}

int uct_monarch_rc_qp_restart(uct_monarch_rc_qp_t *qp,
                              const uct_monarch_rc_qp_params_t *params)
{
    int error =
            uct_monarch_rc_verbs_reset(uct_monarch_rc_qp_iface(qp), qp->verbs);

    error = (error != 0) ? error : uct_monarch_rc_qp_listen(qp, params);
    qp->is_stopped = (error != 0);
    return error;
}

void uct_monarch_rc_qp_stop(uct_monarch_rc_qp_t *qp)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
    unsigned tries =
            2; /* since buffers are handed back on the strength of it */

    if ((qp == NULL) || qp->is_stopped) {
        return;
    }

    qp->is_stopped = 1;
    while ((tries-- > 0) && (qp->verbs->state != IBV_QPS_RESET) &&
           ibv_modify_qp(qp->verbs, &attr, IBV_QP_STATE)) {
        uct_monarch_conn_log(UCS_LOG_LEVEL_DEBUG, qp->conn,
                             "QP 0x%x would not stop", qp->verbs->qp_num);
    }
}

int uct_monarch_rc_qp_detach(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_iface_t *iface;
    int uses_srq;

    if (qp == NULL) {
        return 1;
    }

    ucs_assert(qp->is_stopped);
    iface    = uct_monarch_rc_qp_iface(qp);
    uses_srq = __atomic_load_n(&qp->uses_srq, __ATOMIC_ACQUIRE);
    return iface->path->detach_rx(iface, qp) && !uses_srq &&
           (qp->receives == 0);
}

void uct_monarch_rc_qp_close(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_iface_t *iface;

    if (qp == NULL) {
        return;
    }

    iface = uct_monarch_rc_qp_iface(qp);
    if (qp->receives > 0) {
        __atomic_sub_fetch(&iface->rx.posted, qp->receives, __ATOMIC_RELAXED);
    }

    if (qp->is_in_table) {
        uct_monarch_rc_table_release(iface, qp->verbs->qp_num);
    }

    uct_monarch_destroy(iface->super.port.device, ibv_destroy_qp, qp->verbs);
    __atomic_sub_fetch(&iface->num_qps, 1, __ATOMIC_RELAXED);
    ucs_free(qp->shadow);
    ucs_free(qp);
}

int uct_monarch_rc_post_receive(uct_monarch_rc_iface_t *iface,
                                uct_monarch_rc_qp_t *qp, void *message)
{
    const uct_monarch_receiver_t *receiver = &iface->super.receiver;
    uct_monarch_buffer_t *buffer =
            uct_monarch_receiver_buffer(receiver, message);
    struct ibv_sge sge    = {(uintptr_t)message - receiver->lead,
                             uct_monarch_rc_iface_receive_size(iface),
                             buffer->lkey};
    struct ibv_recv_wr wr = {
            .wr_id = (uintptr_t)message, .sg_list = &sge, .num_sge = 1};
    struct ibv_recv_wr *bad;

    if ((qp != NULL) ? ibv_post_recv(qp->verbs, &wr, &bad) :
                       ibv_post_srq_recv(iface->rx.srq, &wr, &bad)) {
        uct_monarch_pool_put_shared(buffer);
        return 0;
    }

    return 1;
}

void uct_monarch_rc_txq_refused(uct_monarch_rc_txq_t *txq, int error)
{
    ++txq->refused;
    uct_monarch_conn_stop(
            txq->qp->conn,
            &(uct_monarch_failure_t){.status = UCS_ERR_IO_ERROR,
                                     .cause  = "a request could not be posted",
                                     .code   = error});
}
