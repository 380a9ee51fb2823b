/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Send completions, in two steps. Polling frees queue room and buffers, and
 * moves the operations that a user waits for to the iface's `completed` queue.
 * Their callbacks run afterwards, when they can do anything at all.
 */

#ifndef UCT_MONARCH_RC_CONN_COMPLETE_H_
#define UCT_MONARCH_RC_CONN_COMPLETE_H_

#include "rc/conn/ctrl.h"

/* What the completion of a request that failed says. */
typedef struct {
    uint16_t start; /* the send queue's counter before it, and after */
    uint16_t end;
    uct_monarch_rc_opcode_t opcode;
    int is_grant;
    enum ibv_wc_status status;
    unsigned vendor_code;
} uct_monarch_rc_error_t;

void uct_monarch_rc_send_failed(uct_monarch_rc_conn_t *conn,
                                const uct_monarch_rc_error_t *error);

/* Fails a connection for a completion with an error. */
void uct_monarch_rc_handle_failure(uct_monarch_rc_conn_t *conn,
                                   const char *operation,
                                   enum ibv_wc_status status,
                                   unsigned vendor_code);

/* Ends all operations of a stopped connection that have not completed. */
void uct_monarch_rc_purge_outstanding(uct_monarch_rc_conn_t *conn);

/* Whether the iface's `completed` queue has an operation of `conn`. */
int uct_monarch_rc_has_completed(const uct_monarch_rc_conn_t *conn);

/* Runs the callbacks of those operations. */
void uct_monarch_rc_invoke_conn(uct_monarch_rc_conn_t *conn);

/* These three are the rare parts of the functions below. */
void uct_monarch_rc_invoke_slow(uct_monarch_rc_op_t *op);
void uct_monarch_rc_conn_retired(uct_monarch_rc_conn_t *conn);
void uct_monarch_rc_after_poll(uct_monarch_rc_iface_t *iface);

static UCS_F_ALWAYS_INLINE int
uct_monarch_rc_op_has_ended(const uct_monarch_rc_op_t *op, uint16_t end)
{
    return (op != NULL) && ((int16_t)(end - op->end) >= 0);
}

/*
 * These two take a run of operations that have ended, from `op` on, and return
 * the one after it. Its links serve in the list that it goes to.
 */
static UCS_F_ALWAYS_INLINE uct_monarch_rc_op_t *
uct_monarch_rc_free_run(uct_monarch_rc_op_t *op, uint16_t end)
{
    uct_monarch_buffer_t *first = &op->super, *last;

    do {
        last = &op->super;
        op   = uct_monarch_rc_op_of(last->link.next);
    } while (uct_monarch_rc_op_has_ended(op, end) &&
             (op->kind == UCT_MONARCH_RC_OP_BUFFER) &&
             (op->super.pool == first->pool));

    uct_monarch_pool_put(last);
    first->pool->free = first;
    return op;
}

static UCS_F_ALWAYS_INLINE uct_monarch_rc_op_t *
uct_monarch_rc_complete_run(uct_monarch_rc_iface_t *iface,
                            uct_monarch_rc_conn_t *conn,
                            uct_monarch_rc_op_t *op, uint16_t end,
                            ucs_status_t status)
{
    uct_monarch_rc_op_t *last;

    *iface->tx.completed.ptail = &op->super.link;
    do {
        op->conn = conn;
        if (status != UCS_OK) {
            op->status = status;
        }

        last = op;
        op   = uct_monarch_rc_op_of(last->super.link.next);
    } while (uct_monarch_rc_op_has_ended(op, end) &&
             (op->kind != UCT_MONARCH_RC_OP_BUFFER));

    last->super.link.next     = NULL;
    iface->tx.completed.ptail = &last->super.link.next;
    return op;
}

/* Ends the operations up to `end` with `status`. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_end_ops(uct_monarch_rc_iface_t *iface,
                       uct_monarch_rc_conn_t *conn, uint16_t end,
                       ucs_status_t status)
{
    uct_monarch_rc_op_t *op = uct_monarch_rc_op_of(conn->ops.head);

    while (uct_monarch_rc_op_has_ended(op, end)) {
        op = (op->kind == UCT_MONARCH_RC_OP_BUFFER) ?
                     uct_monarch_rc_free_run(op, end) :
                     uct_monarch_rc_complete_run(iface, conn, op, end, status);
    }

    conn->ops.head = (ucs_queue_elem_t *)op;
    if (op == NULL) {
        conn->ops.ptail = &conn->ops.head;
    }
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_free_units(uct_monarch_rc_iface_t *iface,
                          uct_monarch_rc_txq_t *txq, uint16_t end)
{
    uint16_t units = end - txq->ci;

    txq->ci = end;
    txq->available += units;
    iface->tx.cq_available += units;
}

/* The requests before `end` have completed. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_retire(uct_monarch_rc_iface_t *iface,
                      uct_monarch_rc_conn_t *conn, uint16_t end,
                      ucs_status_t status)
{
    uct_monarch_rc_free_units(iface, &conn->txq, end);
    uct_monarch_rc_end_ops(iface, conn, end, status);
    if (ucs_unlikely(conn->has_waiters)) {
        uct_monarch_rc_conn_retired(conn);
    }
}

/* Whether a success up to `end` has nothing to do but end `op`, the first. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_rc_ends_alone(const uct_monarch_rc_conn_t *conn,
                          const uct_monarch_rc_op_t *op, uint16_t end)
{
    return ucs_likely(op != NULL) && ucs_likely(op->end == end) &&
           ucs_likely(op->super.link.next == NULL) &&
           ucs_likely(!conn->has_waiters);
}

/* Then this takes the place of uct_monarch_rc_retire. `op` is the caller's. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_retire_alone(uct_monarch_rc_iface_t *iface,
                            uct_monarch_rc_conn_t *conn, uint16_t end)
{
    uct_monarch_rc_free_units(iface, &conn->txq, end);
    uct_monarch_queue_init(&conn->ops);
}

static UCS_F_ALWAYS_INLINE int
uct_monarch_rc_lacks_room(const uct_monarch_rc_iface_t *iface)
{
    return ucs_unlikely(!ucs_list_is_empty(&iface->blocked)) ||
           ucs_unlikely(iface->tx.cq_available < iface->tx.cq_low);
}

/* After a poll that found send completions. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_polled(uct_monarch_rc_iface_t *iface)
{
    iface->tx.is_signaled = 0;
    if (uct_monarch_rc_lacks_room(iface)) {
        uct_monarch_rc_after_poll(iface);
    }
}

static UCS_F_ALWAYS_INLINE void uct_monarch_rc_invoke(uct_monarch_rc_op_t *op)
{
    if (ucs_unlikely((op->kind != UCT_MONARCH_RC_OP_NOTIFY) ||
                     (op->status != UCS_OK))) {
        uct_monarch_rc_invoke_slow(op);
    } else {
        uct_monarch_pool_put(&op->super);
        uct_monarch_invoke_completion(op->comp, UCS_OK);
    }
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_invoke_all(uct_monarch_rc_iface_t *iface)
{
    while (!uct_monarch_queue_is_empty(&iface->tx.completed)) {
        uct_monarch_rc_invoke(uct_monarch_rc_op_of(
                uct_monarch_queue_pull(&iface->tx.completed)));
    }
}

#endif
