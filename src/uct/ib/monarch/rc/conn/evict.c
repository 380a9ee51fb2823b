/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/conn/evict.h"
#include "base/quota.h"
#include "device/error.h"
#include "rc/conn/complete.h"
#include "rc/conn/connect.h"

#include <limits.h>

/* MAX_QPS=auto: this part of the device's limit, but no fewer than these. */
#define UCT_MONARCH_RC_AUTO_SHARE 8
#define UCT_MONARCH_RC_AUTO_LEAST 256

/*
 * Seconds that a new connection may keep its seat: while it has pending
 * requests; until its first operation; and until its peer answers.
 */
#define UCT_MONARCH_RC_SLICE_PENDING    0.01
#define UCT_MONARCH_RC_SLICE_UNUSED     0.1
#define UCT_MONARCH_RC_SLICE_CONNECTING 1.0

void uct_monarch_rc_set_quota(uct_monarch_rc_iface_t *iface)
{
    size_t max  = iface->settings.max_qps;
    int is_auto = (max == UCS_ULUNITS_AUTO);

    if (is_auto) {
        max = ucs_max(iface->super.port.device->attr.max_qp /
                              UCT_MONARCH_RC_AUTO_SHARE,
                      UCT_MONARCH_RC_AUTO_LEAST);
    }

    iface->super.quota.params = (uct_monarch_quota_params_t){
            .max_qps   = ucs_min(max, INT_MAX),
            .is_strict = !is_auto,
            .can_evict =
                    (iface->super.handshake != NULL) && (iface->tags == NULL),
            .time_left = iface->settings.connect_timeout};
}

/* Returns NULL if it can be evicted, and else what to say at the bound. */
static const char *uct_monarch_rc_why_pinned(const uct_monarch_rc_conn_t *conn)
{
    if (uct_monarch_rc_conn_iface(conn)->tags != NULL) {
        return "UCX_MONARCH_MAX_QPS is reached, and with UCX_MONARCH_TM_ENABLE "
               "no connection can be evicted";
    } else if (conn->super.role == UCT_MONARCH_CONN_PAIRED) {
        return "UCX_MONARCH_MAX_QPS is reached, and connections between two "
               "endpoints cannot be evicted (a device without UD, "
               "UCX_MONARCH_CONNECT=ep, or a socket address)";
    } else if ((conn->super.role == UCT_MONARCH_CONN_PASSIVE) &&
               !uct_monarch_rc_knows_seats(&conn->super.peer)) {
        return "UCX_MONARCH_MAX_QPS is reached, and peers of monarch's first "
               "release cannot be asked to leave";
    }

    return NULL;
}

int uct_monarch_rc_conn_take_seat(uct_monarch_conn_t *base_conn)
{
    uct_monarch_rc_conn_t *conn   = uct_monarch_rc_conn(base_conn);
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    const char *why               = uct_monarch_rc_why_pinned(conn);
    int has_seat;

    uct_monarch_iface_lock(base_conn->iface);
    has_seat = (why != NULL) ? uct_monarch_quota_pin(
                                       base_conn, 1 + (iface->tags != NULL)) :
                               uct_monarch_quota_request(base_conn);
    uct_monarch_iface_unlock(base_conn->iface);
    if (!has_seat) {
        return (why != NULL) &&
               uct_monarch_conn_fail(base_conn, UCS_ERR_EXCEEDS_LIMIT, why, 0);
    } else if (!uct_monarch_rc_conn_open(base_conn)) {
        return 0;
    }

    uct_monarch_iface_lock(base_conn->iface);
    uct_monarch_quota_occupy(base_conn);
    uct_monarch_iface_unlock(base_conn->iface);
    return 1;
}

/*
 * Without a first operation before each eviction, nothing would ever be sent. A
 * handshake gets ever longer, so that a slow one ends too.
 */
static double uct_monarch_rc_conn_slice(const uct_monarch_rc_conn_t *conn)
{
    const uct_monarch_ep_t *ep = conn->super.ep;

    if (conn->super.state == UCT_MONARCH_CONN_CONNECTING) {
        return ep->waited + (uct_monarch_quota_is_shedding(conn->super.iface) ?
                                     UCT_MONARCH_RC_SLICE_UNUSED :
                                     UCT_MONARCH_RC_SLICE_CONNECTING);
    } else if (conn->txq.pi == 0) {
        return UCT_MONARCH_RC_SLICE_UNUSED;
    }

    return uct_monarch_ep_has_pending(ep) ? UCT_MONARCH_RC_SLICE_PENDING : 0;
}

/* The send queue's counter shows use, at no cost to the data path. */
static int uct_monarch_rc_conn_must_go(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_conn_t *base_conn = &conn->super;
    int is_in_use                 = (conn->txq.pi != conn->pi_seen);
    int is_spared;

    if (uct_monarch_conn_age(base_conn) < uct_monarch_rc_conn_slice(conn)) {
        /* So that its next operation passes the slow path, which reminds us. */
        uct_monarch_rc_conn_deactivate(conn);
        return 0;
    }

    conn->pi_seen = conn->txq.pi;
    uct_monarch_iface_lock(base_conn->iface);
    is_spared = uct_monarch_quota_spare(base_conn, is_in_use);
    if (!is_spared && (base_conn->state == UCT_MONARCH_CONN_READY)) {
        uct_monarch_conn_set_state(base_conn, UCT_MONARCH_CONN_DRAINING);
    }

    uct_monarch_iface_unlock(base_conn->iface);
    return !is_spared;
}

/*
 * Returns whether all operations have completed, and all writes are visible.
 * Then whatever a later queue pair sends is behind them, as if fenced.
 */
static int uct_monarch_rc_conn_run_dry(uct_monarch_rc_conn_t *conn)
{
    if ((conn->holds > 0) || !uct_monarch_queue_is_empty(&conn->deferred)) {
        return 0;
    } else if (conn->super.state == UCT_MONARCH_CONN_CONNECTING) {
        return 1;
    }

    if (uct_monarch_rc_conn_needs_read(conn) ||
        uct_monarch_rc_conn_is_unsignaled(conn)) {
        uct_monarch_rc_ctrl_post(conn, UCT_MONARCH_RC_CTRL_DRAIN);
    }

    return (uct_monarch_rc_txq_used(&conn->txq) == 0) &&
           (conn->ctrl_pending == 0) &&
           uct_monarch_queue_is_empty(&conn->ops) &&
           !uct_monarch_rc_has_completed(conn);
}

void uct_monarch_rc_conn_leave(uct_monarch_conn_t *base_conn)
{
    uct_monarch_rc_conn_t *conn = uct_monarch_rc_conn(base_conn);

    /* It may have resumed since it last began to drain. */
    conn->has_drain_request &= (base_conn->state == UCT_MONARCH_CONN_DRAINING);
    if (((base_conn->state == UCT_MONARCH_CONN_DRAINING) ||
         uct_monarch_rc_conn_must_go(conn)) &&
        uct_monarch_rc_conn_run_dry(conn)) {
        uct_monarch_conn_evict(base_conn);
    }
}
