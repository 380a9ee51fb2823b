/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Send completions, in two steps. Polling frees queue room and buffers, and
 * moves the operations that a user waits for to the iface's list. Their
 * callbacks run afterwards, when they can do anything at all.
 */

#ifndef UCT_MONARCH_RC_COMPLETE_H_
#define UCT_MONARCH_RC_COMPLETE_H_

#include "rc/ep.h"

/* A request has failed; `end` is the queue's counter after it. */
void uct_monarch_rc_retire_error(uct_monarch_rc_qp_t *qp, uint16_t end,
                                 uct_monarch_rc_opcode_t opcode,
                                 enum ibv_wc_status status,
                                 unsigned vendor_code);

/* Ends all operations of a failed queue pair that have not completed. */
void uct_monarch_rc_abandon(uct_monarch_rc_qp_t *qp);

/* Whether any operation of `qp` is in the iface's list. */
int uct_monarch_rc_has_untold(const uct_monarch_rc_qp_t *qp);

/* Runs the callbacks of those operations. */
void uct_monarch_rc_tell_of(uct_monarch_rc_qp_t *qp);

/* For all but an operation that succeeded and has only a completion. */
void uct_monarch_rc_tell_result(uct_monarch_rc_op_t *op);

void uct_monarch_rc_after_poll(uct_monarch_rc_iface_t *iface);

/* The rest of progress, when there is attention to pay or a pending request. */
unsigned uct_monarch_rc_serve(uct_monarch_rc_iface_t *iface);

UCT_MONARCH_INLINE void uct_monarch_rc_op_append(uct_monarch_buffer_t ***tail_p,
                                                 uct_monarch_rc_op_t *op)
{
    op->super.next = NULL;
    **tail_p       = &op->super;
    *tail_p        = &op->super.next;
}

UCT_MONARCH_INLINE uct_monarch_rc_op_t *
uct_monarch_rc_op_of(uct_monarch_buffer_t *buffer)
{
    return ucs_derived_of(buffer, uct_monarch_rc_op_t);
}

UCT_MONARCH_INLINE uct_monarch_rc_op_t *
uct_monarch_rc_op_take(uct_monarch_pool_t *pool)
{
    return uct_monarch_rc_op_of(uct_monarch_pool_take(pool));
}

/* `op` ends with the last request that was posted. */
UCT_MONARCH_INLINE void uct_monarch_rc_op_attach(uct_monarch_rc_qp_t *qp,
                                                 uct_monarch_rc_op_t *op,
                                                 uct_monarch_rc_op_kind_t kind)
{
    op->end    = qp->pi;
    op->kind   = kind;
    op->status = UCS_OK;
    uct_monarch_rc_op_append(&qp->ops_tail, op);
}

/* Ends the operations up to `end` with `status`. */
UCT_MONARCH_INLINE void
uct_monarch_rc_end_ops(uct_monarch_rc_iface_t *iface, uct_monarch_rc_qp_t *qp,
                       uint16_t end, ucs_status_t status)
{
    uct_monarch_rc_op_t *op = uct_monarch_rc_op_of(qp->ops);
    uct_monarch_buffer_t *next;

    while ((op != NULL) && ((int16_t)(end - op->end) >= 0)) {
        next = op->super.next;
        if (op->kind == UCT_MONARCH_RC_OP_BUFFER) {
            uct_monarch_pool_put(&op->super);
        } else {
            op->qp = qp;
            if (status != UCS_OK) {
                op->status = status;
            }

            uct_monarch_rc_op_append(&iface->tx.done_tail, op);
        }

        op = uct_monarch_rc_op_of(next);
    }

    qp->ops = (uct_monarch_buffer_t *)op;
    if (op == NULL) {
        qp->ops_tail = &qp->ops;
    }
}

/* The requests before `end` have completed. */
UCT_MONARCH_INLINE void uct_monarch_rc_retire(uct_monarch_rc_iface_t *iface,
                                              uct_monarch_rc_qp_t *qp,
                                              uint16_t end, ucs_status_t status)
{
    uint16_t units = end - qp->ci;

    qp->ci = end;
    qp->room += units;
    iface->tx.cq_room += units;
    uct_monarch_rc_end_ops(iface, qp, end, status);
    if (ucs_unlikely(qp->is_waited)) {
        uct_monarch_rc_qp_wake(qp);
    }
}

/* After a poll that found send completions. */
UCT_MONARCH_INLINE void uct_monarch_rc_polled(uct_monarch_rc_iface_t *iface)
{
    iface->tx.is_kicked = 0;
    if (ucs_unlikely(!ucs_list_is_empty(&iface->owing) ||
                     !ucs_list_is_empty(&iface->stopping) ||
                     (iface->tx.cq_room < iface->tx.cq_low))) {
        uct_monarch_rc_after_poll(iface);
    }
}

UCT_MONARCH_INLINE void uct_monarch_rc_tell(uct_monarch_rc_op_t *op)
{
    if (ucs_unlikely((op->kind != UCT_MONARCH_RC_OP_NOTIFY) ||
                     (op->status != UCS_OK))) {
        uct_monarch_rc_tell_result(op);
    } else {
        uct_monarch_pool_put(&op->super);
        uct_monarch_complete(op->comp, UCS_OK);
    }
}

UCT_MONARCH_INLINE void uct_monarch_rc_tell_all(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_buffer_t *head;

    while ((head = iface->tx.done) != NULL) {
        iface->tx.done = head->next;
        if (head->next == NULL) {
            iface->tx.done_tail = &iface->tx.done;
        }

        uct_monarch_rc_tell(uct_monarch_rc_op_of(head));
    }
}

/*
 * Ends a progress call, which has entered the iface and polled `count` times.
 */
UCT_MONARCH_INLINE unsigned
uct_monarch_rc_progress_end(uct_monarch_rc_iface_t *iface, unsigned count)
{
    uct_monarch_rc_tell_all(iface);
    if (ucs_unlikely(uct_monarch_iface_needs_attention(&iface->super) ||
                     !ucs_list_is_empty(&iface->super.scheduler.ready))) {
        count += uct_monarch_rc_serve(iface);
    }

    uct_monarch_iface_leave(&iface->super);
    return count;
}

#endif
