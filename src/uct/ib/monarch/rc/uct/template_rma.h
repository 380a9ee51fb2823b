/* SPDX-License-Identifier: BSD-3-Clause */

/* Part of template.h: put and get. */

#ifndef UCT_MONARCH_RC_TEMPLATE_RMA_H_
#define UCT_MONARCH_RC_TEMPLATE_RMA_H_

#include "rc/uct/short.h"
#include "rc/uct/template_post.h"

static UCS_F_ALWAYS_INLINE int
uct_monarch_rc_may_put_inline(const uct_monarch_rc_tx_t *tx, unsigned length)
{
    return uct_monarch_rc_is_open(tx) &&
           ucs_likely(length - 1 < tx->iface->tx.max_inline);
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_monarch_rc_put_inline(
        const uct_monarch_rc_tx_t *tx, const void *buffer, unsigned length,
        uint64_t remote_addr, uct_rkey_t rkey, int is_straight)
{
    uct_monarch_rc_wqe_t wqe;

    uct_monarch_rc_begin_rma(&wqe, tx, UCT_MONARCH_RC_OPCODE_WRITE, remote_addr,
                             rkey);
    if (is_straight) {
        uct_monarch_rc_wqe_set_straight(&wqe);
    }

    uct_monarch_rc_wqe_inline(&wqe, NULL, 0, buffer, length);
    uct_monarch_rc_post(&wqe, tx, 0);
    return UCS_OK;
}

static UCS_F_NOINLINE ucs_status_t
uct_monarch_rc_put_short_any(uct_ep_h ep, const void *buffer, unsigned length,
                             uint64_t remote_addr, uct_rkey_t rkey)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);

    return uct_monarch_rc_may_put_inline(&tx, length) ?
                   uct_monarch_rc_put_inline(&tx, buffer, length, remote_addr,
                                             rkey, 0) :
                   uct_monarch_rc_put_short_slow(ep, buffer, length,
                                                 remote_addr, rkey);
}

static UCS_F_NOINLINE ucs_status_t
uct_monarch_rc_put_short_small(uct_ep_h ep, const void *buffer, unsigned length,
                               uint64_t remote_addr, uct_rkey_t rkey)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);

    uct_monarch_rc_assume(uct_monarch_rc_is_small(length));
    return uct_monarch_rc_may_put_inline(&tx, length) ?
                   uct_monarch_rc_put_inline(&tx, buffer, length, remote_addr,
                                             rkey, 1) :
                   uct_monarch_rc_put_short_any(ep, buffer, length, remote_addr,
                                                rkey);
}

static UCS_F_NOINLINE ucs_status_t
uct_monarch_rc_put_short_large(uct_ep_h ep, const void *buffer, unsigned length,
                               uint64_t remote_addr, uct_rkey_t rkey)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);

    uct_monarch_rc_assume(!uct_monarch_rc_is_small(length));
    return (uct_monarch_rc_may_put_inline(&tx, length) &&
            uct_monarch_rc_txq_is_straight(tx.iface, &tx.conn->txq)) ?
                   uct_monarch_rc_put_inline(&tx, buffer, length, remote_addr,
                                             rkey, 1) :
                   uct_monarch_rc_put_short_any(ep, buffer, length, remote_addr,
                                                rkey);
}

static ucs_status_t
uct_monarch_rc_put_short(uct_ep_h ep, const void *buffer, unsigned length,
                         uint64_t remote_addr, uct_rkey_t rkey)
{
    uct_monarch_rc_tx_t tx;

    /* Most are of one word: a flag, a counter or an element. */
    if (ucs_unlikely(length != sizeof(uint64_t))) {
        return uct_monarch_rc_is_small(length) ?
                       uct_monarch_rc_put_short_small(ep, buffer, length,
                                                      remote_addr, rkey) :
                       uct_monarch_rc_put_short_large(ep, buffer, length,
                                                      remote_addr, rkey);
    }

    tx = uct_monarch_rc_tx(ep);
    return uct_monarch_rc_may_put_inline(&tx, sizeof(uint64_t)) ?
                   uct_monarch_rc_put_inline(&tx, buffer, sizeof(uint64_t),
                                             remote_addr, rkey, 1) :
                   uct_monarch_rc_put_short_any(ep, buffer, sizeof(uint64_t),
                                                remote_addr, rkey);
}

static ssize_t uct_monarch_rc_put_bcopy(uct_ep_h ep, uct_pack_callback_t pack,
                                        void *arg, uint64_t remote_addr,
                                        uct_rkey_t rkey)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);
    uct_monarch_rc_wqe_t wqe;
    uct_monarch_rc_op_t *op;
    size_t length;

    if (!uct_monarch_rc_is_open(&tx) ||
        !uct_monarch_rc_has_element(&tx.iface->tx.buffers, 1)) {
        return uct_monarch_rc_put_bcopy_slow(ep, pack, arg, remote_addr, rkey);
    }

    op       = uct_monarch_rc_op_take(&tx.iface->tx.buffers);
    op->arg  = tx.iface;
    op->conn = tx.conn;
    length   = pack(uct_monarch_rc_op_data(op), arg);
    if (ucs_unlikely(length == 0)) {
        uct_monarch_pool_put(&op->super);
        return 0;
    }

    tx = uct_monarch_rc_admitted(op->arg, op->conn);
    uct_monarch_rc_begin_rma(&wqe, &tx, UCT_MONARCH_RC_OPCODE_WRITE,
                             remote_addr, rkey);
    uct_monarch_rc_add_op(&wqe, op, length);
    return uct_monarch_rc_post_op(&wqe, &tx, op, UCT_MONARCH_RC_OP_BUFFER);
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_monarch_rc_rma_zcopy_any(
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

static UCS_F_ALWAYS_INLINE int
uct_monarch_rc_is_rma_piece(const uct_monarch_rc_tx_t *tx, const uct_iov_t *iov,
                            size_t iovcnt, const uct_completion_t *comp)
{
    return uct_monarch_rc_is_open(tx) &&
           uct_monarch_rc_is_one_piece(tx, iov, iovcnt, comp) &&
           ucs_likely(iov->length - 1 < tx->iface->tx.max_zcopy);
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_monarch_rc_rma_piece(uct_monarch_rc_tx_t tx, uct_monarch_rc_opcode_t opcode,
                         const uct_iov_t *iov, uint64_t remote_addr,
                         uct_rkey_t rkey, uct_completion_t *comp)
{
    uct_monarch_rc_wqe_t wqe;

    uct_monarch_rc_notify_next(&tx, comp);
    uct_monarch_rc_begin_rma(&wqe, &tx, opcode, remote_addr, rkey);
    uct_monarch_rc_add_piece(&wqe, iov->buffer, iov->length, iov->memh);
    uct_monarch_rc_post(&wqe, &tx, 1);
    return UCS_INPROGRESS;
}

static UCT_MONARCH_RC_NOW ucs_status_t uct_monarch_rc_put_zcopy_now(
        uct_monarch_rc_iface_t *iface, const uct_iov_t *iov,
        uct_monarch_rc_conn_t *conn, uint64_t remote_addr, uct_rkey_t rkey,
        uct_completion_t *comp)
{
    return uct_monarch_rc_rma_piece(uct_monarch_rc_admitted(iface, conn),
                                    UCT_MONARCH_RC_OPCODE_WRITE, iov,
                                    remote_addr, rkey, comp);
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
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);

    return uct_monarch_rc_is_rma_piece(&tx, iov, iovcnt, comp) ?
                   uct_monarch_rc_put_zcopy_now(tx.iface, iov, tx.conn,
                                                remote_addr, rkey, comp) :
                   uct_monarch_rc_put_zcopy_any(ep, iov, iovcnt, remote_addr,
                                                rkey, comp);
}

static UCT_MONARCH_RC_NOW ucs_status_t uct_monarch_rc_get_zcopy_now(
        uct_monarch_rc_iface_t *iface, const uct_iov_t *iov,
        uct_monarch_rc_conn_t *conn, uint64_t remote_addr, uct_rkey_t rkey,
        uct_completion_t *comp)
{
    return uct_monarch_rc_rma_piece(uct_monarch_rc_admitted(iface, conn),
                                    UCT_MONARCH_RC_OPCODE_READ, iov,
                                    remote_addr, rkey, comp);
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
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);

    return uct_monarch_rc_is_rma_piece(&tx, iov, iovcnt, comp) ?
                   uct_monarch_rc_get_zcopy_now(tx.iface, iov, tx.conn,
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

    if (!uct_monarch_rc_is_open(&tx) ||
        !uct_monarch_rc_has_element(&tx.iface->tx.buffers, 1) ||
        ucs_unlikely(length - 1 >= tx.iface->settings.seg_size)) {
        return uct_monarch_rc_get_bcopy_slow(ep, unpack, arg, length,
                                             remote_addr, rkey, comp);
    }

    op         = uct_monarch_rc_op_take(&tx.iface->tx.buffers);
    op->comp   = comp;
    op->unpack = unpack;
    op->arg    = arg;
    op->length = length;
    uct_monarch_rc_begin_rma(&wqe, &tx, UCT_MONARCH_RC_OPCODE_READ, remote_addr,
                             rkey);
    uct_monarch_rc_add_op(&wqe, op, length);
    uct_monarch_rc_post_op(&wqe, &tx, op, UCT_MONARCH_RC_OP_UNPACK);
    return UCS_INPROGRESS;
}

static void uct_monarch_rc_post_read(uct_monarch_rc_conn_t *conn,
                                     const struct ibv_sge *piece,
                                     uint64_t remote_addr, uct_rkey_t rkey,
                                     int is_last)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_conn_tx(conn);
    uct_monarch_rc_wqe_t wqe;

    uct_monarch_rc_begin_rma(&wqe, &tx, UCT_MONARCH_RC_OPCODE_READ, remote_addr,
                             rkey);
    uct_monarch_rc_wqe_buffer(&wqe, piece->addr, piece->length, piece->lkey);
    uct_monarch_rc_post(&wqe, &tx, is_last);
    uct_monarch_rc_batch_end(tx.iface);
}

#endif
