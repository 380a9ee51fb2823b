/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/complete.h"
#include "device/error.h"
#include "rc/loop.h"
#include "rc/tag.h"

static const char *const uct_monarch_rc_opcode_names[] = {
        [UCT_MONARCH_RC_OPCODE_NOP]   = "flush",
        [UCT_MONARCH_RC_OPCODE_SEND]  = "send",
        [UCT_MONARCH_RC_OPCODE_WRITE] = "write",
        [UCT_MONARCH_RC_OPCODE_READ]  = "read",
        [UCT_MONARCH_RC_OPCODE_ADD]   = "fetch-add",
        [UCT_MONARCH_RC_OPCODE_CSWAP] = "compare-swap"};

void uct_monarch_rc_retire_error(uct_monarch_rc_qp_t *qp, uint16_t end,
                                 uct_monarch_rc_opcode_t opcode,
                                 enum ibv_wc_status status,
                                 unsigned vendor_code)
{
    uct_monarch_rc_qp_blame(qp, uct_monarch_rc_opcode_names[opcode], status,
                            vendor_code);

    /* Unsignalled requests before the first error have succeeded. */
    uct_monarch_rc_end_ops(qp->iface, qp, end - 1,
                           qp->saw_error ? UCS_ERR_CANCELED : UCS_OK);
    qp->saw_error = 1;
    uct_monarch_rc_retire(qp->iface, qp, end, uct_monarch_wc_status(status));
}

void uct_monarch_rc_abandon(uct_monarch_rc_qp_t *qp)
{
    /* A check may be waiting for a request that was never posted. */
    uct_monarch_rc_end_ops(qp->iface, qp, qp->pi + 1, UCS_ERR_CANCELED);
    if (qp->twin.verbs != NULL) {
        uct_monarch_rc_rndv_abandon(qp);
    }

    qp->iface->tx.is_kicked = 0;
}

void uct_monarch_rc_after_poll(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_pay_debts(iface);
    if (!ucs_list_is_empty(&iface->stopping)) {
        uct_monarch_iface_attend(&iface->super);
    }

    /* Idle endpoints may be holding the room that busy ones lack. */
    if ((iface->tx.cq_room < iface->tx.cq_low) &&
        (++iface->tx.strain >= (unsigned)iface->tx.cq_empty)) {
        iface->tx.strain = 0;
        uct_monarch_rc_kick(iface);
    }
}

void uct_monarch_rc_tell_result(uct_monarch_rc_op_t *op)
{
    ucs_status_t status    = op->status;
    uct_completion_t *comp = op->comp;

    if (op->kind == UCT_MONARCH_RC_OP_LOOP) {
        if (!uct_monarch_rc_loop_is_over(op)) {
            return;
        }

        status = op->status;
    } else if (status != UCS_OK) {
        /* These stand for the requests before them too. */
        if ((op->kind == UCT_MONARCH_RC_OP_FLUSH) ||
            (op->kind == UCT_MONARCH_RC_OP_SPLIT)) {
            status = op->qp->failure.status;
        }
    } else if (op->kind == UCT_MONARCH_RC_OP_FETCH) {
        memcpy(op->arg, uct_monarch_rc_op_data(op), sizeof(uint64_t));
    } else if (op->kind == UCT_MONARCH_RC_OP_FLUSH) {
        /* A lone request with a flush tends to recur: spare it the marker. */
        if (op->qp->pi == op->qp->ci) {
            op->qp->quiet = 0;
        }
    } else if (op->unpack != NULL) {
        op->unpack(op->arg, uct_monarch_rc_op_data(op), op->length);
    }

    uct_monarch_pool_put(&op->super);
    if (comp != NULL) {
        uct_monarch_complete(comp, status);
    }
}

static uct_monarch_buffer_t **
uct_monarch_rc_find_untold(const uct_monarch_rc_qp_t *qp)
{
    uct_monarch_buffer_t **link = &qp->iface->tx.done;

    while ((*link != NULL) && (uct_monarch_rc_op_of(*link)->qp != qp)) {
        link = &(*link)->next;
    }

    return (*link != NULL) ? link : NULL;
}

int uct_monarch_rc_has_untold(const uct_monarch_rc_qp_t *qp)
{
    return uct_monarch_rc_find_untold(qp) != NULL;
}

void uct_monarch_rc_tell_of(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_buffer_t **link, *op;

    while ((link = uct_monarch_rc_find_untold(qp)) != NULL) {
        op    = *link;
        *link = op->next;
        if (op->next == NULL) {
            qp->iface->tx.done_tail = link;
        }

        uct_monarch_rc_tell(uct_monarch_rc_op_of(op));
    }
}
