/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/send.h"
#include "base/copy.h"
#include "base/ep.h"
#include "srd/complete.h"
#include "srd/gate.h"
#include "ucx/wireup.h"

static UCS_F_ALWAYS_INLINE int
uct_monarch_srd_is_open(const uct_monarch_srd_ep_t *ep, unsigned needs)
{
    const uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);
    int credits = (needs & UCT_MONARCH_SRD_NEEDS_CREDIT) ? ep->credits : 0;

    return ucs_likely((ep->available | credits | iface->tx.available) >= 0) &&
           (!(needs & UCT_MONARCH_SRD_NEEDS_BUFFER) ||
            ucs_likely(iface->tx.buffers.free != NULL));
}

/* What a burst holds may be just what is to make room, or to bring credits. */
static UCS_F_NOINLINE ucs_status_t
uct_monarch_srd_admit(uct_monarch_srd_ep_t *ep, unsigned needs)
{
    ucs_status_t status = uct_monarch_srd_ep_admit(ep, needs);

    if (status != UCS_OK) {
        uct_monarch_srd_end_burst(uct_monarch_srd_ep_iface(ep));
    }

    return status;
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_monarch_srd_enter(uct_monarch_srd_ep_t *ep, unsigned needs)
{
    return uct_monarch_srd_is_open(ep, needs) ?
                   UCS_OK :
                   uct_monarch_srd_admit(ep, needs);
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_monarch_srd_enter_message(
        uct_monarch_srd_ep_t *ep, uint8_t id, unsigned needs)
{
    return ucs_unlikely(id >= UCT_AM_ID_MAX) ?
                   uct_monarch_refuse("active message id", id,
                                      UCT_AM_ID_MAX - 1) :
                   uct_monarch_srd_enter(ep,
                                         needs | UCT_MONARCH_SRD_NEEDS_CREDIT);
}

static UCS_F_ALWAYS_INLINE uct_monarch_srd_op_t *
uct_monarch_srd_begin(uct_monarch_srd_ep_t *ep, uct_monarch_srd_op_kind_t kind)
{
    uct_monarch_srd_op_t *op =
            uct_monarch_srd_op_take(uct_monarch_srd_ep_iface(ep), &ep->path);

    --ep->available;
    op->ep    = ep;
    op->stamp = ep->stamp;
    op->kind  = kind;
    return op;
}

static UCS_F_ALWAYS_INLINE uct_monarch_efa_buffer_t
uct_monarch_srd_piece(uint64_t address, size_t length, uint32_t lkey)
{
    return (uct_monarch_efa_buffer_t){length, lkey & UCT_MONARCH_EFA_LKEY_MASK,
                                      address};
}

static UCS_F_ALWAYS_INLINE uct_monarch_efa_buffer_t
uct_monarch_srd_own_piece(const uct_monarch_srd_op_t *op, size_t length)
{
    return uct_monarch_srd_piece((uintptr_t)op->data, length, op->super.lkey);
}

static UCS_F_ALWAYS_INLINE uct_monarch_efa_buffer_t
uct_monarch_srd_pool_piece(uct_monarch_buffer_t *buffer, size_t length)
{
    return uct_monarch_srd_piece((uintptr_t)uct_monarch_srd_buffer_data(buffer),
                                 length, buffer->lkey);
}

static UCS_F_ALWAYS_INLINE uct_monarch_efa_buffer_t uct_monarch_srd_user_piece(
        const uct_monarch_memh_t *memh, const void *buffer, size_t length)
{
    return uct_monarch_srd_piece(uct_monarch_local_address(memh, buffer),
                                 length, memh->lkey);
}

/* `count` is of buffers, or with UCT_MONARCH_EFA_INLINE of bytes. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_srd_post_message(uct_monarch_srd_ep_t *ep, uct_monarch_srd_op_t *op,
                             uint8_t id, unsigned flags, unsigned count,
                             size_t length)
{
    op->wqe.count     = count;
    op->wqe.immediate = ep->immediate | (id << UCT_MONARCH_SRD_ID_SHIFT);
    ep->immediate += UCS_BIT(UCT_MONARCH_SRD_SEQUENCE_SHIFT);
    --ep->credits;
    uct_monarch_srd_post_sized(
            uct_monarch_srd_ep_iface(ep), op,
            UCT_MONARCH_EFA_SEND | UCT_MONARCH_EFA_IMMEDIATE | flags, length);
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_srd_post_rdma(uct_monarch_srd_ep_t *ep, uct_monarch_srd_op_t *op,
                          unsigned opcode, uct_monarch_efa_buffer_t local,
                          uint64_t remote_addr, uct_rkey_t rkey)
{
    op->wqe.count  = 1;
    op->wqe.local  = local;
    op->wqe.remote = (uct_monarch_efa_buffer_t){
            local.length, rkey, uct_monarch_remote_address(remote_addr, rkey)};
    uct_monarch_srd_post_sized(uct_monarch_srd_ep_iface(ep), op, opcode,
                               local.length);
}

static UCS_F_NOINLINE ucs_status_t uct_monarch_srd_am_short_iov(
        uct_ep_h tl_ep, uint8_t id, const uct_iov_t *iov, size_t iovcnt)
{
    uct_monarch_srd_ep_t *ep = uct_monarch_srd_ep(tl_ep);
    size_t length            = uct_monarch_iov_length(iov, iovcnt);
    uct_monarch_srd_op_t *op;
    ucs_status_t status;

    if (ucs_unlikely(length > UCT_MONARCH_SRD_MAX_SHORT)) {
        return uct_monarch_refuse("length", length, UCT_MONARCH_SRD_MAX_SHORT);
    }

    status = uct_monarch_srd_enter_message(ep, id, 0);
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    op = uct_monarch_srd_begin(ep, UCT_MONARCH_SRD_OP_PLAIN);
    if (length <= uct_monarch_srd_ep_iface(ep)->tx.max_inline) {
        uct_monarch_gather(op->wqe.bytes, iov, iovcnt);
        uct_monarch_srd_post_message(ep, op, id, UCT_MONARCH_EFA_INLINE, length,
                                     0);
        return UCS_OK;
    }

    uct_monarch_gather(op->data, iov, iovcnt);
    op->wqe.buffers[0] = uct_monarch_srd_own_piece(op, length);
    uct_monarch_srd_post_message(ep, op, id, 0, 1, length);
    return UCS_OK;
}

/* Apart, so that the fast one has no registers to save. */
static UCS_F_NOINLINE ucs_status_t
uct_monarch_srd_am_short_slow(uct_ep_h ep, uint8_t id, uint64_t header,
                              const void *payload, unsigned length)
{
    const uct_iov_t iov[] = {
            {.buffer = &header, .length = sizeof(header), .count = 1},
            {.buffer = (void *)payload, .length = length, .count = 1}};

    return uct_monarch_srd_am_short_iov(ep, id, iov, 2);
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_monarch_srd_send_inline(uct_ep_h tl_ep, uint8_t id, uint64_t header,
                            const void *payload, unsigned length)
{
    uct_monarch_srd_ep_t *ep = uct_monarch_srd_ep(tl_ep);
    size_t total             = sizeof(header) + length;
    uct_monarch_srd_op_t *op;

    if (!uct_monarch_srd_is_open(ep, UCT_MONARCH_SRD_NEEDS_CREDIT) ||
        ucs_unlikely(total > uct_monarch_srd_ep_iface(ep)->tx.max_inline) ||
        ucs_unlikely(id >= UCT_AM_ID_MAX)) {
        return uct_monarch_srd_am_short_slow(tl_ep, id, header, payload,
                                             length);
    }

    op = uct_monarch_srd_begin(ep, UCT_MONARCH_SRD_OP_PLAIN);
    memcpy(op->wqe.bytes, &header, sizeof(header));
    uct_monarch_copy(op->wqe.bytes + sizeof(header), payload, length);
    uct_monarch_srd_post_message(ep, op, id, UCT_MONARCH_EFA_INLINE, total, 0);
    return UCS_OK;
}

static UCS_F_NOINLINE ucs_status_t
uct_monarch_srd_am_short_any(uct_ep_h ep, uint8_t id, uint64_t header,
                             const void *payload, unsigned length)
{
    return uct_monarch_srd_send_inline(ep, id, header, payload, length);
}

/* With no payload, or one word of it, the compiler knows the whole request. */
static ucs_status_t
uct_monarch_srd_am_short(uct_ep_h ep, uint8_t id, uint64_t header,
                         const void *payload, unsigned length)
{
    if (length == 0) {
        return uct_monarch_srd_send_inline(ep, id, header, NULL, 0);
    } else if (length == sizeof(uint64_t)) {
        return uct_monarch_srd_send_inline(ep, id, header, payload,
                                           sizeof(uint64_t));
    }

    return uct_monarch_srd_am_short_any(ep, id, header, payload, length);
}

static UCS_F_NOINLINE void
uct_monarch_srd_watch(uct_monarch_srd_ep_t *ep, uint8_t id, unsigned flags,
                      const void *message, size_t length)
{
    if ((flags & UCT_SEND_FLAG_PEER_CHECK) ||
        uct_monarch_is_watchful_wireup(id, flags, message, length)) {
        uct_monarch_ep_watch(&ep->super);
    }
}

static UCS_F_ALWAYS_INLINE size_t
uct_monarch_srd_send_buffer(uct_monarch_srd_ep_t *ep, uint8_t id,
                            uct_pack_callback_t pack, void *arg, unsigned flags)
{
    uct_monarch_buffer_t *buffer =
            uct_monarch_pool_take(&uct_monarch_srd_ep_iface(ep)->tx.buffers);
    size_t length = pack(uct_monarch_srd_buffer_data(buffer), arg);
    uct_monarch_srd_op_t *op;

    if (flags & UCT_MONARCH_SEND_FLAGS_WATCH) {
        uct_monarch_srd_watch(ep, id, flags,
                              uct_monarch_srd_buffer_data(buffer), length);
    }

    op                 = uct_monarch_srd_begin(ep, UCT_MONARCH_SRD_OP_BUFFER);
    op->buffer         = buffer;
    op->wqe.buffers[0] = uct_monarch_srd_pool_piece(buffer, length);
    uct_monarch_srd_post_message(ep, op, id, 0, length > 0, length);
    return length;
}

static UCS_F_NOINLINE ssize_t uct_monarch_srd_am_bcopy_slow(
        uct_monarch_srd_ep_t *ep, uint8_t id, uct_pack_callback_t pack,
        void *arg, unsigned flags)
{
    ucs_status_t status =
            uct_monarch_srd_enter_message(ep, id, UCT_MONARCH_SRD_NEEDS_BUFFER);

    if (status != UCS_OK) {
        uct_monarch_srd_watch(ep, id, flags, NULL, 0);
        return status;
    }

    return uct_monarch_srd_send_buffer(ep, id, pack, arg, flags);
}

static ssize_t uct_monarch_srd_am_bcopy(uct_ep_h tl_ep, uint8_t id,
                                        uct_pack_callback_t pack, void *arg,
                                        unsigned flags)
{
    uct_monarch_srd_ep_t *ep = uct_monarch_srd_ep(tl_ep);

    if (!uct_monarch_srd_is_open(ep, UCT_MONARCH_SRD_NEEDS_CREDIT |
                                             UCT_MONARCH_SRD_NEEDS_BUFFER) ||
        ucs_unlikely(id >= UCT_AM_ID_MAX) ||
        ucs_unlikely(flags & UCT_MONARCH_SEND_FLAGS_WATCH)) {
        return uct_monarch_srd_am_bcopy_slow(ep, id, pack, arg, flags);
    }

    return uct_monarch_srd_send_buffer(ep, id, pack, arg, 0);
}

static ucs_status_t
uct_monarch_srd_am_zcopy(uct_ep_h tl_ep, uint8_t id, const void *header,
                         unsigned header_length, const uct_iov_t *iov,
                         size_t iovcnt, unsigned flags, uct_completion_t *comp)
{
    uct_monarch_srd_ep_t *ep = uct_monarch_srd_ep(tl_ep);
    size_t segment           = uct_monarch_srd_ep_iface(ep)->settings.seg_size;
    size_t length            = (iovcnt > 0) ? uct_monarch_piece_length(iov) : 0;
    unsigned count           = 0;
    uct_monarch_srd_op_t *op;
    ucs_status_t status;

    if (ucs_unlikely(iovcnt > 1)) {
        return uct_monarch_refuse("iov count", iovcnt, 1);
    } else if (ucs_unlikely(header_length > UCT_MONARCH_SRD_MAX_SHORT)) {
        return uct_monarch_refuse("header length", header_length,
                                  UCT_MONARCH_SRD_MAX_SHORT);
    } else if (ucs_unlikely(length > segment - header_length)) {
        return uct_monarch_refuse("length", header_length + length, segment);
    }

    status = uct_monarch_srd_enter_message(ep, id, 0);
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    op       = uct_monarch_srd_begin(ep, UCT_MONARCH_SRD_OP_ZCOPY);
    op->comp = comp;
    if (header_length > 0) {
        uct_monarch_copy(op->data, header, header_length);
        op->wqe.buffers[count++] = uct_monarch_srd_own_piece(op, header_length);
    }

    if (length > 0) {
        op->wqe.buffers[count++] =
                uct_monarch_srd_user_piece(iov->memh, iov->buffer, length);
    }

    uct_monarch_srd_post_message(ep, op, id, 0, count, length);
    return UCS_INPROGRESS;
}

/* The device takes no inline data for a write. */
static UCS_F_ALWAYS_INLINE ucs_status_t
uct_monarch_srd_put_copy(uct_monarch_srd_ep_t *ep, const void *buffer,
                         unsigned length, uint64_t remote_addr, uct_rkey_t rkey)
{
    uct_monarch_srd_op_t *op =
            uct_monarch_srd_begin(ep, UCT_MONARCH_SRD_OP_PLAIN);

    uct_monarch_copy(op->data, buffer, length);
    uct_monarch_srd_post_rdma(ep, op, UCT_MONARCH_EFA_WRITE,
                              uct_monarch_srd_own_piece(op, length),
                              remote_addr, rkey);
    return UCS_OK;
}

static UCS_F_NOINLINE ucs_status_t uct_monarch_srd_put_short_slow(
        uct_monarch_srd_ep_t *ep, const void *buffer, unsigned length,
        uint64_t remote_addr, uct_rkey_t rkey)
{
    ucs_status_t status;

    if (length > UCT_MONARCH_SRD_MAX_SHORT) {
        return uct_monarch_refuse("length", length, UCT_MONARCH_SRD_MAX_SHORT);
    }

    status = uct_monarch_srd_enter(ep, 0);
    if (length == 0) {
        return uct_monarch_ep_put_nothing(&ep->super, status);
    }

    return (status != UCS_OK) ? status :
                                uct_monarch_srd_put_copy(ep, buffer, length,
                                                         remote_addr, rkey);
}

static ucs_status_t
uct_monarch_srd_put_short(uct_ep_h tl_ep, const void *buffer, unsigned length,
                          uint64_t remote_addr, uct_rkey_t rkey)
{
    uct_monarch_srd_ep_t *ep = uct_monarch_srd_ep(tl_ep);

    return (uct_monarch_srd_is_open(ep, 0) &&
            ucs_likely(length - 1 < UCT_MONARCH_SRD_MAX_SHORT)) ?
                   uct_monarch_srd_put_copy(ep, buffer, length, remote_addr,
                                            rkey) :
                   uct_monarch_srd_put_short_slow(ep, buffer, length,
                                                  remote_addr, rkey);
}

static UCS_F_ALWAYS_INLINE size_t
uct_monarch_srd_put_buffer(uct_monarch_srd_ep_t *ep, uct_pack_callback_t pack,
                           void *arg, uint64_t remote_addr, uct_rkey_t rkey)
{
    uct_monarch_buffer_t *buffer =
            uct_monarch_pool_take(&uct_monarch_srd_ep_iface(ep)->tx.buffers);
    size_t length = pack(uct_monarch_srd_buffer_data(buffer), arg);
    uct_monarch_srd_op_t *op;

    if (ucs_unlikely(length == 0)) {
        uct_monarch_pool_put(buffer);
        return 0;
    }

    op         = uct_monarch_srd_begin(ep, UCT_MONARCH_SRD_OP_BUFFER);
    op->buffer = buffer;
    uct_monarch_srd_post_rdma(ep, op, UCT_MONARCH_EFA_WRITE,
                              uct_monarch_srd_pool_piece(buffer, length),
                              remote_addr, rkey);
    return length;
}

static UCS_F_NOINLINE ssize_t uct_monarch_srd_put_bcopy_slow(
        uct_monarch_srd_ep_t *ep, uct_pack_callback_t pack, void *arg,
        uint64_t remote_addr, uct_rkey_t rkey)
{
    ucs_status_t status =
            uct_monarch_srd_admit(ep, UCT_MONARCH_SRD_NEEDS_BUFFER);

    return (status != UCS_OK) ? status :
                                (ssize_t)uct_monarch_srd_put_buffer(
                                        ep, pack, arg, remote_addr, rkey);
}

static ssize_t uct_monarch_srd_put_bcopy(uct_ep_h tl_ep,
                                         uct_pack_callback_t pack, void *arg,
                                         uint64_t remote_addr, uct_rkey_t rkey)
{
    uct_monarch_srd_ep_t *ep = uct_monarch_srd_ep(tl_ep);

    return uct_monarch_srd_is_open(ep, UCT_MONARCH_SRD_NEEDS_BUFFER) ?
                   (ssize_t)uct_monarch_srd_put_buffer(ep, pack, arg,
                                                       remote_addr, rkey) :
                   uct_monarch_srd_put_bcopy_slow(ep, pack, arg, remote_addr,
                                                  rkey);
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_monarch_srd_get_buffer(
        uct_monarch_srd_ep_t *ep, uct_unpack_callback_t unpack, void *arg,
        size_t length, uint64_t remote_addr, uct_rkey_t rkey,
        uct_completion_t *comp)
{
    uct_monarch_srd_op_t *op =
            uct_monarch_srd_begin(ep, UCT_MONARCH_SRD_OP_UNPACK);

    op->comp   = comp;
    op->unpack = unpack;
    op->arg    = arg;
    op->buffer =
            uct_monarch_pool_take(&uct_monarch_srd_ep_iface(ep)->tx.buffers);
    uct_monarch_srd_post_rdma(ep, op, UCT_MONARCH_EFA_READ,
                              uct_monarch_srd_pool_piece(op->buffer, length),
                              remote_addr, rkey);
    return UCS_INPROGRESS;
}

static UCS_F_NOINLINE ucs_status_t uct_monarch_srd_get_bcopy_slow(
        uct_monarch_srd_ep_t *ep, uct_unpack_callback_t unpack, void *arg,
        size_t length, uint64_t remote_addr, uct_rkey_t rkey,
        uct_completion_t *comp)
{
    size_t max = uct_monarch_srd_max_rdma_bcopy(uct_monarch_srd_ep_iface(ep));
    ucs_status_t status;

    if (length > max) {
        return uct_monarch_refuse("length", length, max);
    }

    status = uct_monarch_srd_enter(ep, UCT_MONARCH_SRD_NEEDS_BUFFER);
    return ((status != UCS_OK) || (length == 0)) ?
                   status :
                   uct_monarch_srd_get_buffer(ep, unpack, arg, length,
                                              remote_addr, rkey, comp);
}

static ucs_status_t
uct_monarch_srd_get_bcopy(uct_ep_h tl_ep, uct_unpack_callback_t unpack,
                          void *arg, size_t length, uint64_t remote_addr,
                          uct_rkey_t rkey, uct_completion_t *comp)
{
    uct_monarch_srd_ep_t *ep = uct_monarch_srd_ep(tl_ep);

    return (uct_monarch_srd_is_open(ep, UCT_MONARCH_SRD_NEEDS_BUFFER) &&
            ucs_likely(length - 1 < uct_monarch_srd_max_rdma_bcopy(
                                            uct_monarch_srd_ep_iface(ep)))) ?
                   uct_monarch_srd_get_buffer(ep, unpack, arg, length,
                                              remote_addr, rkey, comp) :
                   uct_monarch_srd_get_bcopy_slow(ep, unpack, arg, length,
                                                  remote_addr, rkey, comp);
}

/* Of `*length_p` bytes, which it cuts down to those of the first part. */
static UCS_F_ALWAYS_INLINE uct_monarch_srd_op_t *
uct_monarch_srd_begin_transfer(uct_monarch_srd_ep_t *ep, size_t *length_p,
                               uct_completion_t *comp)
{
    size_t max = uct_monarch_srd_ep_iface(ep)->tx.max_rdma;
    uct_monarch_srd_op_t *op =
            uct_monarch_srd_begin(ep, UCT_MONARCH_SRD_OP_ZCOPY);

    op->comp = comp;
    if (ucs_unlikely(*length_p > max)) {
        op->kind      = UCT_MONARCH_SRD_OP_PART;
        op->remaining = *length_p - max;
        *length_p     = max;
    }

    return op;
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_monarch_srd_rdma_zcopy_any(
        uct_ep_h tl_ep, unsigned opcode, const uct_iov_t *iov, size_t iovcnt,
        uint64_t remote_addr, uct_rkey_t rkey, uct_completion_t *comp)
{
    uct_monarch_srd_ep_t *ep = uct_monarch_srd_ep(tl_ep);
    size_t length            = (iovcnt > 0) ? uct_monarch_piece_length(iov) : 0;
    uct_monarch_srd_op_t *op;
    ucs_status_t status;

    if (ucs_unlikely(iovcnt > 1)) {
        return uct_monarch_refuse("iov count", iovcnt, 1);
    } else if (ucs_unlikely(length > UCT_MONARCH_SRD_MAX_ZCOPY)) {
        return uct_monarch_refuse("length", length, UCT_MONARCH_SRD_MAX_ZCOPY);
    }

    status = uct_monarch_srd_enter(ep, 0);
    if (ucs_unlikely((status != UCS_OK) || (length == 0))) {
        return status;
    }

    op = uct_monarch_srd_begin_transfer(ep, &length, comp);
    uct_monarch_srd_post_rdma(
            ep, op, opcode,
            uct_monarch_srd_user_piece(iov->memh, iov->buffer, length),
            remote_addr, rkey);
    return UCS_INPROGRESS;
}

/* Returns whether it was one piece, for one request, that could go now. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_srd_try_rdma_zcopy(uct_ep_h tl_ep, unsigned opcode,
                               const uct_iov_t *iov, size_t iovcnt,
                               uint64_t remote_addr, uct_rkey_t rkey,
                               uct_completion_t *comp)
{
    uct_monarch_srd_ep_t *ep = uct_monarch_srd_ep(tl_ep);
    uct_monarch_srd_op_t *op;

    if (ucs_unlikely(iovcnt != 1) || !uct_monarch_srd_is_open(ep, 0) ||
        ucs_unlikely(iov->count != 1) ||
        ucs_unlikely(iov->length - 1 >=
                     uct_monarch_srd_ep_iface(ep)->tx.max_rdma)) {
        return 0;
    }

    op       = uct_monarch_srd_begin(ep, UCT_MONARCH_SRD_OP_ZCOPY);
    op->comp = comp;
    uct_monarch_srd_post_rdma(
            ep, op, opcode,
            uct_monarch_srd_user_piece(iov->memh, iov->buffer, iov->length),
            remote_addr, rkey);
    return 1;
}

static UCS_F_NOINLINE ucs_status_t uct_monarch_srd_put_zcopy_slow(
        uct_ep_h ep, const uct_iov_t *iov, size_t iovcnt, uint64_t remote_addr,
        uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_monarch_srd_rdma_zcopy_any(ep, UCT_MONARCH_EFA_WRITE, iov,
                                          iovcnt, remote_addr, rkey, comp);
}

static ucs_status_t
uct_monarch_srd_put_zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t iovcnt,
                          uint64_t remote_addr, uct_rkey_t rkey,
                          uct_completion_t *comp)
{
    return uct_monarch_srd_try_rdma_zcopy(ep, UCT_MONARCH_EFA_WRITE, iov,
                                          iovcnt, remote_addr, rkey, comp) ?
                   UCS_INPROGRESS :
                   uct_monarch_srd_put_zcopy_slow(ep, iov, iovcnt, remote_addr,
                                                  rkey, comp);
}

static UCS_F_NOINLINE ucs_status_t uct_monarch_srd_get_zcopy_slow(
        uct_ep_h ep, const uct_iov_t *iov, size_t iovcnt, uint64_t remote_addr,
        uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_monarch_srd_rdma_zcopy_any(ep, UCT_MONARCH_EFA_READ, iov, iovcnt,
                                          remote_addr, rkey, comp);
}

static ucs_status_t
uct_monarch_srd_get_zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t iovcnt,
                          uint64_t remote_addr, uct_rkey_t rkey,
                          uct_completion_t *comp)
{
    return uct_monarch_srd_try_rdma_zcopy(ep, UCT_MONARCH_EFA_READ, iov, iovcnt,
                                          remote_addr, rkey, comp) ?
                   UCS_INPROGRESS :
                   uct_monarch_srd_get_zcopy_slow(ep, iov, iovcnt, remote_addr,
                                                  rkey, comp);
}

ucs_status_t
uct_monarch_srd_put_sgl_zcopy(uct_ep_h tl_ep, void *const *buffers,
                              const size_t *lengths, uct_mem_h const *memhs,
                              const uint64_t *remote_addrs,
                              uct_rkey_t const *rkeys, const size_t *counts,
                              const size_t *strides, size_t count,
                              uct_completion_t *comp)
{
    uct_monarch_srd_ep_t *ep       = uct_monarch_srd_ep(tl_ep);
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);
    uct_monarch_srd_op_t *op;
    ucs_status_t status;
    size_t i, length;
    int posted = 0;

    if ((counts != NULL) || (strides != NULL) || (iface->tx.max_pieces == 0)) {
        return UCS_ERR_UNSUPPORTED;
    } else if (count > iface->tx.max_pieces) {
        return uct_monarch_refuse("piece count", count, iface->tx.max_pieces);
    }

    for (i = 0; i < count; ++i) {
        if (ucs_unlikely(lengths[i] > UCT_MONARCH_SRD_MAX_ZCOPY)) {
            return uct_monarch_refuse("length", lengths[i],
                                      UCT_MONARCH_SRD_MAX_ZCOPY);
        }
    }

    status = uct_monarch_srd_enter(ep, 0);
    if (status != UCS_OK) {
        return status;
    }

    uct_monarch_srd_batch_begin(iface);
    for (i = 0; i < count; ++i) {
        length = lengths[i];
        if (length > 0) {
            op = uct_monarch_srd_begin_transfer(ep, &length, comp);
            uct_monarch_srd_post_rdma(
                    ep, op, UCT_MONARCH_EFA_WRITE,
                    uct_monarch_srd_user_piece(memhs[i], buffers[i], length),
                    remote_addrs[i], rkeys[i]);
            ++posted;
        }
    }

    uct_monarch_srd_batch_end(iface);
    if (posted == 0) {
        return UCS_OK;
    }

    /* Each piece completes by itself, and the caller has counted one. */
    if (comp != NULL) {
        comp->count += posted - 1;
    }

    return UCS_INPROGRESS;
}

void uct_monarch_srd_set_data_ops(uct_iface_ops_t *ops, unsigned access)
{
    uct_monarch_set_unsupported_ops(ops);
    ops->ep_am_short     = uct_monarch_srd_am_short;
    ops->ep_am_short_iov = uct_monarch_srd_am_short_iov;
    ops->ep_am_bcopy     = uct_monarch_srd_am_bcopy;
    ops->ep_am_zcopy     = uct_monarch_srd_am_zcopy;
    if (access & IBV_ACCESS_REMOTE_WRITE) {
        ops->ep_put_short = uct_monarch_srd_put_short;
        ops->ep_put_bcopy = uct_monarch_srd_put_bcopy;
        ops->ep_put_zcopy = uct_monarch_srd_put_zcopy;
    }

    if (access & IBV_ACCESS_REMOTE_READ) {
        ops->ep_get_bcopy = uct_monarch_srd_get_bcopy;
        ops->ep_get_zcopy = uct_monarch_srd_get_zcopy;
    }
}
