/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/conn/ctrl.h"

uct_monarch_rc_conn_t uct_monarch_rc_conn_closed = {.txq.available = -1};

static int uct_monarch_rc_cq_has_reserve(const uct_monarch_rc_iface_t *iface)
{
    return iface->tx.cq_available + iface->tx.cq_reserve > 0;
}

/* Posts a request that does nothing. Only a probe has to reach the peer. */
static void uct_monarch_rc_post_empty(uct_monarch_rc_conn_t *conn, int is_probe)
{
    const uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    uct_monarch_rc_request_t request = {.opcode = UCT_MONARCH_RC_OPCODE_WRITE};
    int is_auto = (iface->settings.flush_mode == UCT_MONARCH_RC_FLUSH_AUTO);
    const uct_monarch_rc_op_t *data = NULL;

    if (is_auto && iface->path->has_nop && !is_probe) {
        request.opcode = UCT_MONARCH_RC_OPCODE_NOP;
    } else if (iface->settings.flush_mode == UCT_MONARCH_RC_FLUSH_FC) {
        request.opcode = UCT_MONARCH_RC_OPCODE_SEND;
        request.word   = uct_monarch_rc_word(UCT_MONARCH_RC_EMPTY, 0);
        data           = iface->tx.blank;
    } else if (is_auto && (conn->super.role != UCT_MONARCH_CONN_PASSIVE) &&
               (conn->offer.flush_key != 0) &&
               uct_monarch_rc_has_quirk(iface, UCT_MONARCH_QUIRK_EMPTY_WRITE)) {
        request.opcode = UCT_MONARCH_RC_OPCODE_READ;
        request.rkey   = le32toh(conn->offer.flush_key);
        data           = iface->tx.sink;
    }

    iface->sender->post(conn, &request, data);
}

static int
uct_monarch_rc_post_probe(uct_monarch_rc_conn_t *conn, uct_monarch_rc_op_t *op)
{
    uct_monarch_rc_post_empty(conn, 1);
    return 1;
}

const uct_monarch_rc_op_type_t uct_monarch_rc_op_probe = {
        .post = uct_monarch_rc_post_probe};

static void uct_monarch_rc_post_grant(uct_monarch_rc_conn_t *conn)
{
    const uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    uct_monarch_rc_request_t request    = {
               .opcode = UCT_MONARCH_RC_OPCODE_SEND,
               .word = uct_monarch_rc_word(UCT_MONARCH_RC_GRANT, conn->fc.granted),
               .is_grant = 1};

    iface->sender->post(conn, &request, iface->tx.blank);
}

/* An acknowledged write may not be visible yet. A read's reply waits for it. */
void uct_monarch_rc_post_flush_read(uct_monarch_rc_conn_t *conn)
{
    const uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    uct_monarch_rc_request_t request    = {.opcode = UCT_MONARCH_RC_OPCODE_READ,
                                           .rkey = le32toh(conn->offer.flush_key)};

    iface->sender->post(conn, &request, iface->tx.sink);

    /* A loop of compare-swaps may have yet to write. */
    conn->is_dirty = (conn->holds > 0);
}

/* The read follows the writes, and the next operation waits for the read. */
static void uct_monarch_rc_post_fence(uct_monarch_rc_conn_t *conn)
{
    const uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);

    uct_monarch_rc_post_flush_read(conn);
    if (uct_monarch_rc_has_quirk(iface, UCT_MONARCH_QUIRK_FENCE)) {
        conn->is_fencing = 1;
        conn->fence_end  = conn->txq.pi;
    } else {
        conn->txq.fence = iface->path->fence_flag;
    }

    uct_monarch_rc_conn_schedule(conn);
}

static void uct_monarch_rc_post_drain(uct_monarch_rc_conn_t *conn)
{
    if (uct_monarch_rc_conn_needs_read(conn)) {
        uct_monarch_rc_post_flush_read(conn);
    } else {
        uct_monarch_rc_post_empty(conn, 0);
    }

    conn->has_drain_request = 1;
    conn->drain_end         = conn->txq.pi;
}

static int
uct_monarch_rc_ctrl_take(uct_monarch_rc_conn_t *conn, unsigned request)
{
    unsigned was_pending = conn->ctrl_pending & request;

    conn->ctrl_pending &= ~request;
    return was_pending != 0;
}

static void uct_monarch_rc_ctrl_post_next(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_op_t *op = uct_monarch_rc_op_of(conn->deferred.head);

    if (uct_monarch_rc_ctrl_take(conn, UCT_MONARCH_RC_CTRL_GRANT)) {
        uct_monarch_rc_post_grant(conn);
    } else if (uct_monarch_rc_ctrl_take(conn, UCT_MONARCH_RC_CTRL_PROBE)) {
        uct_monarch_rc_post_empty(conn, 1);
    } else if (uct_monarch_rc_ctrl_take(conn, UCT_MONARCH_RC_CTRL_FENCE)) {
        uct_monarch_rc_post_fence(conn);
    } else if (uct_monarch_rc_ctrl_take(conn, UCT_MONARCH_RC_CTRL_DRAIN)) {
        uct_monarch_rc_post_drain(conn);
    } else if ((op != NULL) && uct_monarch_conn_is_ready(&conn->super)) {
        if (op->type->post(conn, op)) {
            uct_monarch_queue_pull(&conn->deferred);
            uct_monarch_rc_op_attach(conn, op, op->kind);
        }
    } else if (uct_monarch_rc_ctrl_take(conn, UCT_MONARCH_RC_CTRL_SIGNAL) &&
               uct_monarch_rc_conn_is_unsignaled(conn)) {
        uct_monarch_rc_post_empty(conn, 0);
    }
}

/* A connection that stops needs only to learn when its requests have ended. */
static int uct_monarch_rc_ctrl_is_due(uct_monarch_rc_conn_t *conn)
{
    if (uct_monarch_conn_is_ready(&conn->super)) {
        return (conn->ctrl_pending != 0) ||
               !uct_monarch_queue_is_empty(&conn->deferred);
    } else if (!uct_monarch_conn_has_stopped(&conn->super)) {
        return 0;
    }

    conn->ctrl_pending &= ((conn->super.state == UCT_MONARCH_CONN_STOPPING) &&
                           (conn->txq.refused == 0)) ?
                                  UCT_MONARCH_RC_CTRL_SIGNAL :
                                  0;
    return conn->ctrl_pending != 0;
}

static int uct_monarch_rc_ctrl_fits(const uct_monarch_rc_conn_t *conn)
{
    return (uct_monarch_rc_txq_used(&conn->txq) < conn->txq.size) &&
           uct_monarch_rc_cq_has_reserve(uct_monarch_rc_conn_iface(conn));
}

/* After an error every request leaves a completion. */
void uct_monarch_rc_ctrl_signal_stopped(uct_monarch_rc_conn_t *conn)
{
    if (!conn->txq.has_error && uct_monarch_rc_conn_is_unsignaled(conn) &&
        uct_monarch_rc_ctrl_fits(conn)) {
        uct_monarch_rc_post_empty(conn, 0);
    }
}

void uct_monarch_rc_ctrl_post(uct_monarch_rc_conn_t *conn, unsigned requests)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);

    for (conn->ctrl_pending |= requests; uct_monarch_rc_ctrl_is_due(conn);
         uct_monarch_rc_ctrl_post_next(conn)) {
        if (!uct_monarch_rc_ctrl_fits(conn)) {
            uct_monarch_list_add_once(&iface->blocked, &conn->blocked);
            return;
        }
    }

    uct_monarch_list_unlink(&conn->blocked);
}

void uct_monarch_rc_ctrl_defer(uct_monarch_rc_conn_t *conn,
                               uct_monarch_rc_op_t *op,
                               uct_monarch_rc_op_kind_t kind,
                               const uct_monarch_rc_op_type_t *type)
{
    ucs_assert(!uct_monarch_conn_has_stopped(&conn->super));
    op->kind = kind;
    op->type = type;
    uct_monarch_rc_op_push(&conn->deferred, op);
    uct_monarch_rc_ctrl_post(conn, 0);
}

void uct_monarch_rc_ctrl_dispatch(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_conn_t *conn, *next;

    ucs_list_for_each_safe(conn, next, &iface->blocked, blocked) {
        if (!uct_monarch_rc_cq_has_reserve(iface)) {
            break;
        }

        uct_monarch_rc_ctrl_post(conn, 0);
    }
}

/* Its next operation finds the gate closed, and puts it back. */
void uct_monarch_rc_conn_deactivate(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_ep_t *ep = uct_monarch_rc_conn_ep(conn);

    if ((uct_monarch_rc_conn_outstanding(conn) > 0) || (conn->holds > 0) ||
        (conn->super.state == UCT_MONARCH_CONN_STOPPING)) {
        return;
    }

    uct_monarch_list_unlink(&conn->active);
    if (uct_monarch_conn_is_established(&conn->super)) {
        ep->tx = &uct_monarch_rc_conn_closed;
        if (conn->is_dirty) {
            ucs_list_add_tail(&uct_monarch_rc_conn_iface(conn)->dirty,
                              &conn->active);
        }
    }
}

void uct_monarch_rc_signal_all(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_conn_t *conn, *next;

    /* Nothing has been freed since the last time, so nothing can be new. */
    if (iface->tx.is_signaled) {
        return;
    }

    /* Only a completion clears it, so one has to be on its way. */
    iface->tx.is_signaled = (iface->tx.cq_available != iface->tx.cq_empty);
    ucs_list_for_each_safe(conn, next, &iface->active, active) {
        if (uct_monarch_rc_conn_is_unsignaled(conn)) {
            uct_monarch_rc_ctrl_post(conn, UCT_MONARCH_RC_CTRL_SIGNAL);
        }

        uct_monarch_rc_conn_deactivate(conn);
    }
}

int uct_monarch_rc_pool_fill(uct_monarch_rc_iface_t *iface,
                             uct_monarch_pool_t *pool)
{
    if (uct_monarch_pool_fill(pool)) {
        return 1;
    }

    uct_monarch_rc_signal_all(iface);
    return 0;
}
