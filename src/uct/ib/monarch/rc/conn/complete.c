/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/conn/complete.h"
#include "device/error.h"

static const char *const uct_monarch_rc_opcode_names[] = {
        [UCT_MONARCH_RC_OPCODE_NOP]   = "flush",
        [UCT_MONARCH_RC_OPCODE_SEND]  = "send",
        [UCT_MONARCH_RC_OPCODE_WRITE] = "write",
        [UCT_MONARCH_RC_OPCODE_READ]  = "read",
        [UCT_MONARCH_RC_OPCODE_ADD]   = "fetch-add",
        [UCT_MONARCH_RC_OPCODE_CSWAP] = "compare-swap"};

void uct_monarch_rc_handle_failure(uct_monarch_rc_conn_t *conn,
                                   const char *operation,
                                   enum ibv_wc_status status,
                                   unsigned vendor_code)
{
    int is_vague                  = (status == IBV_WC_WR_FLUSH_ERR);
    uct_monarch_failure_t failure = {
            .status =
                    is_vague ? UCS_ERR_IO_ERROR : uct_monarch_wc_status(status),
            .is_vague  = is_vague,
            .code      = vendor_code,
            .cause     = uct_monarch_wc_cause(status),
            .operation = operation,
            .result    = ibv_wc_status_str(status)};

    if (is_vague || (status == IBV_WC_RETRY_EXC_ERR)) {
        uct_monarch_conn_interrupt(&conn->super, &failure);
    } else {
        uct_monarch_conn_stop(&conn->super, &failure);
    }
}

/* Whether only an eviction's own request has met silence, so nothing is lost.
 */
static int
uct_monarch_rc_drain_is_unanswered(const uct_monarch_rc_conn_t *conn,
                                   const uct_monarch_rc_error_t *error)
{
    const uct_monarch_rc_op_t *last = uct_monarch_rc_op_of(conn->ops.head);

    while ((last != NULL) && (last->end != error->end)) {
        last = uct_monarch_rc_op_of(last->super.link.next);
    }

    return conn->has_drain_request && (error->end == conn->drain_end) &&
           (error->status == IBV_WC_RETRY_EXC_ERR) && (last == NULL) &&
           (conn->txq.pi == error->end) && !conn->super.is_watched &&
           uct_monarch_queue_is_empty(&conn->deferred);
}

void uct_monarch_rc_send_failed(uct_monarch_rc_conn_t *conn,
                                const uct_monarch_rc_error_t *error)
{
    uct_monarch_failure_t *failure = &conn->super.failure;
    uct_monarch_rc_iface_t *iface  = uct_monarch_rc_conn_iface(conn);
    int is_first                   = !conn->txq.has_error;

    if (is_first && uct_monarch_rc_drain_is_unanswered(conn, error)) {
        uct_monarch_conn_stop(
                &conn->super,
                &(uct_monarch_failure_t){
                        .status      = UCS_ERR_CANCELED,
                        .is_eviction = 1,
                        .operation   = "flush",
                        .cause       = "it was evicted, with no answer"});
    }

    uct_monarch_rc_handle_failure(conn,
                                  uct_monarch_rc_opcode_names[error->opcode],
                                  error->status, error->vendor_code);

    conn->txq.has_error = 1;
    conn->txq.flushed   = error->end;
    conn->has_waiters   = 1;

    /* Unsignaled requests before the first error have succeeded. */
    if (uct_monarch_conn_is_interrupted(&conn->super)) {
        uct_monarch_rc_retire(iface, conn,
                              is_first ? error->start : conn->txq.ci, UCS_OK);
        return;
    }

    uct_monarch_rc_end_ops(iface, conn, error->end - 1,
                           is_first ? UCS_OK : UCS_ERR_CANCELED);

    /* A peer that closes in good order leaves its last grants unanswered. */
    if (conn->super.state == UCT_MONARCH_CONN_STOPPING) {
        failure->is_harmless =
                error->is_grant && uct_monarch_queue_is_empty(&conn->ops) &&
                (is_first ? (failure->status == UCS_ERR_ENDPOINT_TIMEOUT) :
                            (failure->is_harmless &&
                             ((uint16_t)(error->end - conn->txq.ci) == 1)));
    }

    uct_monarch_rc_retire(iface, conn, error->end,
                          uct_monarch_wc_status(error->status));
}

void uct_monarch_rc_conn_retired(uct_monarch_rc_conn_t *conn)
{
    if (uct_monarch_conn_is_open(&conn->super)) {
        uct_monarch_rc_conn_schedule(conn);
    } else if (uct_monarch_conn_is_interrupted(&conn->super) ?
                       uct_monarch_rc_txq_is_flushed(&conn->txq) :
                       (uct_monarch_rc_conn_outstanding(conn) == 0)) {
        uct_monarch_conn_notify(&conn->super, UCT_MONARCH_CONN_EVENT_QUEUE);
    }
}

void uct_monarch_rc_purge_outstanding(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);

    uct_monarch_rc_end_ops(iface, conn, conn->txq.pi, UCS_ERR_CANCELED);
    if (iface->path->purge != NULL) {
        iface->path->purge(conn);
    }
}

void uct_monarch_rc_after_poll(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_ctrl_dispatch(iface);

    /* Idle endpoints may be holding the room that busy ones lack. */
    if ((iface->tx.cq_available < iface->tx.cq_low) &&
        (++iface->tx.low_polls >= (unsigned)iface->tx.cq_empty)) {
        iface->tx.low_polls = 0;
        uct_monarch_rc_signal_all(iface);
    }
}

void uct_monarch_rc_invoke_slow(uct_monarch_rc_op_t *op)
{
    uct_completion_t *comp      = op->comp;
    uct_monarch_rc_conn_t *conn = op->conn;
    ucs_status_t status;

    if (op->kind == UCT_MONARCH_RC_OP_CUSTOM) {
        if (!op->type->complete(op)) {
            return;
        }
    } else if (op->status != UCS_OK) {
        if (op->kind == UCT_MONARCH_RC_OP_FLUSH) {
            op->status = conn->super.failure.status;
        }
    } else if (op->kind == UCT_MONARCH_RC_OP_FETCH) {
        memcpy(op->arg, uct_monarch_rc_op_data(op), sizeof(uint64_t));
    } else if (op->kind == UCT_MONARCH_RC_OP_UNPACK) {
        op->unpack(op->arg, uct_monarch_rc_op_data(op), op->length);
    } else if (conn->txq.pi == conn->txq.ci) {
        /* A lone request with a flush tends to recur: signal the next at once.
         */
        conn->txq.unsignaled = 0;
    }

    status = op->status;
    uct_monarch_pool_put(&op->super);
    if (comp != NULL) {
        uct_monarch_invoke_completion(comp, status);
    }
}

/* Returns NULL if there is none. */
static ucs_queue_iter_t
uct_monarch_rc_find_completed(const uct_monarch_rc_conn_t *conn)
{
    ucs_queue_iter_t iter = &uct_monarch_rc_conn_iface(conn)->tx.completed.head;

    while ((*iter != NULL) && (uct_monarch_rc_op_of(*iter)->conn != conn)) {
        iter = &(*iter)->next;
    }

    return (*iter != NULL) ? iter : NULL;
}

int uct_monarch_rc_has_completed(const uct_monarch_rc_conn_t *conn)
{
    return uct_monarch_rc_find_completed(conn) != NULL;
}

void uct_monarch_rc_invoke_conn(uct_monarch_rc_conn_t *conn)
{
    ucs_queue_head_t *completed =
            &uct_monarch_rc_conn_iface(conn)->tx.completed;
    ucs_queue_iter_t iter;

    while ((iter = uct_monarch_rc_find_completed(conn)) != NULL) {
        uct_monarch_rc_invoke(
                uct_monarch_rc_op_of(uct_monarch_queue_del(completed, iter)));
    }
}
