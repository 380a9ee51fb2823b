/* SPDX-License-Identifier: BSD-3-Clause */

/* Flush, fence and check: operations about other operations. */

#include "rc/conn/complete.h"
#include "rc/conn/pair.h"
#include "rc/queue/batch.h"
#include "rc/uct/ep.h"

static ucs_status_t
uct_monarch_rc_flush_await(uct_monarch_rc_conn_t *conn, uct_completion_t *comp)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    int has_stopped               = uct_monarch_conn_has_stopped(&conn->super);
    int is_idle = (uct_monarch_rc_conn_outstanding(conn) == 0) &&
                  uct_monarch_queue_is_empty(&conn->ops);
    uct_monarch_rc_op_t *op;

    if (is_idle && !uct_monarch_rc_has_completed(conn)) {
        return UCS_OK;
    }

    if (uct_monarch_rc_conn_is_unsignaled(conn)) {
        uct_monarch_rc_ctrl_post(conn, UCT_MONARCH_RC_CTRL_SIGNAL);
    }

    if (comp == NULL) {
        return UCS_INPROGRESS;
    }

    /* Pending requests of a stopped connection never run. */
    if (!uct_monarch_rc_pool_fill(iface, &iface->tx.ops)) {
        return has_stopped ? UCS_ERR_NO_MEMORY : UCS_ERR_NO_RESOURCE;
    }

    op       = uct_monarch_rc_op_take(&iface->tx.ops);
    op->comp = comp;
    uct_monarch_rc_op_attach(conn, op, UCT_MONARCH_RC_OP_FLUSH);
    if (is_idle) {
        uct_monarch_rc_end_ops(iface, conn, conn->txq.pi,
                               has_stopped ? UCS_ERR_CANCELED : UCS_OK);
    }

    return UCS_INPROGRESS;
}

/* With relaxed keys, a later write could overtake even a completed one. */
static ucs_status_t
uct_monarch_rc_flush_remote(uct_monarch_rc_ep_t *ep, unsigned flags)
{
    uct_monarch_rc_conn_t *conn = uct_monarch_rc_ep_conn(ep);
    ucs_status_t status;

    if (!((flags & UCT_FLUSH_FLAG_REMOTE) || conn->is_relaxed) ||
        !uct_monarch_rc_conn_needs_read(conn)) {
        return UCS_OK;
    }

    status = uct_monarch_rc_ep_admit(ep, NULL);
    if (status == UCS_OK) {
        uct_monarch_rc_post_flush_read(conn);
    }

    return status;
}

ucs_status_t
uct_monarch_rc_ep_flush(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    uct_monarch_rc_ep_t *ep     = uct_monarch_rc_ep(tl_ep);
    uct_monarch_rc_conn_t *conn = uct_monarch_rc_ep_conn(ep);
    ucs_status_t status;

    uct_monarch_rc_batch_end(uct_monarch_rc_ep_iface(ep));
    status = uct_monarch_ep_begin_flush(&ep->super, flags);
    if (status != UCS_INPROGRESS) {
        return status;
    }

    if (!ep->super.is_canceled) {
        if (conn->holds > 0) {
            return UCS_ERR_NO_RESOURCE;
        }

        status = uct_monarch_rc_flush_remote(ep, flags);
        if (status != UCS_OK) {
            return status;
        }
    }

    return uct_monarch_rc_flush_await(conn, comp);
}

/* Returns whether the connection keeps an iface's flush waiting. */
static int
uct_monarch_rc_flush_conn(uct_monarch_rc_conn_t *conn, unsigned flags)
{
    uct_monarch_ep_t *ep = conn->super.ep;

    if ((ep != NULL) &&
        (uct_monarch_conn_is_established(&conn->super) ?
                 (uct_monarch_rc_ep_flush(&ep->super, flags, NULL) != UCS_OK) :
                 (conn->super.state == UCT_MONARCH_CONN_STOPPING))) {
        return 1;
    }

    uct_monarch_rc_conn_deactivate(conn);
    return 0;
}

ucs_status_t uct_monarch_rc_iface_flush(uct_iface_h tl_iface, unsigned flags,
                                        uct_completion_t *comp)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_iface(tl_iface);
    int is_busy = !uct_monarch_queue_is_empty(&iface->tx.completed) ||
                  (iface->super.scheduler.num_waiting > 0);
    uct_monarch_rc_conn_t *conn, *next;

    if ((comp != NULL) || (flags & UCT_FLUSH_FLAG_CANCEL)) {
        return UCS_ERR_UNSUPPORTED;
    }

    if ((flags & UCT_FLUSH_FLAG_REMOTE) || iface->has_relaxed) {
        flags |= UCT_FLUSH_FLAG_REMOTE;
        ucs_list_splice_tail(&iface->active, &iface->dirty);
        ucs_list_head_init(&iface->dirty);
    } else if (iface->tx.cq_available == iface->tx.cq_empty) {
        return is_busy ? UCS_INPROGRESS : UCS_OK;
    }

    ucs_list_for_each_safe(conn, next, &iface->active, active) {
        is_busy |= uct_monarch_rc_flush_conn(conn, flags);
    }

    return is_busy ? UCS_INPROGRESS : UCS_OK;
}

/*
 * A queue pair keeps its requests in order, but for those after a read, and for
 * writes if it is unordered. With no key to read, those can only be waited for.
 */
static void uct_monarch_rc_conn_fence(uct_monarch_rc_conn_t *conn)
{
    const uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);

    conn->is_reader = 0;
    uct_monarch_list_unlink(&conn->readers);
    if (conn->is_unordered && (conn->super.ep != NULL)) {
        uct_monarch_rc_conn_ep(conn)->tx = &uct_monarch_rc_conn_closed;
        if (uct_monarch_rc_conn_needs_read(conn)) {
            uct_monarch_rc_ctrl_post(conn, UCT_MONARCH_RC_CTRL_FENCE);
            return;
        }
    }

    if ((uct_monarch_rc_txq_used(&conn->txq) == 0) ||
        !uct_monarch_conn_is_established(&conn->super) ||
        (iface->settings.fence == UCT_MONARCH_RC_FENCE_NONE)) {
        return;
    }

    if (!uct_monarch_rc_has_quirk(iface, UCT_MONARCH_QUIRK_FENCE) &&
        !(conn->is_unordered && conn->is_dirty)) {
        conn->txq.fence = iface->path->fence_flag;
        return;
    }

    conn->is_fencing = 1;
    conn->fence_end  = conn->txq.pi;
    uct_monarch_rc_ctrl_post(conn, UCT_MONARCH_RC_CTRL_SIGNAL);
    uct_monarch_rc_update_gate(&conn->super);
}

ucs_status_t uct_monarch_rc_ep_fence(uct_ep_h tl_ep, unsigned flags)
{
    uct_monarch_rc_conn_t *conn =
            uct_monarch_rc_ep_conn(uct_monarch_rc_ep(tl_ep));

    /* What follows a fence tends to be a flag that somebody waits for. */
    uct_monarch_rc_end_burst(uct_monarch_rc_iface(tl_ep->iface));
    uct_monarch_pending_fence(&uct_monarch_rc_ep(tl_ep)->super);
    if ((conn != NULL) && conn->is_reader) {
        uct_monarch_rc_conn_fence(conn);
    }

    return UCS_OK;
}

ucs_status_t uct_monarch_rc_iface_fence(uct_iface_h tl_iface, unsigned flags)
{
    uct_monarch_rc_conn_t *conn, *next;

    uct_monarch_rc_end_burst(uct_monarch_rc_iface(tl_iface));
    uct_monarch_pending_fence_all(tl_iface);
    ucs_list_for_each_safe(conn, next, &uct_monarch_rc_iface(tl_iface)->readers,
                           readers) {
        uct_monarch_rc_conn_fence(conn);
    }

    return UCS_OK;
}

ucs_status_t
uct_monarch_rc_ep_check(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    uct_monarch_rc_ep_t *ep       = uct_monarch_rc_ep(tl_ep);
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);
    ucs_status_t status = uct_monarch_ep_begin_check(&ep->super, flags, comp);
    uct_monarch_rc_op_t *op;

    if (status != UCS_INPROGRESS) {
        return status;
    } else if (uct_monarch_rc_ep_conn(ep)->is_stranger) {
        uct_monarch_rc_pair_introduce(uct_monarch_rc_ep_conn(ep));
    }

    if (comp == NULL) {
        uct_monarch_rc_ctrl_post(uct_monarch_rc_ep_conn(ep),
                                 UCT_MONARCH_RC_CTRL_PROBE);
        return UCS_OK;
    } else if (!uct_monarch_rc_pool_fill(iface, &iface->tx.ops)) {
        return UCS_ERR_NO_MEMORY;
    }

    op       = uct_monarch_rc_op_take(&iface->tx.ops);
    op->comp = comp;
    uct_monarch_rc_ctrl_defer(uct_monarch_rc_ep_conn(ep), op,
                              UCT_MONARCH_RC_OP_FLUSH,
                              &uct_monarch_rc_op_probe);
    return UCS_INPROGRESS;
}
