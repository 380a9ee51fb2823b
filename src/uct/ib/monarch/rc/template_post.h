/* SPDX-License-Identifier: BSD-3-Clause */

/* Part of template.h: the steps that all operations take. */

#ifndef UCT_MONARCH_RC_TEMPLATE_POST_H_
#define UCT_MONARCH_RC_TEMPLATE_POST_H_

#include "base/copy.h"
#include "rc/batch.h"
#include "rc/complete.h"
#include "rc/iface.h"

/* The endpoint, and what it sends through. */
typedef struct {
    uct_monarch_rc_ep_t *ep;
    uct_monarch_rc_iface_t *iface;
    uct_monarch_rc_qp_t *qp;
} uct_monarch_rc_tx_t;

UCT_MONARCH_INLINE uct_monarch_rc_tx_t uct_monarch_rc_tx(uct_ep_h tl_ep)
{
    uct_monarch_rc_ep_t *ep = uct_monarch_rc_ep(tl_ep);

    return (uct_monarch_rc_tx_t){ep, uct_monarch_rc_ep_iface(ep), ep->tx};
}

UCT_MONARCH_INLINE int uct_monarch_rc_is_open(const uct_monarch_rc_tx_t *tx)
{
    return ucs_likely((tx->qp->room | tx->iface->tx.cq_room) >= 0);
}

UCT_MONARCH_INLINE int
uct_monarch_rc_is_open_to_messages(const uct_monarch_rc_tx_t *tx)
{
    return ucs_likely(
            (tx->qp->room | tx->qp->am_room | tx->iface->tx.cq_room) >= 0);
}

UCT_MONARCH_INLINE int uct_monarch_rc_is_small(size_t length)
{
    return ucs_likely(length <= UCT_MONARCH_RC_WQE_SMALL);
}

UCT_MONARCH_INLINE int
uct_monarch_rc_has_stock(const uct_monarch_pool_t *pool, int is_needed)
{
    return !is_needed || ucs_likely(pool->free != NULL);
}

/* Passes the gate, and makes sure of an element of `pool` if one is needed. */
UCT_MONARCH_INLINE ucs_status_t uct_monarch_rc_enter(uct_monarch_rc_tx_t *tx,
                                                     uct_monarch_pool_t *pool,
                                                     int needs_op)
{
    ucs_status_t status;

    if (uct_monarch_rc_is_open(tx) &&
        uct_monarch_rc_has_stock(pool, needs_op)) {
        return UCS_OK;
    }

    status = uct_monarch_rc_ep_admit(tx->ep, needs_op ? pool : NULL);
    tx->qp = tx->ep->tx;
    return status;
}

/* The same for a message, which must then be sent. Returns its word. */
UCT_MONARCH_INLINE int64_t
uct_monarch_rc_enter_message(uct_monarch_rc_tx_t *tx, uint8_t id,
                             uct_monarch_pool_t *pool, int needs_op)
{
    int64_t word;

    if (ucs_unlikely(id >= UCT_AM_ID_MAX)) {
        return uct_monarch_refuse("active message id", id, UCT_AM_ID_MAX - 1);
    }

    if (uct_monarch_rc_is_open_to_messages(tx) &&
        uct_monarch_rc_has_stock(pool, needs_op)) {
        return id;
    }

    word   = uct_monarch_rc_ep_admit_message(tx->ep, needs_op ? pool : NULL);
    tx->qp = tx->ep->tx;
    return (word < 0) ? word : (word | id);
}

UCT_MONARCH_INLINE void uct_monarch_rc_begin(uct_monarch_rc_wqe_t *wqe,
                                             const uct_monarch_rc_tx_t *tx,
                                             uct_monarch_rc_request_t request)
{
    request.remote_addr =
            uct_monarch_remote_address(request.remote_addr, request.rkey);
    uct_monarch_rc_wqe_begin(wqe, tx->iface, tx->qp, &request);
}

UCT_MONARCH_INLINE void uct_monarch_rc_begin_send(uct_monarch_rc_wqe_t *wqe,
                                                  const uct_monarch_rc_tx_t *tx,
                                                  uint32_t word)
{
    --tx->qp->am_room;
    uct_monarch_rc_begin(
            wqe, tx,
            (uct_monarch_rc_request_t){.opcode = UCT_MONARCH_RC_OPCODE_SEND,
                                       .word   = word});
}

UCT_MONARCH_INLINE void uct_monarch_rc_begin_rma(uct_monarch_rc_wqe_t *wqe,
                                                 const uct_monarch_rc_tx_t *tx,
                                                 uct_monarch_rc_opcode_t opcode,
                                                 uint64_t remote_addr,
                                                 uct_rkey_t rkey)
{
    if (opcode == UCT_MONARCH_RC_OPCODE_WRITE) {
        tx->qp->is_dirty = 1;
    } else {
        uct_monarch_rc_note_read(tx->iface, tx->qp);
    }

    uct_monarch_rc_begin(wqe, tx,
                         (uct_monarch_rc_request_t){.opcode      = opcode,
                                                    .remote_addr = remote_addr,
                                                    .rkey        = rkey});
}

UCT_MONARCH_INLINE void uct_monarch_rc_add_op(uct_monarch_rc_wqe_t *wqe,
                                              const uct_monarch_rc_op_t *op,
                                              size_t length)
{
    if (ucs_likely(length > 0)) {
        uct_monarch_rc_wqe_buffer(wqe, (uintptr_t)uct_monarch_rc_op_data(op),
                                  length, op->super.lkey);
    }
}

UCT_MONARCH_INLINE void
uct_monarch_rc_add_piece(uct_monarch_rc_wqe_t *wqe, const void *buffer,
                         size_t length, const uct_monarch_memh_t *memh)
{
    uct_monarch_rc_wqe_buffer(wqe, uct_monarch_local_address(memh, buffer),
                              length, memh->lkey);
}

/* Returns the length of all pieces. */
UCT_MONARCH_INLINE size_t uct_monarch_rc_add_iov(uct_monarch_rc_wqe_t *wqe,
                                                 const uct_iov_t *iov,
                                                 size_t count)
{
    size_t length, total = 0;

    for (; count > 0; --count, ++iov) {
        length = uct_monarch_piece_length(iov);
        if (ucs_likely(length > 0)) {
            total += length;
            uct_monarch_rc_add_piece(wqe, iov->buffer, length, iov->memh);
        }
    }

    return total;
}

UCT_MONARCH_INLINE void uct_monarch_rc_post(uct_monarch_rc_wqe_t *wqe,
                                            const uct_monarch_rc_tx_t *tx,
                                            int wants_completion)
{
    uct_monarch_rc_iface_t *iface = tx->iface;
    uct_monarch_rc_qp_t *qp       = tx->qp;
    unsigned flags                = qp->fence;
    int units                     = uct_monarch_rc_wqe_units(wqe);

    qp->fence = 0;
    qp->quiet -= units;
    if (wants_completion || ucs_unlikely(qp->quiet < 0) ||
        ucs_unlikely(iface->tx.cq_room < iface->tx.cq_low)) {
        qp->quiet = iface->tx.quiet_max;
        flags |= UCT_MONARCH_RC_WQE_SIGNAL;
    }

    qp->room -= units;
    iface->tx.cq_room -= units;
    uct_monarch_rc_wqe_post(wqe, flags);
}

/* Has `comp`, if any, hear when the last request completes. */
UCT_MONARCH_INLINE void
uct_monarch_rc_notify(const uct_monarch_rc_tx_t *tx, uct_completion_t *comp)
{
    uct_monarch_rc_op_t *op;

    if (comp != NULL) {
        op       = uct_monarch_rc_op_take(&tx->iface->tx.ops);
        op->comp = comp;
        uct_monarch_rc_op_attach(tx->qp, op, UCT_MONARCH_RC_OP_NOTIFY);
    }
}

/* Posts a request whose completion the user may want. */
UCT_MONARCH_INLINE ucs_status_t
uct_monarch_rc_post_zcopy(uct_monarch_rc_wqe_t *wqe,
                          const uct_monarch_rc_tx_t *tx, uct_completion_t *comp)
{
    uct_monarch_rc_post(wqe, tx, comp != NULL);
    uct_monarch_rc_notify(tx, comp);
    return UCS_INPROGRESS;
}

static void uct_monarch_rc_post_control(uct_monarch_rc_qp_t *qp,
                                        const uct_monarch_rc_request_t *request,
                                        const uct_monarch_rc_op_t *op)
{
    uct_monarch_rc_tx_t tx = {qp->ep, qp->iface, qp};
    uint8_t fence          = qp->fence;
    uct_monarch_rc_wqe_t wqe;

    uct_monarch_rc_begin(&wqe, &tx, *request);
    if (op != NULL) {
        uct_monarch_rc_add_op(&wqe, op, sizeof(uint64_t));
        uct_monarch_rc_post(&wqe, &tx, 1);
    } else {
        /* A fence is for the user's next operation. */
        qp->fence = 0;
        uct_monarch_rc_post(&wqe, &tx, 1);
        qp->fence = fence;
    }

    uct_monarch_rc_batch_end(tx.iface);
}

#endif
