/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/conn/gate.h"
#include "base/ep.h"
#include "base/quota.h"
#include "rc/queue/batch.h"
#include "rc/conn/pair.h"

/* Whether operations have to wait for the connection, or for an earlier one. */
static int uct_monarch_rc_conn_is_held(uct_monarch_rc_conn_t *conn)
{
    conn->is_fencing &= (uint16_t)(conn->fence_end - conn->txq.ci - 1) <
                        uct_monarch_rc_txq_used(&conn->txq);
    return !uct_monarch_conn_is_open(&conn->super) || conn->is_fencing ||
           (conn->holds > 0) ||
           (conn->ctrl_pending & UCT_MONARCH_RC_CTRL_FENCE);
}

void uct_monarch_rc_update_gate(uct_monarch_conn_t *base_conn)
{
    uct_monarch_rc_conn_t *conn = uct_monarch_rc_conn(base_conn);
    uct_monarch_rc_ep_t *ep     = uct_monarch_rc_conn_ep(conn);

    if ((conn->list_units > 0) &&
        uct_monarch_rc_conn_fits(conn, conn->list_units)) {
        conn->list_units = 0;
    }

    conn->has_waiters = uct_monarch_ep_has_pending(&ep->super) ||
                        (base_conn->state > UCT_MONARCH_CONN_READY);
    if (uct_monarch_rc_conn_is_held(conn) || (conn->list_units > 0) ||
        conn->is_stranger || uct_monarch_pending_blocks(&ep->super)) {
        ep->tx = &uct_monarch_rc_conn_closed;
    } else if (ep->tx != conn) {
        ep->tx = conn;
        ucs_list_del(&conn->active);
        ucs_list_add_head(&uct_monarch_rc_conn_iface(conn)->active,
                          &conn->active);

        /* A put leaves no note for a fence, so each fence closes the gate. */
        if (conn->is_unordered) {
            uct_monarch_rc_conn_iface(conn)->has_relaxed |= conn->is_relaxed;
            uct_monarch_rc_note_read(uct_monarch_rc_conn_iface(conn), conn);
        }
    }
}

void uct_monarch_rc_conn_hold(uct_monarch_rc_conn_t *conn)
{
    ++conn->holds;
    ++uct_monarch_rc_conn_iface(conn)->num_holds;
    uct_monarch_rc_update_gate(&conn->super);
}

void uct_monarch_rc_conn_unhold(uct_monarch_rc_conn_t *conn)
{
    --conn->holds;
    --uct_monarch_rc_conn_iface(conn)->num_holds;
    uct_monarch_rc_conn_schedule(conn);
}

/* What a burst holds may be just what is to make room, or to bring credits. */
static ucs_status_t uct_monarch_rc_no_resource(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_end_burst(iface);
    return UCS_ERR_NO_RESOURCE;
}

ucs_status_t
uct_monarch_rc_ep_admit(uct_monarch_rc_ep_t *ep, uct_monarch_pool_t *pool)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);
    ucs_status_t status;

    if (ep->tx == &uct_monarch_rc_conn_closed) {
        status = uct_monarch_ep_use(&ep->super);
        if (status != UCS_OK) {
            return status;
        } else if (uct_monarch_rc_ep_conn(ep)->is_stranger) {
            uct_monarch_rc_pair_introduce(uct_monarch_rc_ep_conn(ep));
        }

        uct_monarch_rc_update_gate(ep->super.conn);
    }

    return (((ep->tx->txq.available | iface->tx.cq_available) >= 0) &&
            ((pool == NULL) || uct_monarch_rc_pool_fill(iface, pool))) ?
                   UCS_OK :
                   uct_monarch_rc_no_resource(iface);
}

int64_t uct_monarch_rc_ep_admit_message(uct_monarch_rc_ep_t *ep,
                                        uct_monarch_pool_t *pool)
{
    ucs_status_t status         = uct_monarch_rc_ep_admit(ep, pool);
    uct_monarch_rc_conn_t *conn = ep->tx;
    int64_t word;

    if ((status != UCS_OK) || (conn->fc.available >= 0)) {
        return status;
    } else if (conn->fc.is_starved) {
        return uct_monarch_rc_no_resource(uct_monarch_rc_ep_iface(ep));
    }

    word = uct_monarch_rc_fc_take(&conn->fc,
                                  &uct_monarch_rc_ep_iface(ep)->settings);
    if (conn->fc.is_starved && conn->super.is_watched) {
        uct_monarch_conn_set_timer(&conn->super,
                                   UCT_MONARCH_CONN_STARVED_INTERVAL);
    }

    return (word < 0) ?
                   uct_monarch_rc_no_resource(uct_monarch_rc_ep_iface(ep)) :
                   word;
}

uct_monarch_verdict_t
uct_monarch_rc_ep_verdict(uct_monarch_ep_t *ep, int was_refused)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_iface(ep->super.iface);
    uct_monarch_rc_conn_t *conn   = uct_monarch_rc_conn(ep->conn);

    uct_monarch_rc_update_gate(ep->conn);
    if (!uct_monarch_ep_has_pending(ep)) {
        uct_monarch_quota_remind(ep->conn);
    }

    if (uct_monarch_rc_conn_is_held(conn) ||
        (conn->txq.available < conn->list_units)) {
        return UCT_MONARCH_EP_IS_BLOCKED;
    }

    if ((iface->tx.cq_available < conn->list_units) ||
        (was_refused &&
         (!uct_monarch_rc_pool_fill(iface, &iface->tx.ops) ||
          !uct_monarch_rc_pool_fill(iface, &iface->tx.buffers)))) {
        return UCT_MONARCH_IFACE_IS_BLOCKED;
    }

    return (was_refused && (uct_monarch_rc_fc_credits(&conn->fc) == 0)) ?
                   UCT_MONARCH_EP_IS_BLOCKED :
                   UCT_MONARCH_MAY_SEND;
}
