/* SPDX-License-Identifier: BSD-3-Clause */

/* Part of template.h: active messages. */

#ifndef UCT_MONARCH_RC_TEMPLATE_AM_H_
#define UCT_MONARCH_RC_TEMPLATE_AM_H_

#include "base/copy.h"
#include "base/ep.h"
#include "rc/uct/short.h"
#include "rc/uct/template_post.h"
#include "ucx/wireup.h"

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_send_inline(const uct_monarch_rc_tx_t *tx, uint32_t word,
                           const void *head, size_t head_length,
                           const void *tail, size_t tail_length)
{
    uct_monarch_rc_wqe_t wqe;

    uct_monarch_rc_begin_send(&wqe, tx, word);
    uct_monarch_rc_wqe_inline(&wqe, head, head_length, tail, tail_length);
    uct_monarch_rc_post(&wqe, tx, 0);
}

/* `op` is a send buffer that holds the message. */
static UCS_F_ALWAYS_INLINE size_t
uct_monarch_rc_send_op(const uct_monarch_rc_tx_t *tx, uint32_t word,
                       uct_monarch_rc_op_t *op, size_t length)
{
    uct_monarch_rc_wqe_t wqe;

    uct_monarch_rc_begin_send(&wqe, tx, word);
    uct_monarch_rc_add_op(&wqe, op, length);
    return uct_monarch_rc_post_op(&wqe, tx, op, UCT_MONARCH_RC_OP_BUFFER);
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
uct_monarch_rc_am_short_any(uct_ep_h ep, uint8_t id, uint64_t header,
                            const void *payload, unsigned length)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);
    size_t total           = sizeof(header) + length;
    size_t max             = uct_monarch_rc_iface_max_short(tx.iface);
    int is_buffered        = total > tx.iface->tx.max_inline;
    uct_monarch_rc_op_t *op;
    uint64_t *message;
    int64_t word;

    if (ucs_unlikely(total > max)) {
        return uct_monarch_refuse("length", total, max);
    }

    word = uct_monarch_rc_enter_message(&tx, id, &tx.iface->tx.buffers,
                                        is_buffered);
    if (word < 0) {
        return word;
    } else if (!is_buffered) {
        uct_monarch_rc_send_inline(&tx, word, &header, sizeof(header), payload,
                                   length);
        return UCS_OK;
    }

    op       = uct_monarch_rc_op_take(&tx.iface->tx.buffers);
    message  = uct_monarch_rc_op_data(op);
    *message = header;
    uct_monarch_copy(message + 1, payload, length);
    uct_monarch_rc_send_op(&tx, word, op, total);
    return UCS_OK;
}

static UCS_F_ALWAYS_INLINE int
uct_monarch_rc_try_am_short(uct_ep_h ep, uint8_t id, uint64_t header,
                            const void *payload, unsigned length)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);
    uct_monarch_rc_wqe_t wqe;

    if (!uct_monarch_rc_is_open_to_messages(&tx) ||
        ucs_unlikely(sizeof(header) + length > tx.iface->tx.max_inline) ||
        ucs_unlikely(id >= UCT_AM_ID_MAX) ||
        !(uct_monarch_rc_is_small(length) ||
          uct_monarch_rc_txq_is_straight(tx.iface, &tx.conn->txq))) {
        return 0;
    }

    uct_monarch_rc_begin_send(&wqe, &tx, id);
    uct_monarch_rc_wqe_set_straight(&wqe);
    uct_monarch_rc_wqe_inline(&wqe, &header, sizeof(header), payload, length);
    uct_monarch_rc_post(&wqe, &tx, 0);
    return 1;
}

static UCS_F_NOINLINE ucs_status_t
uct_monarch_rc_am_short_large(uct_ep_h ep, uint8_t id, uint64_t header,
                              const void *payload, unsigned length)
{
    uct_monarch_rc_assume(!uct_monarch_rc_is_small(length));
    return uct_monarch_rc_try_am_short(ep, id, header, payload, length) ?
                   UCS_OK :
                   uct_monarch_rc_am_short_any(ep, id, header, payload, length);
}

static UCS_F_NOINLINE ucs_status_t
uct_monarch_rc_am_short_small(uct_ep_h ep, uint8_t id, uint64_t header,
                              const void *payload, unsigned length)
{
    uct_monarch_rc_assume(uct_monarch_rc_is_small(length));
    return uct_monarch_rc_try_am_short(ep, id, header, payload, length) ?
                   UCS_OK :
                   uct_monarch_rc_am_short_any(ep, id, header, payload, length);
}

/* With no payload, or one word of it, the compiler knows the whole request. */
static UCS_F_NOINLINE ucs_status_t uct_monarch_rc_am_short_word(
        uct_ep_h ep, uint8_t id, uint64_t header, const void *payload)
{
    return uct_monarch_rc_try_am_short(ep, id, header, payload,
                                       sizeof(uint64_t)) ?
                   UCS_OK :
                   uct_monarch_rc_am_short_any(ep, id, header, payload,
                                               sizeof(uint64_t));
}

static UCS_F_NOINLINE ucs_status_t uct_monarch_rc_am_short_bare(uct_ep_h ep,
                                                                uint8_t id,
                                                                uint64_t header)
{
    return uct_monarch_rc_try_am_short(ep, id, header, NULL, 0) ?
                   UCS_OK :
                   uct_monarch_rc_am_short_any(ep, id, header, NULL, 0);
}

static ucs_status_t
uct_monarch_rc_am_short(uct_ep_h ep, uint8_t id, uint64_t header,
                        const void *payload, unsigned length)
{
    if (length == 0) {
        return uct_monarch_rc_am_short_bare(ep, id, header);
    } else if (length == sizeof(uint64_t)) {
        return uct_monarch_rc_am_short_word(ep, id, header, payload);
    }

    return uct_monarch_rc_is_small(length) ?
                   uct_monarch_rc_am_short_small(ep, id, header, payload,
                                                 length) :
                   uct_monarch_rc_am_short_large(ep, id, header, payload,
                                                 length);
}

static UCT_MONARCH_COLD ssize_t
uct_monarch_rc_send_empty(uct_monarch_rc_op_t *op)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_admitted(op->arg, op->conn);

    uct_monarch_rc_send_op(&tx, op->length, op, 0);
    return 0;
}

static UCT_MONARCH_RC_NOW ssize_t
uct_monarch_rc_am_bcopy_now(uct_monarch_rc_op_t *op, size_t length)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_admitted(op->arg, op->conn);

    if (ucs_unlikely(length == 0)) {
        return uct_monarch_rc_send_empty(op);
    }

    return uct_monarch_rc_send_op(&tx, op->length, op, length);
}

static UCS_F_NOINLINE ssize_t
uct_monarch_rc_am_bcopy_any(uct_ep_h ep, uint8_t id, uct_pack_callback_t pack,
                            void *arg, unsigned flags)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);
    int64_t word =
            uct_monarch_rc_enter_message(&tx, id, &tx.iface->tx.buffers, 1);
    uct_monarch_rc_op_t *op;
    size_t lead = tx.iface->super.receiver.lead;
    size_t length;

    if (flags & UCT_SEND_FLAG_PEER_CHECK) {
        uct_monarch_ep_watch(&tx.ep->super);
    }

    if (word < 0) {
        return word;
    }

    op     = uct_monarch_rc_op_take(&tx.iface->tx.buffers);
    length = pack(uct_monarch_rc_op_data(op), arg);
    if (uct_monarch_is_watchful_wireup(
                id, flags,
                UCS_PTR_BYTE_OFFSET(uct_monarch_rc_op_data(op), lead),
                length - lead)) {
        uct_monarch_ep_watch(&tx.ep->super);
    }

    uct_monarch_rc_send_op(&tx, word, op, length);
    return length;
}

static ssize_t uct_monarch_rc_am_bcopy(uct_ep_h ep, uint8_t id,
                                       uct_pack_callback_t pack, void *arg,
                                       unsigned flags)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);
    uct_monarch_rc_op_t *op;

    if (!uct_monarch_rc_is_open_to_messages(&tx) ||
        !uct_monarch_rc_has_element(&tx.iface->tx.buffers, 1) ||
        ucs_unlikely(id >= UCT_AM_ID_MAX) ||
        ucs_unlikely(flags & UCT_MONARCH_SEND_FLAGS_WATCH)) {
        return uct_monarch_rc_am_bcopy_any(ep, id, pack, arg, flags);
    }

    /* What is needed after the callback waits in `op`, and in no register. */
    op         = uct_monarch_rc_op_take(&tx.iface->tx.buffers);
    op->arg    = tx.iface;
    op->conn   = tx.conn;
    op->length = id;
    return uct_monarch_rc_am_bcopy_now(op,
                                       pack(uct_monarch_rc_op_data(op), arg));
}

static UCS_F_NOINLINE ucs_status_t uct_monarch_rc_am_zcopy_any(
        uct_ep_h ep, uint8_t id, const void *header, unsigned header_length,
        const uct_iov_t *iov, size_t iovcnt, unsigned flags,
        uct_completion_t *comp)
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
    uct_monarch_rc_post_op(&wqe, &tx, op,
                           (comp != NULL) ? UCT_MONARCH_RC_OP_NOTIFY :
                                            UCT_MONARCH_RC_OP_BUFFER);
    return UCS_INPROGRESS;
}

/* Returns whether it was the common case. Its header has to be small. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_rc_try_am_zcopy(uct_ep_h ep, uint8_t id, const void *header,
                            unsigned header_length, const uct_iov_t *iov,
                            size_t iovcnt, uct_completion_t *comp)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);
    uct_monarch_rc_wqe_t wqe;

    if (!UCT_MONARCH_RC_WQE_MIXES ||
        ucs_unlikely(header_length - 1 >= tx.iface->tx.max_inline_header) ||
        !uct_monarch_rc_is_open_to_messages(&tx) ||
        !uct_monarch_rc_is_one_piece(&tx, iov, iovcnt, comp) ||
        ucs_unlikely(iov->length - 1 >=
                     tx.iface->settings.seg_size - header_length) ||
        ucs_unlikely(id >= UCT_AM_ID_MAX) ||
        ucs_unlikely(tx.iface->tx.max_iov < 2)) {
        return 0;
    }

    uct_monarch_rc_notify_next(&tx, comp);
    uct_monarch_rc_begin_send(&wqe, &tx, id);
    uct_monarch_rc_wqe_set_straight(&wqe);
    uct_monarch_rc_wqe_inline(&wqe, NULL, 0, header, header_length);
    uct_monarch_rc_add_piece(&wqe, iov->buffer, iov->length, iov->memh);
    uct_monarch_rc_post(&wqe, &tx, 1);
    return 1;
}

static UCS_F_NOINLINE ucs_status_t uct_monarch_rc_am_zcopy_small(
        uct_ep_h ep, uint8_t id, const void *header, unsigned header_length,
        const uct_iov_t *iov, size_t iovcnt, unsigned flags,
        uct_completion_t *comp)
{
    return (uct_monarch_rc_is_small(header_length) &&
            uct_monarch_rc_try_am_zcopy(ep, id, header, header_length, iov,
                                        iovcnt, comp)) ?
                   UCS_INPROGRESS :
                   uct_monarch_rc_am_zcopy_any(ep, id, header, header_length,
                                               iov, iovcnt, flags, comp);
}

/* A tag, or the header of one of UCP's active messages, is one word. */
static ucs_status_t
uct_monarch_rc_am_zcopy(uct_ep_h ep, uint8_t id, const void *header,
                        unsigned header_length, const uct_iov_t *iov,
                        size_t iovcnt, unsigned flags, uct_completion_t *comp)
{
    return (ucs_likely(header_length == sizeof(uint64_t)) &&
            uct_monarch_rc_try_am_zcopy(ep, id, header, sizeof(uint64_t), iov,
                                        iovcnt, comp)) ?
                   UCS_INPROGRESS :
                   uct_monarch_rc_am_zcopy_small(ep, id, header, header_length,
                                                 iov, iovcnt, flags, comp);
}

#endif
