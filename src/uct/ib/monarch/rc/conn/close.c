/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/conn/close.h"
#include "rc/conn/complete.h"
#include "rc/conn/journal.h"
#include "rc/queue/batch.h"

#include <poll.h>

/* Seconds that destroying an endpoint waits for a sick device. */
#define UCT_MONARCH_RC_CANCEL_TIMEOUT 0.1

static int uct_monarch_rc_conn_is_overdue(const uct_monarch_conn_t *conn)
{
    return uct_monarch_iface_is_broken(conn->iface) ||
           (uct_monarch_conn_age(conn) >= UCT_MONARCH_RC_DRAIN_TIMEOUT);
}

int uct_monarch_rc_conn_drain(uct_monarch_conn_t *base_conn)
{
    uct_monarch_rc_conn_t *conn = uct_monarch_rc_conn(base_conn);
    uct_monarch_rc_op_t *op;

    /* A passive one has nothing in the batch, which the user's thread owns. */
    if (base_conn->role != UCT_MONARCH_CONN_PASSIVE) {
        uct_monarch_rc_batch_release(uct_monarch_rc_conn_iface(conn),
                                     &conn->txq);
    }

    /* The peer must not close its end while this one is still sending. */
    uct_monarch_rc_qp_stop(conn->txq.qp);
    uct_monarch_rc_qp_stop(conn->tm_qp);
    uct_monarch_conn_disconnect(base_conn);
    uct_monarch_rc_journal_cancel(conn);

    while ((op = uct_monarch_rc_op_of(
                    uct_monarch_queue_pull(&conn->deferred))) != NULL) {
        uct_monarch_rc_op_attach(conn, op, op->kind);
        op->status                     = UCS_ERR_CANCELED;
        base_conn->failure.is_harmless = 0;
    }

    conn->has_waiters = 1;
    uct_monarch_rc_ctrl_post(conn, uct_monarch_rc_conn_is_unsignaled(conn) ?
                                           UCT_MONARCH_RC_CTRL_SIGNAL :
                                           0);
    return (uct_monarch_rc_conn_outstanding(conn) == 0) ||
           uct_monarch_rc_conn_is_overdue(base_conn);
}

void uct_monarch_rc_conn_complete(uct_monarch_conn_t *base_conn)
{
    uct_monarch_rc_conn_t *conn   = uct_monarch_rc_conn(base_conn);
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);

    if (base_conn->role == UCT_MONARCH_CONN_PASSIVE) {
        uct_monarch_rc_end_ops(iface, conn, conn->txq.pi, UCS_ERR_CANCELED);
        return;
    }

    iface->tx.is_signaled = 0;
    uct_monarch_rc_purge_outstanding(conn);
    uct_monarch_rc_invoke_all(iface);
}

static int uct_monarch_rc_conn_has_callbacks(const uct_monarch_rc_conn_t *conn)
{
    ucs_queue_elem_t *elem = conn->ops.head;

    while ((elem != NULL) &&
           (uct_monarch_rc_op_of(elem)->kind == UCT_MONARCH_RC_OP_BUFFER)) {
        elem = elem->next;
    }

    return elem != NULL;
}

void uct_monarch_rc_conn_cancel_ops(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    double deadline = uct_monarch_now() + UCT_MONARCH_RC_CANCEL_TIMEOUT;

    /* The error state flushes requests at once, unless the device is sick. */
    while (uct_monarch_rc_conn_has_callbacks(conn) &&
           (uct_monarch_rc_conn_outstanding(conn) > 0) &&
           (uct_monarch_now() < deadline)) {
        if (iface->path->poll_tx(iface) == 0) {
            poll(NULL, 0, 1);
        }
    }

    /* A callback may flush, and so add another. */
    do {
        if (uct_monarch_rc_conn_has_callbacks(conn) || (conn->tm_qp != NULL)) {
            uct_monarch_rc_purge_outstanding(conn);
        }

        uct_monarch_rc_invoke_conn(conn);
    } while (uct_monarch_rc_conn_has_callbacks(conn));
}

static void uct_monarch_rc_conn_close_qps(uct_monarch_rc_conn_t *conn)
{

    uct_monarch_rc_qp_close(conn->tm_qp);
    uct_monarch_rc_qp_close(conn->txq.qp);
    conn->tm_qp  = NULL;
    conn->txq.qp = NULL;
}

int uct_monarch_rc_conn_release(uct_monarch_conn_t *base_conn)
{
    uct_monarch_rc_conn_t *conn   = uct_monarch_rc_conn(base_conn);
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    int is_detached;

    /* The number is the endpoint's address, and must not become another's. */
    if ((base_conn->role == UCT_MONARCH_CONN_PAIRED) &&
        (base_conn->ep != NULL)) {
        return 1;
    }

    is_detached = uct_monarch_rc_qp_detach(conn->txq.qp);
    is_detached &= uct_monarch_rc_qp_detach(conn->tm_qp);
    if (!is_detached && !uct_monarch_rc_conn_is_overdue(base_conn)) {
        return 0;
    }

    uct_monarch_rc_conn_close_qps(conn);
    uct_monarch_list_unlink(&conn->blocked);
    if (uct_monarch_rc_txq_used(&conn->txq) > 0) {
        iface->tx.cq_available += uct_monarch_rc_txq_used(&conn->txq);
        conn->txq.ci = conn->txq.pi;
        uct_monarch_rc_ctrl_dispatch(iface);
    }

    return 1;
}

void uct_monarch_rc_conn_destroy(uct_monarch_conn_t *base_conn)
{
    uct_monarch_rc_conn_t *conn = uct_monarch_rc_conn(base_conn);

    uct_monarch_rc_conn_close_qps(conn);
    ucs_list_del(&conn->active);
    ucs_list_del(&conn->readers);
    ucs_list_del(&conn->blocked);
    uct_monarch_conn_cleanup(base_conn);
    ucs_free(conn);
}

int uct_monarch_rc_conn_can_borrow(const uct_monarch_conn_t *base_conn)
{
    const uct_monarch_rc_conn_t *conn =
            (const uct_monarch_rc_conn_t *)base_conn;

    /* Only progress takes back the receives of a queue pair's own queue. */
    if (uct_monarch_conn_must_resume(base_conn) &&
        (base_conn->failure.status == UCS_OK) && (conn->txq.qp->receives > 0)) {
        return 0;
    }

    return (uct_monarch_rc_txq_used(&conn->txq) == 0) &&
           ucs_list_is_empty(&conn->blocked);
}
