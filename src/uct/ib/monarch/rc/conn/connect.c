/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/conn/connect.h"
#include "base/quota.h"
#include "device/error.h"
#include "rc/conn/credits.h"
#include "rc/conn/options.h"
#include "rc/conn/pair.h"

/* A passive connection sends only grants and probes. */
#define UCT_MONARCH_RC_PASSIVE_REQUESTS 4

uct_monarch_rc_conn_t *
uct_monarch_rc_conn_create(uct_monarch_rc_iface_t *iface,
                           uct_monarch_conn_role_t role,
                           const uct_monarch_peer_t *peer, unsigned path_index)
{
    uct_monarch_rc_conn_t *conn = ucs_calloc(
            1, offsetof(uct_monarch_rc_conn_t, txq) + iface->path->txq_size,
            "monarch_rc_conn");

    if (conn == NULL) {
        return NULL;
    }

    conn->super.peer     = *peer;
    conn->path_index     = path_index;
    conn->psn            = uct_monarch_random();
    conn->txq.unsignaled = iface->tx.max_unsignaled;
    uct_monarch_queue_init(&conn->ops);
    uct_monarch_queue_init(&conn->deferred);
    ucs_list_head_init(&conn->active);
    ucs_list_head_init(&conn->readers);
    ucs_list_head_init(&conn->blocked);
    uct_monarch_conn_init(&conn->super, &iface->super, role);
    if (role != UCT_MONARCH_CONN_PASSIVE) {
        uct_monarch_rc_options_propose(conn);
    }

    return conn;
}

/* Returns 0 or an errno. */
static int uct_monarch_rc_conn_add_qps(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    struct ibv_qp_cap cap         = iface->tx.cap;
    uct_monarch_rc_txq_t *txq     = &conn->txq;
    unsigned units;
    int error;

    if (conn->super.role == UCT_MONARCH_CONN_PASSIVE) {
        cap = (struct ibv_qp_cap){.max_send_wr =
                                          UCT_MONARCH_RC_PASSIVE_REQUESTS,
                                  .max_send_sge = 1};
    }

    error = uct_monarch_rc_qp_open(
            &conn->super, &cap,
            conn->options.is_adaptive ? UCT_MONARCH_QP_OOO : 0, &txq->qp);
    if (error != 0) {
        return error;
    }

    uct_monarch_rc_credits_open(conn);
    conn->super.qpn = txq->qp->verbs->qp_num;
    units           = iface->path->txq_init(txq, &cap);
    txq->size       = ucs_min(units, iface->tx.queue_units);
    txq->available =
            txq->size - iface->tx.max_units - UCT_MONARCH_RC_QP_RESERVE;
    if ((units == 0) || (iface->tags == NULL)) {
        return (units == 0) ? ENOMEM : 0;
    }

    return uct_monarch_rc_qp_open(&conn->super, NULL, 0, &conn->tm_qp);
}

/* Others may hold the device's queue pairs. mlx5's firmware says either. */
static int uct_monarch_rc_conn_waits_for_qp(uct_monarch_conn_t *conn, int error)
{
    int is_waiting;

    uct_monarch_iface_lock(conn->iface);
    is_waiting = ((error == ENOMEM) || (error == EAGAIN)) &&
                 (uct_monarch_rc_conn(conn)->txq.qp == NULL) &&
                 uct_monarch_quota_refused(conn);
    uct_monarch_iface_unlock(conn->iface);
    return is_waiting;
}

int uct_monarch_rc_conn_open(uct_monarch_conn_t *conn)
{
    int error = uct_monarch_iface_is_broken(conn->iface) ?
                        EIO :
                        uct_monarch_rc_conn_add_qps(uct_monarch_rc_conn(conn));

    if ((error != 0) && uct_monarch_rc_conn_waits_for_qp(conn, error)) {
        return 0;
    }

    return (error == 0) ||
           uct_monarch_conn_fail(
                   conn, uct_monarch_errno_status(error),
                   "the device would not make a queue pair (see max_qp in "
                   "'ibv_devinfo -v', and 'ulimit -l')",
                   error);
}

static unsigned
uct_monarch_rc_segment_units(const uct_monarch_rc_iface_t *iface)
{
    return ucs_div_round_up(iface->settings.seg_size,
                            UCT_MONARCH_RC_SEGMENT_UNIT);
}

void uct_monarch_rc_conn_offer(const uct_monarch_rc_conn_t *conn,
                               uct_monarch_rc_offer_t *offer)
{
    const uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);

    offer->version_depth =
            (UCT_MONARCH_RC_VERSION << UCT_MONARCH_RC_DEPTH_BITS) |
            uct_monarch_rc_pack_depth(iface->settings.max_rd_atomic);
    offer->psn     = conn->psn;
    offer->credits = conn->fc.first |
                     (iface->has_masked ? UCT_MONARCH_RC_OFFER_MASKED : 0);
    offer->segment   = htole16(uct_monarch_rc_segment_units(iface));
    offer->flush_key = htole32(iface->flush_key);
    uct_monarch_rc_pack_qpn(offer->qpn, conn->super.qpn);
    if (conn->tm_qp != NULL) {
        offer->credits |= UCT_MONARCH_RC_OFFER_TAGS;
        uct_monarch_rc_pack_qpn(offer->tm_qpn, conn->tm_qp->verbs->qp_num);
    }
}

/* Returns NULL, or why the two ends cannot work together. */
static const char *uct_monarch_rc_conn_check(const uct_monarch_rc_conn_t *conn)
{
    const uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);

    return uct_monarch_rc_tags_agree(iface, &conn->offer) ?
                   NULL :
                   UCT_MONARCH_RC_TAGS_DIFFER;
}

/* With tag matching, each side sends to the other's tm_qp. Returns an errno. */
static int uct_monarch_rc_conn_connect_qps(uct_monarch_rc_conn_t *conn,
                                           uct_monarch_rc_qp_params_t *params)
{
    int error = 0;

    if (conn->tm_qp != NULL) {
        error            = uct_monarch_rc_qp_connect(conn->tm_qp, params);
        params->peer_qpn = uct_monarch_rc_unpack_qpn(conn->offer.tm_qpn);
    }

    if (error == 0) {
        error = uct_monarch_rc_qp_connect(conn->txq.qp, params);
    }

    if (error == 0) {
        uct_monarch_port_tie(&conn->super.iface->port, conn->txq.qp->verbs,
                             conn->path_index);
        uct_monarch_rc_options_on_rts(conn);
    }

    return error;
}

const char *uct_monarch_rc_conn_params(const uct_monarch_rc_conn_t *conn,
                                       uct_monarch_rc_qp_params_t *params)
{
    uct_monarch_rc_iface_t *iface       = uct_monarch_rc_conn_iface(conn);
    const uct_monarch_rc_offer_t *offer = &conn->offer;

    *params = (uct_monarch_rc_qp_params_t){
            .mtu      = uct_monarch_rc_conn_mtu(conn),
            .peer_qpn = uct_monarch_rc_unpack_qpn(offer->qpn),
            .rq_psn   = offer->psn << 16,
            .sq_psn   = conn->psn << 16,
            .peer_depth =
                    uct_monarch_rc_unpack_depth(offer, &conn->super.peer.port),
            .timeout = iface->settings.timeout,
            .ece     = uct_monarch_rc_options_ece(conn)};
    return uct_monarch_port_path(&iface->super.port, &conn->super.peer.port,
                                 conn->path_index, &params->path);
}

int uct_monarch_rc_conn_connect(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_iface_t *iface       = uct_monarch_rc_conn_iface(conn);
    const uct_monarch_rc_offer_t *offer = &conn->offer;
    const char *why                     = uct_monarch_rc_conn_check(conn);
    uct_monarch_rc_qp_params_t params;
    int has_receives, error;

    conn->super.peer_qpn = uct_monarch_rc_unpack_qpn(offer->qpn);
    why = (why != NULL) ? why : uct_monarch_rc_conn_params(conn, &params);
    if (why != NULL) {
        return uct_monarch_conn_fail(&conn->super, UCS_ERR_UNREACHABLE, why, 0);
    }

    has_receives = uct_monarch_rc_credits_init(
            conn, offer->credits & ~(UCT_MONARCH_RC_OFFER_TAGS |
                                     UCT_MONARCH_RC_OFFER_MASKED));
    conn->gid_index = params.path.grh.sgid_index;
    uct_monarch_rc_txq_set_psn(&conn->txq, params.sq_psn, params.mtu);
    uct_monarch_rc_table_publish(iface, conn->super.qpn, conn);
    if (conn->tm_qp != NULL) {
        uct_monarch_rc_table_publish(iface, conn->tm_qp->verbs->qp_num, conn);
    }

    if (!has_receives) {
        return uct_monarch_conn_fail(
                &conn->super, UCS_ERR_NO_MEMORY,
                "no receives are left for another connection (see 'ulimit -l', "
                "UCX_MONARCH_RX_QUEUE_LEN and UCX_MONARCH_RX_MAX_BUFS)",
                0);
    }

    error = uct_monarch_rc_conn_connect_qps(conn, &params);
    if ((error == 0) && (conn->super.role == UCT_MONARCH_CONN_PAIRED)) {
        uct_monarch_rc_pair_init(conn);
    }

    return (error == 0) ||
           uct_monarch_conn_fail(
                   &conn->super, uct_monarch_errno_status(error),
                   "the queue pair would not connect; is the peer's address reachable?",
                   error);
}
