/* SPDX-License-Identifier: BSD-3-Clause */

/* Part of template.h: the steps that all operations take. */

#ifndef UCT_MONARCH_RC_TEMPLATE_POST_H_
#define UCT_MONARCH_RC_TEMPLATE_POST_H_

#include "base/copy.h"
#include "rc/conn/gate.h"
#include "rc/queue/batch.h"

/* The endpoint, and what it sends through. */
typedef struct {
    uct_monarch_rc_ep_t *ep;
    uct_monarch_rc_iface_t *iface;
    uct_monarch_rc_conn_t *conn;
} uct_monarch_rc_tx_t;

static UCS_F_ALWAYS_INLINE uct_monarch_rc_tx_t uct_monarch_rc_tx(uct_ep_h tl_ep)
{
    uct_monarch_rc_ep_t *ep = uct_monarch_rc_ep(tl_ep);

    return (uct_monarch_rc_tx_t){ep, uct_monarch_rc_ep_iface(ep), ep->tx};
}

static UCS_F_ALWAYS_INLINE uct_monarch_rc_tx_t
uct_monarch_rc_conn_tx(uct_monarch_rc_conn_t *conn)
{
    return (uct_monarch_rc_tx_t){uct_monarch_rc_conn_ep(conn),
                                 uct_monarch_rc_conn_iface(conn), conn};
}

/* For a function that has passed the gate. */
static UCS_F_ALWAYS_INLINE uct_monarch_rc_tx_t uct_monarch_rc_admitted(
        uct_monarch_rc_iface_t *iface, uct_monarch_rc_conn_t *conn)
{
    return (uct_monarch_rc_tx_t){.iface = iface, .conn = conn};
}

static UCS_F_ALWAYS_INLINE int
uct_monarch_rc_is_open(const uct_monarch_rc_tx_t *tx)
{
    return ucs_likely((tx->conn->txq.available | tx->iface->tx.cq_available) >=
                      0);
}

static UCS_F_ALWAYS_INLINE int
uct_monarch_rc_is_open_to_messages(const uct_monarch_rc_tx_t *tx)
{
    return ucs_likely((tx->conn->txq.available | tx->conn->fc.available |
                       tx->iface->tx.cq_available) >= 0);
}

static UCS_F_ALWAYS_INLINE int uct_monarch_rc_is_small(size_t length)
{
    return ucs_likely(length <= UCT_MONARCH_RC_WQE_SMALL);
}

/* Tells the compiler what the caller has tested. */
static UCS_F_ALWAYS_INLINE void uct_monarch_rc_assume(int is_true)
{
    if (!is_true) {
        __builtin_unreachable();
    }
}

static UCS_F_ALWAYS_INLINE int
uct_monarch_rc_has_element(const uct_monarch_pool_t *pool, int is_needed)
{
    return !is_needed || ucs_likely(pool->free != NULL);
}

/* Whether it is one piece, which the user waits for. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_rc_is_one_piece(const uct_monarch_rc_tx_t *tx, const uct_iov_t *iov,
                            size_t iovcnt, const uct_completion_t *comp)
{
    return ucs_likely(iovcnt == 1) &&
           uct_monarch_rc_has_element(&tx->iface->tx.ops, 1) &&
           ucs_likely(comp != NULL) && ucs_likely(iov->count == 1);
}

/* Passes the gate, and makes sure of an element of `pool` if one is needed. */
static UCS_F_ALWAYS_INLINE ucs_status_t uct_monarch_rc_enter(
        uct_monarch_rc_tx_t *tx, uct_monarch_pool_t *pool, int needs_op)
{
    ucs_status_t status;

    if (uct_monarch_rc_is_open(tx) &&
        uct_monarch_rc_has_element(pool, needs_op)) {
        return UCS_OK;
    }

    status   = uct_monarch_rc_ep_admit(tx->ep, needs_op ? pool : NULL);
    tx->conn = tx->ep->tx;
    return status;
}

/* The same for a message, which must then be sent. Returns its word. */
static UCS_F_ALWAYS_INLINE int64_t
uct_monarch_rc_enter_message(uct_monarch_rc_tx_t *tx, uint8_t id,
                             uct_monarch_pool_t *pool, int needs_op)
{
    int64_t word;

    if (ucs_unlikely(id >= UCT_AM_ID_MAX)) {
        return uct_monarch_refuse("active message id", id, UCT_AM_ID_MAX - 1);
    }

    if (uct_monarch_rc_is_open_to_messages(tx) &&
        uct_monarch_rc_has_element(pool, needs_op)) {
        return id;
    }

    word     = uct_monarch_rc_ep_admit_message(tx->ep, needs_op ? pool : NULL);
    tx->conn = tx->ep->tx;
    return (word < 0) ? word : (word | id);
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_begin(uct_monarch_rc_wqe_t *wqe, const uct_monarch_rc_tx_t *tx,
                     uct_monarch_rc_request_t request)
{
    request.remote_addr =
            uct_monarch_remote_address(request.remote_addr, request.rkey);
    uct_monarch_rc_wqe_begin(wqe, tx->iface, &tx->conn->txq, &request);
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_begin_send(uct_monarch_rc_wqe_t *wqe,
                          const uct_monarch_rc_tx_t *tx, uint32_t word)
{
    --tx->conn->fc.available;
    uct_monarch_rc_begin(
            wqe, tx,
            (uct_monarch_rc_request_t){.opcode = UCT_MONARCH_RC_OPCODE_SEND,
                                       .word   = word});
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_begin_rma(uct_monarch_rc_wqe_t *wqe,
                         const uct_monarch_rc_tx_t *tx,
                         uct_monarch_rc_opcode_t opcode, uint64_t remote_addr,
                         uct_rkey_t rkey)
{
    if (opcode == UCT_MONARCH_RC_OPCODE_WRITE) {
        tx->conn->is_dirty = 1;
    } else {
        uct_monarch_rc_note_read(tx->iface, tx->conn);
    }

    uct_monarch_rc_begin(wqe, tx,
                         (uct_monarch_rc_request_t){.opcode      = opcode,
                                                    .remote_addr = remote_addr,
                                                    .rkey        = rkey});
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_add_op(uct_monarch_rc_wqe_t *wqe, const uct_monarch_rc_op_t *op,
                      size_t length)
{
    if (ucs_likely(length > 0)) {
        uct_monarch_rc_wqe_buffer(wqe, (uintptr_t)uct_monarch_rc_op_data(op),
                                  length, op->super.lkey);
    }
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_add_piece(uct_monarch_rc_wqe_t *wqe, const void *buffer,
                         size_t length, const uct_monarch_memh_t *memh)
{
    uct_monarch_rc_wqe_buffer(wqe, uct_monarch_local_address(memh, buffer),
                              length, memh->lkey);
}

/* Returns the length of all pieces. */
static UCS_F_ALWAYS_INLINE size_t uct_monarch_rc_add_iov(
        uct_monarch_rc_wqe_t *wqe, const uct_iov_t *iov, size_t count)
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

static UCS_F_ALWAYS_INLINE size_t
uct_monarch_rc_post(uct_monarch_rc_wqe_t *wqe, const uct_monarch_rc_tx_t *tx,
                    int wants_completion)
{
    uct_monarch_rc_iface_t *iface = tx->iface;
    uct_monarch_rc_txq_t *txq     = &tx->conn->txq;
    int units                     = uct_monarch_rc_wqe_units(wqe);

    uct_monarch_rc_wqe_finish(wqe,
                              wants_completion ? UCT_MONARCH_RC_WQE_SIGNAL : 0);
    if (wants_completion) {
        txq->unsignaled = iface->tx.max_unsignaled;
    } else if (ucs_unlikely((txq->unsignaled -= units) < 0) ||
               ucs_unlikely(iface->tx.cq_available < iface->tx.cq_low)) {
        txq->unsignaled = iface->tx.max_unsignaled;
        uct_monarch_rc_wqe_flag(wqe, UCT_MONARCH_RC_WQE_SIGNAL);
    }

    txq->available -= units;
    iface->tx.cq_available -= units;
    if (ucs_unlikely(txq->fence != 0)) {
        ucs_compiler_fence(); /* so that the test needs no register */
        uct_monarch_rc_wqe_flag(wqe, txq->fence);
        txq->fence = 0;
    }

    return uct_monarch_rc_wqe_post(wqe, wants_completion);
}

/* uct_monarch_rc_op_attach before the request, so `end` is left to be set. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_enqueue(const uct_monarch_rc_tx_t *tx, uct_monarch_rc_op_t *op,
                       uct_monarch_rc_op_kind_t kind)
{
    op->kind   = kind;
    op->status = UCS_OK;
    uct_monarch_rc_op_push(&tx->conn->ops, op);
}

/* Posts the request that ends `op`. */
static UCS_F_ALWAYS_INLINE size_t
uct_monarch_rc_post_op(uct_monarch_rc_wqe_t *wqe, const uct_monarch_rc_tx_t *tx,
                       uct_monarch_rc_op_t *op, uct_monarch_rc_op_kind_t kind)
{
    op->end = uct_monarch_rc_wqe_end(wqe);
    uct_monarch_rc_enqueue(tx, op, kind);
    return uct_monarch_rc_post(wqe, tx, kind != UCT_MONARCH_RC_OP_BUFFER);
}

/* Has `comp`, if any, hear when the last request completes. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_notify(const uct_monarch_rc_tx_t *tx, uct_completion_t *comp)
{
    uct_monarch_rc_op_t *op;

    if (comp != NULL) {
        op       = uct_monarch_rc_op_take(&tx->iface->tx.ops);
        op->comp = comp;
        uct_monarch_rc_op_attach(tx->conn, op, UCT_MONARCH_RC_OP_NOTIFY);
    }
}

/* The same for the next request, which is to take one unit. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_notify_next(const uct_monarch_rc_tx_t *tx,
                           uct_completion_t *comp)
{
    uct_monarch_rc_op_t *op = uct_monarch_rc_op_take(&tx->iface->tx.ops);

    op->comp = comp;
    op->end  = tx->conn->txq.pi + 1;
    uct_monarch_rc_enqueue(tx, op, UCT_MONARCH_RC_OP_NOTIFY);
}

/* Posts a request whose completion the user may want. */
static UCS_F_ALWAYS_INLINE ucs_status_t
uct_monarch_rc_post_zcopy(uct_monarch_rc_wqe_t *wqe,
                          const uct_monarch_rc_tx_t *tx, uct_completion_t *comp)
{
    uct_monarch_rc_op_t *op;

    if (comp == NULL) {
        uct_monarch_rc_post(wqe, tx, 0);
    } else {
        op       = uct_monarch_rc_op_take(&tx->iface->tx.ops);
        op->comp = comp;
        uct_monarch_rc_post_op(wqe, tx, op, UCT_MONARCH_RC_OP_NOTIFY);
    }

    return UCS_INPROGRESS;
}

static void uct_monarch_rc_post_control(uct_monarch_rc_conn_t *conn,
                                        const uct_monarch_rc_request_t *request,
                                        const uct_monarch_rc_op_t *op)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_conn_tx(conn);
    uint8_t fence          = conn->txq.fence;
    uct_monarch_rc_wqe_t wqe;

    uct_monarch_rc_begin(&wqe, &tx, *request);
    if (op != NULL) {
        uct_monarch_rc_add_op(&wqe, op, sizeof(uint64_t));
        uct_monarch_rc_post(&wqe, &tx, 1);
    } else {
        /* A fence is for the user's next operation. */
        conn->txq.fence = 0;
        uct_monarch_rc_post(&wqe, &tx, 1);
        conn->txq.fence = fence;
        conn->txq.packets -= (request->opcode == UCT_MONARCH_RC_OPCODE_NOP);
    }

    uct_monarch_rc_batch_end(tx.iface);
}

static void uct_monarch_rc_repost(uct_monarch_rc_conn_t *conn, const void *copy)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_conn_tx(conn);
    uint8_t fence          = conn->txq.fence;
    uct_monarch_rc_wqe_t wqe;

    conn->txq.fence =
            uct_monarch_rc_wqe_restore(&wqe, tx.iface, &conn->txq, copy);
    uct_monarch_rc_post(&wqe, &tx, 1);
    conn->txq.fence = fence;
    uct_monarch_rc_batch_end(tx.iface);
}

#endif
