/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Atomics that verbs lacks, made of compare-swap: guess the old value, and try
 * again with the one that comes back. The endpoint's gate is closed meanwhile,
 * which keeps later operations, fences and flushes in order.
 */

#include "rc/complete.h"

/* In the operation's registered memory. */
typedef struct {
    uint64_t reply;
    uint64_t operand;
    unsigned opcode;
    uct_monarch_rc_request_t request;
} uct_monarch_rc_loop_t;

static void uct_monarch_rc_loop_guess(uct_monarch_rc_qp_t *qp, uint64_t old)
{
    uct_monarch_rc_loop_t *loop = uct_monarch_rc_op_data(qp->loop);
    uint64_t value              = loop->operand;

    if (loop->opcode == UCT_ATOMIC_OP_AND) {
        value &= old;
    } else if (loop->opcode == UCT_ATOMIC_OP_OR) {
        value |= old;
    } else if (loop->opcode == UCT_ATOMIC_OP_XOR) {
        value ^= old;
    }

    loop->request.compare = old;
    loop->request.value   = value;
    qp->loop->status      = UCS_INPROGRESS; /* until the round is posted */
    uct_monarch_rc_qp_owe(qp, UCT_MONARCH_RC_OWES_ROUND);
}

void uct_monarch_rc_loop_post(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_loop_t *loop = uct_monarch_rc_op_data(qp->loop);

    qp->loop->status = UCS_OK;
    qp->iface->sender->post(qp, &loop->request, qp->loop);
    uct_monarch_rc_op_attach(qp, qp->loop, UCT_MONARCH_RC_OP_LOOP);
}

void uct_monarch_rc_loop_abort(uct_monarch_rc_qp_t *qp)
{
    if ((qp->loop != NULL) && (qp->loop->status == UCS_INPROGRESS)) {
        uct_monarch_rc_op_attach(qp, qp->loop, UCT_MONARCH_RC_OP_LOOP);
        ++qp->loop->end; /* so that no other request's success is its own */
    }
}

ucs_status_t uct_monarch_rc_loop_start(uct_monarch_rc_ep_t *ep, unsigned opcode,
                                       uint64_t value, uint64_t *result,
                                       uint64_t remote_addr, uct_rkey_t rkey,
                                       uct_completion_t *comp)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);
    uct_monarch_rc_op_t *op;
    ucs_status_t status;

    UCS_STATIC_ASSERT(sizeof(uct_monarch_rc_loop_t) <=
                      UCT_MONARCH_RC_MIN_SHORT);
    if (!iface->has_atomics ||
        ((opcode != UCT_ATOMIC_OP_AND) && (opcode != UCT_ATOMIC_OP_OR) &&
         (opcode != UCT_ATOMIC_OP_XOR) && (opcode != UCT_ATOMIC_OP_SWAP))) {
        return UCS_ERR_UNSUPPORTED;
    }

    status = uct_monarch_rc_ep_admit(ep, &iface->tx.ops);
    if (status != UCS_OK) {
        return status;
    }

    op       = uct_monarch_rc_op_of(uct_monarch_pool_take(&iface->tx.ops));
    op->comp = comp;
    op->arg  = result;
    *(uct_monarch_rc_loop_t *)uct_monarch_rc_op_data(op) =
            (uct_monarch_rc_loop_t){
                    .operand = value,
                    .opcode  = opcode,
                    .request = {.opcode      = UCT_MONARCH_RC_OPCODE_CSWAP,
                                .remote_addr = remote_addr,
                                .rkey        = rkey}};

    ep->qp->loop     = op;
    ep->qp->is_dirty = 1;
    ++iface->num_loops;
    uct_monarch_rc_ep_update_gate(ep);
    uct_monarch_rc_loop_guess(ep->qp, 0);
    return (result != NULL) ? UCS_INPROGRESS : UCS_OK;
}

int uct_monarch_rc_loop_is_over(uct_monarch_rc_op_t *op)
{
    const uct_monarch_rc_loop_t *loop = uct_monarch_rc_op_data(op);
    uct_monarch_rc_qp_t *qp           = op->qp;

    if ((op->status == UCS_OK) && (loop->reply != loop->request.compare)) {
        if (!uct_monarch_rc_qp_has_failed(qp)) {
            uct_monarch_rc_loop_guess(qp, loop->reply);
            return 0;
        }

        op->status = UCS_ERR_CANCELED;
    }

    if ((op->status == UCS_OK) && (op->arg != NULL)) {
        memcpy(op->arg, &loop->reply, sizeof(loop->reply));
    }

    qp->loop = NULL;
    --qp->iface->num_loops;
    uct_monarch_rc_qp_wake(qp);
    return 1;
}
