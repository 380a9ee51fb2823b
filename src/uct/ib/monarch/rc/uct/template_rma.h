/* SPDX-License-Identifier: BSD-3-Clause */

/* Part of template.h: put and get. */

#ifndef UCT_MONARCH_RC_TEMPLATE_RMA_H_
#define UCT_MONARCH_RC_TEMPLATE_RMA_H_

#include "rc/uct/short.h"
#include "rc/uct/template_post.h"

static UCS_F_ALWAYS_INLINE int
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

static UCS_F_NOINLINE ucs_status_t
uct_monarch_rc_put_short_small(uct_ep_h ep, const void *buffer, unsigned length,
                               uint64_t remote_addr, uct_rkey_t rkey)
{
    return (uct_monarch_rc_is_small(length) &&
            uct_monarch_rc_try_put_short(ep, buffer, length, remote_addr,
                                         rkey)) ?
                   UCS_OK :
                   uct_monarch_rc_put_short_any(ep, buffer, length, remote_addr,
                                                rkey);
}

/* Most are of one word: a flag, a counter or an element. */
static ucs_status_t
uct_monarch_rc_put_short(uct_ep_h ep, const void *buffer, unsigned length,
                         uint64_t remote_addr, uct_rkey_t rkey)
{
    return (ucs_likely(length == sizeof(uint64_t)) &&
            uct_monarch_rc_try_put_short(ep, buffer, sizeof(uint64_t),
                                         remote_addr, rkey)) ?
                   UCS_OK :
           uct_monarch_rc_is_small(length) ?
                   uct_monarch_rc_put_short_small(ep, buffer, length,
                                                  remote_addr, rkey) :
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
    uct_monarch_rc_post_op(&wqe, &tx, op, UCT_MONARCH_RC_OP_BUFFER);
    return length;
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

/* Returns whether it was the common case. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_rc_try_rma_zcopy(uct_ep_h ep, uct_monarch_rc_opcode_t opcode,
                             const uct_iov_t *iov, size_t iovcnt,
                             uint64_t remote_addr, uct_rkey_t rkey,
                             uct_completion_t *comp)
{
    uct_monarch_rc_tx_t tx = uct_monarch_rc_tx(ep);
    uct_monarch_rc_wqe_t wqe;
    uct_monarch_rc_op_t *op;
    size_t length;

    if (!uct_monarch_rc_is_one_piece(&tx, iov, iovcnt, comp)) {
        return 0;
    }

    length = iov->length;
    if (ucs_unlikely(length - 1 >= tx.iface->tx.max_zcopy)) {
        return 0;
    }

    op       = uct_monarch_rc_op_take(&tx.iface->tx.ops);
    op->comp = comp;
    uct_monarch_rc_enqueue(&tx, op, UCT_MONARCH_RC_OP_NOTIFY);
    uct_monarch_rc_begin_rma(&wqe, &tx, opcode, remote_addr, rkey);
    uct_monarch_rc_add_piece(&wqe, iov->buffer, length, iov->memh);
    op->end = uct_monarch_rc_wqe_end(&wqe);
    uct_monarch_rc_post(&wqe, &tx, 1);
    return 1;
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
    return uct_monarch_rc_try_rma_zcopy(ep, UCT_MONARCH_RC_OPCODE_WRITE, iov,
                                        iovcnt, remote_addr, rkey, comp) ?
                   UCS_INPROGRESS :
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
    return uct_monarch_rc_try_rma_zcopy(ep, UCT_MONARCH_RC_OPCODE_READ, iov,
                                        iovcnt, remote_addr, rkey, comp) ?
                   UCS_INPROGRESS :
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
