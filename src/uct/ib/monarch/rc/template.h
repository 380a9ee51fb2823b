/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Every data operation of RC, written once. A file of verbs/ or mlx5/ defines
 * the following, then includes this one.
 *
 *   UCT_MONARCH_RC_SENDER       the name under which to export the result
 *   uct_monarch_rc_wqe_t        a work request while it is being written
 *   uct_monarch_rc_wqe_begin    starts one; nothing shows before it is posted
 *   uct_monarch_rc_wqe_inline   copies a head and a tail, not both empty
 *   uct_monarch_rc_wqe_buffer   adds a registered piece, which is not empty
 *   uct_monarch_rc_wqe_units    its size in the send queue
 *   uct_monarch_rc_wqe_post     advances `pi` and hands it to the NIC
 *   UCT_MONARCH_RC_WQE_SIGNAL   the flag that asks for a completion
 *   UCT_MONARCH_RC_WQE_MIXES    whether buffers may follow inline data
 *   UCT_MONARCH_RC_WQE_SMALL    inline bytes that are sure to take one unit
 *
 * A frequent operation has two functions. The first takes the common case, in
 * which the compiler knows the request's size and need keep nothing across a
 * call; it leaves the rest to the second, named *_any.
 */

#ifndef UCT_MONARCH_RC_TEMPLATE_H_
#define UCT_MONARCH_RC_TEMPLATE_H_

#include "base/copy.h"
#include "rc/complete.h"
#include "rc/iface.h"
#include "rc/short.h"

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
        return uct_monarch_refuse("message id", id, UCT_AM_ID_MAX - 1);
    }

    if (uct_monarch_rc_is_open_to_messages(tx) &&
        uct_monarch_rc_has_stock(pool, needs_op)) {
        return id;
    }

    word   = uct_monarch_rc_ep_admit_message(tx->ep, needs_op ? pool : NULL);
    tx->qp = tx->ep->tx;
    return (word < 0) ? word : (word | id);
}

UCT_MONARCH_INLINE uct_monarch_rc_op_t *
uct_monarch_rc_op_take(uct_monarch_pool_t *pool)
{
    return uct_monarch_rc_op_of(uct_monarch_pool_take(pool));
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

/* Posts a request whose completion the user may want. */
UCT_MONARCH_INLINE ucs_status_t
uct_monarch_rc_post_zcopy(uct_monarch_rc_wqe_t *wqe,
                          const uct_monarch_rc_tx_t *tx, uct_completion_t *comp)
{
    uct_monarch_rc_op_t *op;

    uct_monarch_rc_post(wqe, tx, comp != NULL);
    if (comp != NULL) {
        op       = uct_monarch_rc_op_take(&tx->iface->tx.ops);
        op->comp = comp;
        uct_monarch_rc_op_attach(tx->qp, op, UCT_MONARCH_RC_OP_NOTIFY);
    }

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
}

UCT_MONARCH_INLINE void
uct_monarch_rc_send_inline(const uct_monarch_rc_tx_t *tx, uint32_t word,
                           const void *head, size_t head_length,
                           const void *tail, size_t tail_length)
{
    uct_monarch_rc_wqe_t wqe;

    uct_monarch_rc_begin_send(&wqe, tx, word);
    uct_monarch_rc_wqe_inline(&wqe, head, head_length, tail, tail_length);
    uct_monarch_rc_post(&wqe, tx, 0);
}

static UCS_F_NOINLINE ucs_status_t uct_monarch_rc_am_short_iov(
        uct_ep_h ep, uint8_t id, const uct_iov_t *iov, size_t iovcnt)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);
    size_t length          = uct_monarch_iov_length(iov, iovcnt);
    char message[UCT_MONARCH_RC_MAX_INLINE];
    int64_t word;

    if (ucs_unlikely(length - 1 >= tx.iface->tx.max_inline)) {
        return uct_monarch_rc_am_short_buffered(ep, id, iov, iovcnt);
    }

    word = uct_monarch_rc_enter_message(&tx, id, NULL, 0);
    if (ucs_unlikely(word < 0)) {
        return word;
    }

    uct_monarch_gather(message, iov, iovcnt);
    uct_monarch_rc_send_inline(&tx, word, NULL, 0, message, length);
    return UCS_OK;
}

static UCS_F_NOINLINE ucs_status_t
uct_monarch_rc_am_short_slow(uct_ep_h ep, uint8_t id, uint64_t header,
                             const void *payload, unsigned length)
{
    const uct_iov_t iov[] = {
            {.buffer = &header, .length = sizeof(header), .count = 1},
            {.buffer = (void *)payload, .length = length, .count = 1}};

    return uct_monarch_rc_am_short_iov(ep, id, iov, 2);
}

UCT_MONARCH_INLINE int
uct_monarch_rc_try_am_short(uct_ep_h ep, uint8_t id, uint64_t header,
                            const void *payload, unsigned length)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);

    if (!uct_monarch_rc_is_open_to_messages(&tx) ||
        ucs_unlikely(sizeof(header) + length > tx.iface->tx.max_inline) ||
        ucs_unlikely(id >= UCT_AM_ID_MAX)) {
        return 0;
    }

    uct_monarch_rc_send_inline(&tx, id, &header, sizeof(header), payload,
                               length);
    return 1;
}

static UCS_F_NOINLINE ucs_status_t
uct_monarch_rc_am_short_any(uct_ep_h ep, uint8_t id, uint64_t header,
                            const void *payload, unsigned length)
{
    return uct_monarch_rc_try_am_short(ep, id, header, payload, length) ?
                   UCS_OK :
                   uct_monarch_rc_am_short_slow(ep, id, header, payload,
                                                length);
}

static ucs_status_t
uct_monarch_rc_am_short(uct_ep_h ep, uint8_t id, uint64_t header,
                        const void *payload, unsigned length)
{
    return (uct_monarch_rc_is_small(length) &&
            uct_monarch_rc_try_am_short(ep, id, header, payload, length)) ?
                   UCS_OK :
                   uct_monarch_rc_am_short_any(ep, id, header, payload, length);
}

UCT_MONARCH_INLINE size_t
uct_monarch_rc_send_buffer(const uct_monarch_rc_tx_t *tx, uint32_t word,
                           uct_pack_callback_t pack, void *arg)
{
    uct_monarch_rc_op_t *op = uct_monarch_rc_op_take(&tx->iface->tx.buffers);
    size_t length           = pack(uct_monarch_rc_op_data(op), arg);
    uct_monarch_rc_wqe_t wqe;

    uct_monarch_rc_begin_send(&wqe, tx, word);
    uct_monarch_rc_add_op(&wqe, op, length);
    uct_monarch_rc_post(&wqe, tx, 0);
    uct_monarch_rc_op_attach(tx->qp, op, UCT_MONARCH_RC_OP_BUFFER);
    return length;
}

static UCS_F_NOINLINE ssize_t uct_monarch_rc_am_bcopy_any(
        uct_ep_h ep, uint8_t id, uct_pack_callback_t pack, void *arg)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);
    int64_t word =
            uct_monarch_rc_enter_message(&tx, id, &tx.iface->tx.buffers, 1);

    return (word < 0) ?
                   word :
                   (ssize_t)uct_monarch_rc_send_buffer(&tx, word, pack, arg);
}

static ssize_t uct_monarch_rc_am_bcopy(uct_ep_h ep, uint8_t id,
                                       uct_pack_callback_t pack, void *arg,
                                       unsigned flags)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);

    if (!uct_monarch_rc_is_open_to_messages(&tx) ||
        !uct_monarch_rc_has_stock(&tx.iface->tx.buffers, 1) ||
        ucs_unlikely(id >= UCT_AM_ID_MAX)) {
        return uct_monarch_rc_am_bcopy_any(ep, id, pack, arg);
    }

    return uct_monarch_rc_send_buffer(&tx, id, pack, arg);
}

static ucs_status_t
uct_monarch_rc_am_zcopy(uct_ep_h ep, uint8_t id, const void *header,
                        unsigned header_length, const uct_iov_t *iov,
                        size_t iovcnt, unsigned flags, uct_completion_t *comp)
{
    uct_monarch_rc_tx_t tx        = uct_monarch_rc_tx(ep);
    uct_monarch_rc_iface_t *iface = tx.iface;
    int is_buffered =
            header_length >
            (UCT_MONARCH_RC_WQE_MIXES ? iface->tx.max_inline_header : 0);
    uct_monarch_rc_wqe_t wqe;
    uct_monarch_rc_op_t *op;
    size_t length;
    int64_t word;

    if (ucs_unlikely(iovcnt >= iface->tx.max_iov)) {
        return uct_monarch_refuse("iov count", iovcnt, iface->tx.max_iov - 1);
    }

    length = header_length + uct_monarch_iov_length(iov, iovcnt);
    if (ucs_unlikely(header_length > iface->settings.max_am_hdr)) {
        return uct_monarch_refuse("header length", header_length,
                                  iface->settings.max_am_hdr);
    } else if (ucs_unlikely(length > iface->settings.seg_size)) {
        return uct_monarch_refuse("length", length, iface->settings.seg_size);
    }

    word = uct_monarch_rc_enter_message(&tx, id, &iface->tx.ops,
                                        is_buffered || (comp != NULL));
    if (ucs_unlikely(word < 0)) {
        return word;
    }

    uct_monarch_rc_begin_send(&wqe, &tx, word);
    if (!is_buffered) {
        if (header_length > 0) {
            uct_monarch_rc_wqe_inline(&wqe, NULL, 0, header, header_length);
        }

        uct_monarch_rc_add_iov(&wqe, iov, iovcnt);
        return uct_monarch_rc_post_zcopy(&wqe, &tx, comp);
    }

    op       = uct_monarch_rc_op_take(&iface->tx.ops);
    op->comp = comp;
    uct_monarch_copy(uct_monarch_rc_op_data(op), header, header_length);
    uct_monarch_rc_add_op(&wqe, op, header_length);
    uct_monarch_rc_add_iov(&wqe, iov, iovcnt);
    uct_monarch_rc_post(&wqe, &tx, comp != NULL);
    uct_monarch_rc_op_attach(tx.qp, op,
                             (comp != NULL) ? UCT_MONARCH_RC_OP_NOTIFY :
                                              UCT_MONARCH_RC_OP_BUFFER);
    return UCS_INPROGRESS;
}

UCT_MONARCH_INLINE int
uct_monarch_rc_try_put_short(uct_ep_h ep, const void *buffer, unsigned length,
                             uint64_t remote_addr, uct_rkey_t rkey)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);
    uct_monarch_rc_wqe_t wqe;

    if (!uct_monarch_rc_is_open(&tx) ||
        ucs_unlikely(length - 1 >= tx.iface->tx.max_inline)) {
        return 0;
    }

    uct_monarch_rc_begin_rma(&wqe, &tx, UCT_MONARCH_RC_OPCODE_WRITE,
                             remote_addr, rkey);
    uct_monarch_rc_wqe_inline(&wqe, NULL, 0, buffer, length);
    uct_monarch_rc_post(&wqe, &tx, 0);
    return 1;
}

static UCS_F_NOINLINE ucs_status_t
uct_monarch_rc_put_short_any(uct_ep_h ep, const void *buffer, unsigned length,
                             uint64_t remote_addr, uct_rkey_t rkey)
{
    return uct_monarch_rc_try_put_short(ep, buffer, length, remote_addr, rkey) ?
                   UCS_OK :
                   uct_monarch_rc_put_short_slow(ep, buffer, length,
                                                 remote_addr, rkey);
}

static ucs_status_t
uct_monarch_rc_put_short(uct_ep_h ep, const void *buffer, unsigned length,
                         uint64_t remote_addr, uct_rkey_t rkey)
{
    return (uct_monarch_rc_is_small(length) &&
            uct_monarch_rc_try_put_short(ep, buffer, length, remote_addr,
                                         rkey)) ?
                   UCS_OK :
                   uct_monarch_rc_put_short_any(ep, buffer, length, remote_addr,
                                                rkey);
}

static ssize_t uct_monarch_rc_put_bcopy(uct_ep_h ep, uct_pack_callback_t pack,
                                        void *arg, uint64_t remote_addr,
                                        uct_rkey_t rkey)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);
    uct_monarch_rc_wqe_t wqe;
    uct_monarch_rc_op_t *op;
    ucs_status_t status;
    size_t length;

    status = uct_monarch_rc_enter(&tx, &tx.iface->tx.buffers, 1);
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    op     = uct_monarch_rc_op_take(&tx.iface->tx.buffers);
    length = pack(uct_monarch_rc_op_data(op), arg);
    if (ucs_unlikely(length == 0)) {
        uct_monarch_pool_put(&op->super);
        return 0;
    }

    uct_monarch_rc_begin_rma(&wqe, &tx, UCT_MONARCH_RC_OPCODE_WRITE,
                             remote_addr, rkey);
    uct_monarch_rc_add_op(&wqe, op, length);
    uct_monarch_rc_post(&wqe, &tx, 0);
    uct_monarch_rc_op_attach(tx.qp, op, UCT_MONARCH_RC_OP_BUFFER);
    return length;
}

UCT_MONARCH_INLINE ucs_status_t uct_monarch_rc_rma_zcopy_any(
        uct_ep_h ep, uct_monarch_rc_opcode_t opcode, const uct_iov_t *iov,
        size_t iovcnt, uint64_t remote_addr, uct_rkey_t rkey,
        uct_completion_t *comp)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);
    size_t max_iov         = (opcode == UCT_MONARCH_RC_OPCODE_READ) ?
                                     tx.iface->tx.max_read_iov :
                                     tx.iface->tx.max_iov;
    uct_monarch_rc_wqe_t wqe;
    ucs_status_t status;
    size_t length;

    if (ucs_unlikely(iovcnt > max_iov)) {
        return uct_monarch_refuse("iov count", iovcnt, max_iov);
    }

    status = uct_monarch_rc_enter(&tx, &tx.iface->tx.ops, comp != NULL);
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    uct_monarch_rc_begin_rma(&wqe, &tx, opcode, remote_addr, rkey);
    length = uct_monarch_rc_add_iov(&wqe, iov, iovcnt);
    if (ucs_unlikely(length - 1 >= tx.iface->tx.max_zcopy)) {
        return (length == 0) ? UCS_OK :
                               uct_monarch_refuse("length", length,
                                                  tx.iface->tx.max_zcopy);
    }

    return uct_monarch_rc_post_zcopy(&wqe, &tx, comp);
}

/* Whether it is one piece that can go now, and the user waits for it. */
UCT_MONARCH_INLINE int
uct_monarch_rc_is_one_piece(uct_ep_h ep, const uct_iov_t *iov, size_t iovcnt,
                            const uct_completion_t *comp)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);

    return ucs_likely(iovcnt == 1) && ucs_likely(comp != NULL) &&
           uct_monarch_rc_is_open(&tx) &&
           uct_monarch_rc_has_stock(&tx.iface->tx.ops, 1) &&
           ucs_likely(iov->count == 1) &&
           ucs_likely(iov->length - 1 < tx.iface->tx.max_zcopy);
}

UCT_MONARCH_INLINE ucs_status_t uct_monarch_rc_rma_piece(
        uct_ep_h ep, uct_monarch_rc_opcode_t opcode, const uct_iov_t *iov,
        uint64_t remote_addr, uct_rkey_t rkey, uct_completion_t *comp)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);
    uct_monarch_rc_wqe_t wqe;

    uct_monarch_rc_begin_rma(&wqe, &tx, opcode, remote_addr, rkey);
    uct_monarch_rc_add_piece(&wqe, iov->buffer, iov->length, iov->memh);
    return uct_monarch_rc_post_zcopy(&wqe, &tx, comp);
}

static UCS_F_NOINLINE ucs_status_t uct_monarch_rc_put_zcopy_any(
        uct_ep_h ep, const uct_iov_t *iov, size_t iovcnt, uint64_t remote_addr,
        uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_monarch_rc_rma_zcopy_any(ep, UCT_MONARCH_RC_OPCODE_WRITE, iov,
                                        iovcnt, remote_addr, rkey, comp);
}

static ucs_status_t
uct_monarch_rc_put_zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t iovcnt,
                         uint64_t remote_addr, uct_rkey_t rkey,
                         uct_completion_t *comp)
{
    return uct_monarch_rc_is_one_piece(ep, iov, iovcnt, comp) ?
                   uct_monarch_rc_rma_piece(ep, UCT_MONARCH_RC_OPCODE_WRITE,
                                            iov, remote_addr, rkey, comp) :
                   uct_monarch_rc_put_zcopy_any(ep, iov, iovcnt, remote_addr,
                                                rkey, comp);
}

static UCS_F_NOINLINE ucs_status_t uct_monarch_rc_get_zcopy_any(
        uct_ep_h ep, const uct_iov_t *iov, size_t iovcnt, uint64_t remote_addr,
        uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_monarch_rc_rma_zcopy_any(ep, UCT_MONARCH_RC_OPCODE_READ, iov,
                                        iovcnt, remote_addr, rkey, comp);
}

static ucs_status_t
uct_monarch_rc_get_zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t iovcnt,
                         uint64_t remote_addr, uct_rkey_t rkey,
                         uct_completion_t *comp)
{
    return uct_monarch_rc_is_one_piece(ep, iov, iovcnt, comp) ?
                   uct_monarch_rc_rma_piece(ep, UCT_MONARCH_RC_OPCODE_READ, iov,
                                            remote_addr, rkey, comp) :
                   uct_monarch_rc_get_zcopy_any(ep, iov, iovcnt, remote_addr,
                                                rkey, comp);
}

static ucs_status_t
uct_monarch_rc_get_bcopy(uct_ep_h ep, uct_unpack_callback_t unpack, void *arg,
                         size_t length, uint64_t remote_addr, uct_rkey_t rkey,
                         uct_completion_t *comp)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);
    uct_monarch_rc_wqe_t wqe;
    uct_monarch_rc_op_t *op;
    ucs_status_t status;

    if (ucs_unlikely(length > tx.iface->settings.seg_size)) {
        return uct_monarch_refuse("length", length,
                                  tx.iface->settings.seg_size);
    }

    status = uct_monarch_rc_enter(&tx, &tx.iface->tx.buffers, 1);
    if (ucs_unlikely((status != UCS_OK) || (length == 0))) {
        return status;
    }

    op         = uct_monarch_rc_op_take(&tx.iface->tx.buffers);
    op->comp   = comp;
    op->unpack = unpack;
    op->arg    = arg;
    op->length = length;
    uct_monarch_rc_begin_rma(&wqe, &tx, UCT_MONARCH_RC_OPCODE_READ, remote_addr,
                             rkey);
    uct_monarch_rc_add_op(&wqe, op, length);
    uct_monarch_rc_post(&wqe, &tx, 1);
    uct_monarch_rc_op_attach(tx.qp, op, UCT_MONARCH_RC_OP_UNPACK);
    return UCS_INPROGRESS;
}

/* A posted atomic has no `result`. */
UCT_MONARCH_INLINE ucs_status_t
uct_monarch_rc_atomic(uct_ep_h ep, uct_monarch_rc_request_t request,
                      int is_fetch, uint64_t *result, uct_completion_t *comp)
{
    uct_monarch_rc_tx_t tx  = uct_monarch_rc_tx(ep);
    uct_monarch_rc_op_t *op = tx.iface->tx.sink;
    uct_monarch_rc_wqe_t wqe;
    ucs_status_t status;

    if (ucs_unlikely(!tx.iface->has_atomics)) {
        return UCS_ERR_UNSUPPORTED;
    }

    status = uct_monarch_rc_enter(&tx, &tx.iface->tx.ops, is_fetch);
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    if (is_fetch) {
        op       = uct_monarch_rc_op_take(&tx.iface->tx.ops);
        op->comp = comp;
        op->arg  = result;
    }

    tx.qp->is_dirty = 1;
    uct_monarch_rc_note_read(tx.iface, tx.qp);
    uct_monarch_rc_begin(&wqe, &tx, request);
    uct_monarch_rc_add_op(&wqe, op, sizeof(uint64_t));
    uct_monarch_rc_post(&wqe, &tx, is_fetch);
    if (!is_fetch) {
        return UCS_OK;
    }

    uct_monarch_rc_op_attach(tx.qp, op, UCT_MONARCH_RC_OP_FETCH);
    return UCS_INPROGRESS;
}

UCT_MONARCH_INLINE ucs_status_t uct_monarch_rc_atomic64(
        uct_ep_h ep, unsigned opcode, uint64_t value, uint64_t remote_addr,
        uct_rkey_t rkey, int is_fetch, uint64_t *result, uct_completion_t *comp)
{
    uct_monarch_rc_request_t request = {.opcode = UCT_MONARCH_RC_OPCODE_ADD,
                                        .remote_addr = remote_addr,
                                        .rkey        = rkey,
                                        .value       = value};

    return (opcode == UCT_ATOMIC_OP_ADD) ?
                   uct_monarch_rc_atomic(ep, request, is_fetch, result, comp) :
                   uct_monarch_rc_loop_start(uct_monarch_rc_ep(ep), opcode,
                                             value, result, remote_addr, rkey,
                                             comp);
}

static ucs_status_t
uct_monarch_rc_atomic64_post(uct_ep_h ep, unsigned opcode, uint64_t value,
                             uint64_t remote_addr, uct_rkey_t rkey)
{
    return uct_monarch_rc_atomic64(ep, opcode, value, remote_addr, rkey, 0,
                                   NULL, NULL);
}

static ucs_status_t
uct_monarch_rc_atomic64_fetch(uct_ep_h ep, unsigned opcode, uint64_t value,
                              uint64_t *result, uint64_t remote_addr,
                              uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_monarch_rc_atomic64(ep, opcode, value, remote_addr, rkey, 1,
                                   result, comp);
}

static ucs_status_t
uct_monarch_rc_atomic_cswap64(uct_ep_h ep, uint64_t compare, uint64_t swap,
                              uint64_t remote_addr, uct_rkey_t rkey,
                              uint64_t *result, uct_completion_t *comp)
{
    uct_monarch_rc_request_t request = {.opcode = UCT_MONARCH_RC_OPCODE_CSWAP,
                                        .remote_addr = remote_addr,
                                        .rkey        = rkey,
                                        .value       = swap,
                                        .compare     = compare};

    return uct_monarch_rc_atomic(ep, request, 1, result, comp);
}

static void uct_monarch_rc_set_ops(uct_iface_ops_t *ops)
{
    ops->ep_am_short       = uct_monarch_rc_am_short;
    ops->ep_am_short_iov   = uct_monarch_rc_am_short_iov;
    ops->ep_am_bcopy       = uct_monarch_rc_am_bcopy;
    ops->ep_am_zcopy       = uct_monarch_rc_am_zcopy;
    ops->ep_put_short      = uct_monarch_rc_put_short;
    ops->ep_put_bcopy      = uct_monarch_rc_put_bcopy;
    ops->ep_put_zcopy      = uct_monarch_rc_put_zcopy;
    ops->ep_get_bcopy      = uct_monarch_rc_get_bcopy;
    ops->ep_get_zcopy      = uct_monarch_rc_get_zcopy;
    ops->ep_atomic64_post  = uct_monarch_rc_atomic64_post;
    ops->ep_atomic64_fetch = uct_monarch_rc_atomic64_fetch;
    ops->ep_atomic_cswap64 = uct_monarch_rc_atomic_cswap64;
}

const uct_monarch_rc_sender_t UCT_MONARCH_RC_SENDER = {
        .set_ops = uct_monarch_rc_set_ops,
        .post    = uct_monarch_rc_post_control};

#endif
