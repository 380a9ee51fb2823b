/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/qp.h"
#include "device/error.h"
#include "rc/credits.h"

/* A passive queue pair sends only grants and probes. */
#define UCT_MONARCH_RC_PASSIVE_REQUESTS 4

static void uct_monarch_rc_qp_mail(uct_monarch_rc_qp_t *qp, unsigned what)
{
    if (qp->mail == 0) {
        ucs_list_add_tail(&qp->iface->mailbox, &qp->mailbox);
    }

    qp->mail |= what;
    uct_monarch_iface_wake(&qp->iface->super);
}

ucs_status_t uct_monarch_rc_qp_mail_failure(uct_monarch_rc_qp_t *qp,
                                            ucs_status_t status,
                                            const char *cause, int error)
{
    if (qp->mail_failure.status == UCS_OK) {
        qp->mail_failure = (uct_monarch_rc_failure_t){
                .status = status, .cause = cause, .error = error};
        uct_monarch_rc_qp_mail(qp, UCT_MONARCH_RC_MAIL_FAILED);
    }

    return status;
}

static void uct_monarch_rc_qp_hear(uct_monarch_rc_qp_t *qp,
                                   enum ibv_event_type event,
                                   unsigned last_wqe_mail)
{
    /* Each of these events means that it is in the error state. */
    pthread_mutex_lock(&qp->iface->super.lock);
    if ((event == IBV_EVENT_QP_REQ_ERR) || (event == IBV_EVENT_QP_ACCESS_ERR)) {
        uct_monarch_rc_qp_mail_failure(qp, UCS_ERR_CONNECTION_RESET,
                                       "the peer sent a request that is not "
                                       "allowed",
                                       0);
    } else {
        uct_monarch_rc_qp_mail_failure(
                qp, UCS_ERR_IO_ERROR, uct_monarch_wc_cause(IBV_WC_WR_FLUSH_ERR),
                0);
    }

    if (event == IBV_EVENT_QP_LAST_WQE_REACHED) {
        uct_monarch_rc_qp_mail(qp, last_wqe_mail);
    }

    pthread_mutex_unlock(&qp->iface->super.lock);
}

static void uct_monarch_rc_qp_on_event(uct_monarch_listener_t *listener,
                                       enum ibv_event_type event)
{
    uct_monarch_rc_qp_hear(
            ucs_container_of(listener, uct_monarch_rc_qp_t, listener), event,
            UCT_MONARCH_RC_MAIL_LAST_WQE);
}

static void uct_monarch_rc_twin_on_event(uct_monarch_listener_t *listener,
                                         enum ibv_event_type event)
{
    uct_monarch_rc_qp_hear(
            ucs_container_of(listener, uct_monarch_rc_qp_t, twin.listener),
            event, UCT_MONARCH_RC_MAIL_TWIN_LAST_WQE);
}

struct ibv_qp *uct_monarch_rc_qp_make(uct_monarch_rc_iface_t *iface,
                                      struct ibv_qp_cap *cap, void *context)
{
    struct ibv_qp_init_attr_ex attr = {.qp_context = context,
                                       .send_cq    = iface->tx.cq,
                                       .recv_cq    = iface->rx.cq,
                                       .srq        = iface->rx.srq,
                                       .cap        = *cap,
                                       .qp_type    = IBV_QPT_RC,
                                       .comp_mask  = IBV_QP_INIT_ATTR_PD,
                                       .pd         = iface->pd};
    struct ibv_qp *qp;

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

    qp   = iface->path->qp_create(iface, &attr);
    *cap = attr.cap;
    return qp;
}

/* Makes room for its number in the table too. Returns 0 or an errno. */
static int
uct_monarch_rc_qp_to_init(uct_monarch_rc_qp_t *qp, struct ibv_qp *verbs)
{

    const uct_monarch_port_t *port = &qp->iface->super.port;
    struct ibv_qp_attr attr        = {.qp_state        = IBV_QPS_INIT,
                                      .pkey_index      = port->pkey_index,
                                      .port_num        = port->num,
                                      .qp_access_flags = IBV_ACCESS_REMOTE_WRITE |
                                                         IBV_ACCESS_REMOTE_READ};

    if (!uct_monarch_rc_table_hold(qp->iface, verbs->qp_num)) {
        return ENOMEM;
    }

    ++qp->table_slots;

    if (qp->iface->has_atomics) {
        attr.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
    }

    return ibv_modify_qp(verbs, &attr,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                                 IBV_QP_ACCESS_FLAGS);
}

static int uct_monarch_rc_twin_open(uct_monarch_rc_qp_t *qp)
{
    struct ibv_qp_init_attr attr = {.qp_context = &qp->twin.listener,
                                    .send_cq    = qp->iface->tx.cq,
                                    .recv_cq    = qp->iface->rx.cq,
                                    .srq        = qp->iface->rx.srq,
                                    .qp_type    = IBV_QPT_RC};

    uct_monarch_listener_publish(&qp->twin.listener,
                                 uct_monarch_rc_twin_on_event);
    qp->twin.verbs = ibv_create_qp(qp->iface->pd, &attr);
    if (qp->twin.verbs == NULL) {
        return (errno != 0) ? errno : EIO;
    }

    return uct_monarch_rc_qp_to_init(qp, qp->twin.verbs);
}

/* Returns 0 or an errno. */
static int uct_monarch_rc_qp_open(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_iface_t *iface = qp->iface;
    struct ibv_qp_cap cap         = iface->tx.cap;
    unsigned units;
    int error;

    if (qp->role == UCT_MONARCH_RC_PASSIVE) {
        cap = (struct ibv_qp_cap){.max_send_wr =
                                          UCT_MONARCH_RC_PASSIVE_REQUESTS,
                                  .max_send_sge = 1};
    }

    /*
     * A user who starts hundreds of endpoints in a row would keep the lock for
     * seconds. The async thread does not know an active queue pair yet.
     */
    if (qp->role == UCT_MONARCH_RC_ACTIVE) {
        pthread_mutex_unlock(&iface->super.lock);
    }

    qp->verbs = uct_monarch_rc_qp_make(iface, &cap, &qp->listener);
    error     = errno;
    if (qp->role == UCT_MONARCH_RC_ACTIVE) {
        pthread_mutex_lock(&iface->super.lock);
    }

    if (qp->verbs == NULL) {
        return (error != 0) ? error : EIO;
    }

    units = iface->path->qp_attach(qp, &cap);
    if (units == 0) {
        return EIO;
    }

    qp->size = ucs_min(units, iface->tx.queue_units);
    qp->room = qp->size - iface->tx.max_units - UCT_MONARCH_RC_QP_RESERVE;

    error = uct_monarch_rc_qp_to_init(qp, qp->verbs);
    return ((error != 0) || (iface->tags == NULL)) ?
                   error :
                   uct_monarch_rc_twin_open(qp);
}

uct_monarch_rc_qp_t *uct_monarch_rc_qp_create(uct_monarch_rc_iface_t *iface,
                                              uct_monarch_rc_role_t role,
                                              unsigned path_index)
{
    uct_monarch_rc_qp_t *qp = calloc(1, iface->path->qp_size);
    int error;

    if (qp == NULL) {
        return NULL;
    }

    qp->iface      = iface;
    qp->role       = role;
    qp->path_index = path_index;
    qp->psn        = uct_monarch_random();
    qp->quiet      = iface->tx.quiet_max;
    qp->ops_tail   = &qp->ops;
    uct_monarch_listener_publish(&qp->listener, uct_monarch_rc_qp_on_event);
    ucs_list_head_init(&qp->owing);
    ucs_list_head_init(&qp->reading);
    ucs_list_head_init(&qp->stopping);
    ucs_list_head_init(&qp->handshake.unanswered);
    ucs_list_add_tail(&iface->qps, &qp->list);
    ++iface->num_qps;

    error = iface->is_broken ? EIO : uct_monarch_rc_qp_open(qp);
    if (error != 0) {
        uct_monarch_rc_qp_mail_failure(
                qp, uct_monarch_errno_status(error),
                "the device would not make a queue pair (see max_qp in "
                "'ibv_devinfo -v', and 'ulimit -l')",
                error);
    }

    return qp;
}

static unsigned
uct_monarch_rc_segment_units(const uct_monarch_rc_iface_t *iface)
{
    return ucs_div_round_up(iface->settings.seg_size,
                            UCT_MONARCH_RC_SEGMENT_UNIT);
}

void uct_monarch_rc_qp_offer(const uct_monarch_rc_qp_t *qp,
                             uct_monarch_rc_offer_t *offer)
{
    const uct_monarch_rc_iface_t *iface = qp->iface;

    offer->version_depth =
            (UCT_MONARCH_RC_VERSION << UCT_MONARCH_RC_DEPTH_BITS) |
            iface->settings.max_rd_atomic;
    offer->psn     = qp->psn;
    offer->credits = uct_monarch_rc_credits_initial(iface) |
                     (iface->has_masked ? UCT_MONARCH_RC_OFFER_MASKED : 0);
    offer->segment   = htole16(uct_monarch_rc_segment_units(iface));
    offer->flush_key = htole32(iface->flush_key);
    uct_monarch_rc_pack_qpn(offer->qpn, qp->verbs->qp_num);
    if (qp->twin.verbs != NULL) {
        offer->credits |= UCT_MONARCH_RC_OFFER_TAGS;
        uct_monarch_rc_pack_qpn(offer->twin_qpn, qp->twin.verbs->qp_num);
    }
}

static int uct_monarch_rc_qp_to_rts(uct_monarch_rc_qp_t *qp,
                                    struct ibv_qp *verbs, uint32_t peer_qpn,
                                    const uct_monarch_rc_offer_t *offer,
                                    const struct ibv_ah_attr *path)
{
    const uct_monarch_rc_settings_t *settings = &qp->iface->settings;
    size_t peer_depth =
            offer->version_depth & UCS_MASK(UCT_MONARCH_RC_DEPTH_BITS);
    struct ibv_qp_attr attr = {
            .qp_state           = IBV_QPS_RTR,
            .ah_attr            = *path,
            .path_mtu           = uct_monarch_rc_qp_mtu(qp),
            .dest_qp_num        = peer_qpn,
            .rq_psn             = offer->psn << 16,
            .sq_psn             = qp->psn << 16,
            .max_dest_rd_atomic = settings->max_rd_atomic,
            .max_rd_atomic      = ucs_min(settings->max_rd_atomic, peer_depth),
            .min_rnr_timer = uct_monarch_rc_rnr_timer(settings->rnr_timeout),
            .timeout       = uct_monarch_rc_ack_timeout(settings->timeout),
            .retry_cnt     = settings->retry_count,
            .rnr_retry     = settings->rnr_retry_count};
    int error;

    error = ibv_modify_qp(verbs, &attr,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
                                  IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                  IBV_QP_MAX_DEST_RD_ATOMIC |
                                  IBV_QP_MIN_RNR_TIMER);
    if (error != 0) {
        return error;
    }

    qp->awaited_mail |= (verbs == qp->verbs) ?
                                UCT_MONARCH_RC_MAIL_LAST_WQE :
                                UCT_MONARCH_RC_MAIL_TWIN_LAST_WQE;
    attr.qp_state = IBV_QPS_RTS;
    return ibv_modify_qp(verbs, &attr,
                         IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
                                 IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                 IBV_QP_MAX_QP_RD_ATOMIC);
}

/* With tag matching, each side's queue pair sends to the other's twin. */
static int uct_monarch_rc_qp_start(uct_monarch_rc_qp_t *qp,
                                   const uct_monarch_rc_offer_t *offer,
                                   const struct ibv_ah_attr *path)
{
    uint32_t target = qp->peer_qpn;
    int error       = 0;

    if (qp->twin.verbs != NULL) {
        target = uct_monarch_rc_unpack_qpn(offer->twin_qpn);
        error  = uct_monarch_rc_qp_to_rts(qp, qp->twin.verbs, qp->peer_qpn,
                                          offer, path);
    }

    return error ? error :
                   uct_monarch_rc_qp_to_rts(qp, qp->verbs, target, offer, path);
}

const char *uct_monarch_rc_check_tags(const uct_monarch_rc_iface_t *iface,
                                      const uct_monarch_rc_offer_t *offer)
{
    return (!(offer->credits & UCT_MONARCH_RC_OFFER_TAGS) ==
            (iface->tags == NULL)) ?
                   NULL :
                   UCT_MONARCH_RC_TAGS_DIFFER;
}

ucs_status_t uct_monarch_rc_qp_connect(uct_monarch_rc_qp_t *qp,
                                       const uct_monarch_rc_offer_t *offer)
{
    uct_monarch_rc_iface_t *iface = qp->iface;
    struct ibv_ah_attr path;
    int has_receives, error;
    const char *why;

    qp->peer_qpn        = uct_monarch_rc_unpack_qpn(offer->qpn);
    qp->flush_key       = le32toh(offer->flush_key);
    qp->peer_has_masked = !!(offer->credits & UCT_MONARCH_RC_OFFER_MASKED);

    why = uct_monarch_port_path(&iface->super.port, &qp->peer.port,
                                qp->path_index, &path);
    if ((qp->role != UCT_MONARCH_RC_PASSIVE) &&
        (le16toh(offer->segment) < uct_monarch_rc_segment_units(iface))) {
        why = "the peer's UCX_MONARCH_SEG_SIZE is smaller than ours";
    }

    why = (why != NULL) ? why : uct_monarch_rc_check_tags(iface, offer);
    if (why != NULL) {
        return uct_monarch_rc_qp_mail_failure(qp, UCS_ERR_UNREACHABLE, why, 0);
    }

    has_receives = uct_monarch_rc_credits_init(
            qp, offer->credits & ~(UCT_MONARCH_RC_OFFER_TAGS |
                                   UCT_MONARCH_RC_OFFER_MASKED));
    uct_monarch_rc_table_publish(qp->verbs->qp_num, qp);
    if (qp->twin.verbs != NULL) {
        uct_monarch_rc_table_publish(qp->twin.verbs->qp_num, qp);
    }

    if (!has_receives) {
        return uct_monarch_rc_qp_mail_failure(
                qp, UCS_ERR_NO_MEMORY,
                "no receives are left for another connection (see 'ulimit -l', "
                "UCX_MONARCH_RX_QUEUE_LEN and UCX_MONARCH_RX_MAX_BUFS)",
                0);
    }

    error = uct_monarch_rc_qp_start(qp, offer, &path);
    if (error != 0) {
        return uct_monarch_rc_qp_mail_failure(
                qp, uct_monarch_errno_status(error),
                "the queue pair would not connect; is the peer's address "
                "reachable?",
                error);
    }

    __atomic_store_n(&qp->is_connected, 1, __ATOMIC_RELEASE);
    uct_monarch_rc_qp_mail(qp, UCT_MONARCH_RC_MAIL_CONNECTED);
    return UCS_OK;
}

static void uct_monarch_rc_qp_close(uct_monarch_rc_iface_t *iface,
                                    struct ibv_qp *verbs, int has_slot)
{
    if (has_slot) {
        uct_monarch_rc_table_release(iface, verbs->qp_num);
    }

    /* This waits for its events' callbacks, which take the lock. */
    if (verbs != NULL) {
        uct_monarch_destroyed(iface->super.port.device, "ibv_destroy_qp",
                              ibv_destroy_qp(verbs));
    }
}

void uct_monarch_rc_qp_destroy(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_iface_t *iface = qp->iface;

    uct_monarch_rc_qp_close(iface, qp->twin.verbs, qp->table_slots > 1);
    uct_monarch_rc_qp_close(iface, qp->verbs, qp->table_slots > 0);

    pthread_mutex_lock(&iface->super.lock);
    if (qp->mail != 0) {
        ucs_list_del(&qp->mailbox);
    }

    ucs_list_del(&qp->list);
    --iface->num_qps;
    pthread_mutex_unlock(&iface->super.lock);

    __atomic_sub_fetch(&iface->rx.posted, qp->receives, __ATOMIC_RELAXED);
    iface->tx.cq_room += (uint16_t)(qp->pi - qp->ci);
    ucs_list_del(&qp->owing);
    ucs_list_del(&qp->reading);
    ucs_list_del(&qp->stopping);
    free(qp);
}
