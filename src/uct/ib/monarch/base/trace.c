/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/trace.h"
#include "base/copy.h"
#include "ucx/log.h"

#include <inttypes.h>

#define UCT_MONARCH_TRACE_TEXT 256

typedef struct {
    uct_monarch_iface_t *iface;
    uint8_t id;
} uct_monarch_trace_slot_t;

struct uct_monarch_trace {
    uct_iface_ops_t plain;
    const uct_iface_internal_ops_t *plain_internal;
    uct_iface_internal_ops_t internal;
    uct_am_handler_t handlers[UCT_AM_ID_MAX];
    uct_monarch_trace_slot_t slots[UCT_AM_ID_MAX];
};

typedef struct {
    uct_ep_h ep;
    uint8_t id;
    uct_pack_callback_t cb;
    void *arg;
} uct_monarch_trace_pack_t;

static const uct_iface_ops_t *uct_monarch_plain(uct_iface_h iface)
{
    return uct_monarch_iface(iface)->untraced;
}

/* An operation that was refused gets its line when it is tried again. */
static int uct_monarch_trace_shows(ssize_t result)
{
    return (result >= 0) && ucs_log_is_enabled(UCS_LOG_LEVEL_TRACE_DATA);
}

#define uct_monarch_trace_ep(_ep, _format, ...) \
    uct_monarch_trace_data("%s: ep %p TX " _format, \
                           uct_monarch_iface((_ep)->iface)->port.name, \
                           (void *)(_ep), __VA_ARGS__)

/* Lets the user's tracer describe a message. Returns `text`. */
static const char *uct_monarch_trace_describe(uct_iface_h tl_iface,
                                              uct_am_trace_type_t type,
                                              uint8_t id, const void *data,
                                              size_t length, char *text)
{
    const uct_base_iface_t *iface = &uct_monarch_iface(tl_iface)->super;

    memset(text, 0, UCT_MONARCH_TRACE_TEXT);
    if (iface->am_tracer != NULL) {
        iface->am_tracer(iface->am_tracer_arg, type, id, data, length, text,
                         UCT_MONARCH_TRACE_TEXT - 1);
    }

    return text;
}

static ucs_status_t
uct_monarch_trace_receive(void *arg, void *data, size_t length, unsigned flags)
{
    const uct_monarch_trace_slot_t *slot = arg;
    uct_monarch_iface_t *iface           = slot->iface;
    const uct_am_handler_t *handler      = &iface->super.am[slot->id];
    char text[UCT_MONARCH_TRACE_TEXT];

    /* The tracer's argument may not outlive the iface. */
    if (iface->destroy == NULL) {
        uct_monarch_trace_data(
                "%s: iface %p RX am_id %u len %zu %s", iface->port.name,
                (void *)iface, slot->id, length,
                uct_monarch_trace_describe(&iface->super.super,
                                           UCT_AM_TRACE_TYPE_RECV, slot->id,
                                           data, length, text));
    }

    return handler->cb(handler->arg, data, length, flags);
}

/* `data` has the first `shown` bytes of the message. */
static void uct_monarch_trace_message(uct_ep_h ep, const char *name, uint8_t id,
                                      const void *data, size_t shown,
                                      size_t length)
{
    char text[UCT_MONARCH_TRACE_TEXT];

    uct_monarch_trace_ep(ep, "%s am_id %u len %zu %s", name, id, length,
                         uct_monarch_trace_describe(ep->iface,
                                                    UCT_AM_TRACE_TYPE_SEND, id,
                                                    data, shown, text));
}

/* Only for a message that was accepted, and so is short. */
static void uct_monarch_trace_pieces(uct_ep_h ep, const char *name, uint8_t id,
                                     const uct_iov_t *iov, size_t iovcnt)
{
    uint64_t data[(uct_monarch_iov_length(iov, iovcnt) / sizeof(uint64_t)) + 1];
    size_t length = uct_monarch_gather(data, iov, iovcnt);

    uct_monarch_trace_message(ep, name, id, data, length, length);
}

static ucs_status_t
uct_monarch_trace_am_short(uct_ep_h ep, uint8_t id, uint64_t header,
                           const void *payload, unsigned length)
{
    const uct_iov_t iov[] = {
            {.buffer = &header, .length = sizeof(header), .count = 1},
            {.buffer = (void *)payload, .length = length, .count = 1}};
    ucs_status_t status = uct_monarch_plain(ep->iface)->ep_am_short(
            ep, id, header, payload, length);

    if (uct_monarch_trace_shows(status)) {
        uct_monarch_trace_pieces(ep, "am_short", id, iov, 2);
    }

    return status;
}

static ucs_status_t uct_monarch_trace_am_short_iov(uct_ep_h ep, uint8_t id,
                                                   const uct_iov_t *iov,
                                                   size_t iovcnt)
{
    ucs_status_t status =
            uct_monarch_plain(ep->iface)->ep_am_short_iov(ep, id, iov, iovcnt);

    if (uct_monarch_trace_shows(status)) {
        uct_monarch_trace_pieces(ep, "am_short_iov", id, iov, iovcnt);
    }

    return status;
}

static size_t uct_monarch_trace_pack(void *data, void *arg)
{
    const uct_monarch_trace_pack_t *pack = arg;
    size_t length                        = pack->cb(data, pack->arg);

    uct_monarch_trace_message(pack->ep, "am_bcopy", pack->id, data, length,
                              length);
    return length;
}

static ssize_t uct_monarch_trace_am_bcopy(uct_ep_h ep, uint8_t id,
                                          uct_pack_callback_t cb, void *arg,
                                          unsigned flags)
{
    uct_monarch_trace_pack_t pack = {ep, id, cb, arg};

    return uct_monarch_plain(ep->iface)->ep_am_bcopy(
            ep, id, uct_monarch_trace_pack, &pack, flags);
}

/* The tracer sees only the header: the rest may be in a GPU's memory. */
static ucs_status_t
uct_monarch_trace_am_zcopy(uct_ep_h ep, uint8_t id, const void *header,
                           unsigned header_length, const uct_iov_t *iov,
                           size_t iovcnt, unsigned flags,
                           uct_completion_t *comp)
{
    ucs_status_t status = uct_monarch_plain(ep->iface)->ep_am_zcopy(
            ep, id, header, header_length, iov, iovcnt, flags, comp);

    if (uct_monarch_trace_shows(status)) {
        uct_monarch_trace_message(ep, "am_zcopy", id, header, header_length,
                                  header_length +
                                          uct_monarch_iov_length(iov, iovcnt));
    }

    return status;
}

static void uct_monarch_trace_access(uct_ep_h ep, const char *name,
                                     size_t length, uint64_t address,
                                     uct_rkey_t rkey)
{
    uct_monarch_trace_ep(ep, "%s len %zu va 0x%" PRIx64 " rkey 0x%" PRIxPTR,
                         name, length, address, rkey);
}

static void uct_monarch_trace_atomic(uct_ep_h ep, const char *name,
                                     unsigned opcode, uint64_t value,
                                     uint64_t address, uct_rkey_t rkey)
{
    static const char *const names[UCT_ATOMIC_OP_LAST] = {
            [UCT_ATOMIC_OP_ADD] = "add",   [UCT_ATOMIC_OP_AND] = "and",
            [UCT_ATOMIC_OP_OR] = "or",     [UCT_ATOMIC_OP_XOR] = "xor",
            [UCT_ATOMIC_OP_SWAP] = "swap", [UCT_ATOMIC_OP_CSWAP] = "cswap"};

    uct_monarch_trace_ep(
            ep, "%s %s 0x%" PRIx64 " va 0x%" PRIx64 " rkey 0x%" PRIxPTR, name,
            (opcode < UCT_ATOMIC_OP_LAST) ? names[opcode] : "?", value, address,
            rkey);
}

static void uct_monarch_trace_tagged(uct_ep_h ep, const char *name,
                                     uct_tag_t tag, size_t length)
{
    uct_monarch_trace_ep(ep, "%s tag 0x%" PRIx64 " len %zu", name, tag, length);
}

#define UCT_MONARCH_TRACE_LIST(...) __VA_ARGS__

/*
 * Defines the stand-in for the operation ep_<_name>. `_log` gets the endpoint,
 * the name and the remaining arguments, which may use `result`.
 */
#define UCT_MONARCH_TRACE_OP(_type, _name, _params, _args, _log, ...) \
    static _type uct_monarch_trace_##_name(uct_ep_h ep, \
                                           UCT_MONARCH_TRACE_LIST _params) \
    { \
        _type result = uct_monarch_plain(ep->iface)->ep_##_name( \
                ep, UCT_MONARCH_TRACE_LIST _args); \
\
        if (uct_monarch_trace_shows((ssize_t)result)) { \
            _log(ep, #_name, __VA_ARGS__); \
        } \
\
        return result; \
    }

#define UCT_MONARCH_TRACE_ZCOPY(_name) \
    UCT_MONARCH_TRACE_OP(ucs_status_t, _name, \
                         (const uct_iov_t *iov, size_t iovcnt, uint64_t va, \
                          uct_rkey_t rkey, uct_completion_t *comp), \
                         (iov, iovcnt, va, rkey, comp), \
                         uct_monarch_trace_access, \
                         uct_monarch_iov_length(iov, iovcnt), va, rkey)

#define UCT_MONARCH_TRACE_ATOMICS(_bits) \
    UCT_MONARCH_TRACE_OP(ucs_status_t, atomic##_bits##_post, \
                         (unsigned opcode, uint##_bits##_t value, uint64_t va, \
                          uct_rkey_t rkey), \
                         (opcode, value, va, rkey), uct_monarch_trace_atomic, \
                         opcode, value, va, rkey) \
    UCT_MONARCH_TRACE_OP(ucs_status_t, atomic##_bits##_fetch, \
                         (unsigned opcode, uint##_bits##_t value, \
                          uint##_bits##_t *old, uint64_t va, uct_rkey_t rkey, \
                          uct_completion_t *comp), \
                         (opcode, value, old, va, rkey, comp), \
                         uct_monarch_trace_atomic, opcode, value, va, rkey) \
    UCT_MONARCH_TRACE_OP( \
            ucs_status_t, atomic_cswap##_bits, \
            (uint##_bits##_t compare, uint##_bits##_t swap, uint64_t va, \
             uct_rkey_t rkey, uint##_bits##_t * old, uct_completion_t * comp), \
            (compare, swap, va, rkey, old, comp), uct_monarch_trace_atomic, \
            UCT_ATOMIC_OP_CSWAP, swap, va, rkey)

/* clang-format off */
UCT_MONARCH_TRACE_OP(ucs_status_t, put_short,
        (const void *data, unsigned length, uint64_t va, uct_rkey_t rkey),
        (data, length, va, rkey),
        uct_monarch_trace_access, length, va, rkey)

UCT_MONARCH_TRACE_OP(ssize_t, put_bcopy,
        (uct_pack_callback_t cb, void *arg, uint64_t va, uct_rkey_t rkey),
        (cb, arg, va, rkey),
        uct_monarch_trace_access, result, va, rkey)

UCT_MONARCH_TRACE_OP(ucs_status_t, get_bcopy,
        (uct_unpack_callback_t cb, void *arg, size_t length, uint64_t va,
         uct_rkey_t rkey, uct_completion_t *comp),
        (cb, arg, length, va, rkey, comp),
        uct_monarch_trace_access, length, va, rkey)

UCT_MONARCH_TRACE_ZCOPY(put_zcopy)
UCT_MONARCH_TRACE_ZCOPY(get_zcopy)
UCT_MONARCH_TRACE_ATOMICS(32)
UCT_MONARCH_TRACE_ATOMICS(64)

UCT_MONARCH_TRACE_OP(ucs_status_t, tag_eager_short,
        (uct_tag_t tag, const void *data, size_t length),
        (tag, data, length),
        uct_monarch_trace_tagged, tag, length)

UCT_MONARCH_TRACE_OP(ssize_t, tag_eager_bcopy,
        (uct_tag_t tag, uint64_t imm, uct_pack_callback_t cb, void *arg,
         unsigned flags),
        (tag, imm, cb, arg, flags),
        uct_monarch_trace_tagged, tag, result)

UCT_MONARCH_TRACE_OP(ucs_status_t, tag_eager_zcopy,
        (uct_tag_t tag, uint64_t imm, const uct_iov_t *iov, size_t iovcnt,
         unsigned flags, uct_completion_t *comp),
        (tag, imm, iov, iovcnt, flags, comp),
        uct_monarch_trace_tagged, tag, uct_monarch_iov_length(iov, iovcnt))

UCT_MONARCH_TRACE_OP(ucs_status_ptr_t, tag_rndv_zcopy,
        (uct_tag_t tag, const void *header, unsigned header_length,
         const uct_iov_t *iov, size_t iovcnt, unsigned flags,
         uct_completion_t *comp),
        (tag, header, header_length, iov, iovcnt, flags, comp),
        uct_monarch_trace_tagged, tag, uct_monarch_iov_length(iov, iovcnt))

UCT_MONARCH_TRACE_OP(ucs_status_t, tag_rndv_request,
        (uct_tag_t tag, const void *header, unsigned length, unsigned flags),
        (tag, header, length, flags),
        uct_monarch_trace_tagged, tag, length)
/* clang-format on */

static ucs_status_t
uct_monarch_trace_tag_recv(uct_iface_h iface, uct_tag_t tag, uct_tag_t mask,
                           const uct_iov_t *iov, size_t iovcnt,
                           uct_tag_context_t *context)
{
    ucs_status_t status = uct_monarch_plain(iface)->iface_tag_recv_zcopy(
            iface, tag, mask, iov, iovcnt, context);

    if (uct_monarch_trace_shows(status)) {
        uct_monarch_trace_data(
                "%s: iface %p tag_recv_zcopy tag 0x%" PRIx64 " mask 0x%" PRIx64
                " len %zu context %p",
                uct_monarch_iface(iface)->port.name, (void *)iface, tag, mask,
                uct_monarch_iov_length(iov, iovcnt), (void *)context);
    }

    return status;
}

static ucs_status_t uct_monarch_trace_tag_cancel(uct_iface_h iface,
                                                 uct_tag_context_t *context,
                                                 int force)
{
    uct_monarch_trace_data("%s: iface %p tag_recv_cancel context %p force %d",
                           uct_monarch_iface(iface)->port.name, (void *)iface,
                           (void *)context, force);
    return uct_monarch_plain(iface)->iface_tag_recv_cancel(iface, context,
                                                           force);
}

static ucs_status_t
uct_monarch_trace_put_list(uct_ep_h ep, void *const *buffers,
                           const size_t *lengths, uct_mem_h const *memhs,
                           const uint64_t *addresses, uct_rkey_t const *rkeys,
                           const size_t *counts, const size_t *strides,
                           size_t count, uct_completion_t *comp)
{
    const uct_monarch_trace_t *trace = uct_monarch_iface(ep->iface)->trace;
    ucs_status_t status              = trace->plain_internal->ep_put_sgl_zcopy(
                         ep, buffers, lengths, memhs, addresses, rkeys, counts, strides,
                         count, comp);
    size_t i;

    for (i = 0; uct_monarch_trace_shows(status) && (i < count); ++i) {
        uct_monarch_trace_access(ep, "put_sgl_zcopy", lengths[i], addresses[i],
                                 rkeys[i]);
    }

    return status;
}

static void uct_monarch_trace_set_ops(uct_iface_ops_t *ops)
{
    ops->ep_am_short       = uct_monarch_trace_am_short;
    ops->ep_am_short_iov   = uct_monarch_trace_am_short_iov;
    ops->ep_am_bcopy       = uct_monarch_trace_am_bcopy;
    ops->ep_am_zcopy       = uct_monarch_trace_am_zcopy;
    ops->ep_put_short      = uct_monarch_trace_put_short;
    ops->ep_put_bcopy      = uct_monarch_trace_put_bcopy;
    ops->ep_put_zcopy      = uct_monarch_trace_put_zcopy;
    ops->ep_get_bcopy      = uct_monarch_trace_get_bcopy;
    ops->ep_get_zcopy      = uct_monarch_trace_get_zcopy;
    ops->ep_atomic32_post  = uct_monarch_trace_atomic32_post;
    ops->ep_atomic32_fetch = uct_monarch_trace_atomic32_fetch;
    ops->ep_atomic_cswap32 = uct_monarch_trace_atomic_cswap32;
    ops->ep_atomic64_post  = uct_monarch_trace_atomic64_post;
    ops->ep_atomic64_fetch = uct_monarch_trace_atomic64_fetch;
    ops->ep_atomic_cswap64 = uct_monarch_trace_atomic_cswap64;
    if (ops->iface_tag_recv_zcopy != NULL) {
        ops->ep_tag_eager_short    = uct_monarch_trace_tag_eager_short;
        ops->ep_tag_eager_bcopy    = uct_monarch_trace_tag_eager_bcopy;
        ops->ep_tag_eager_zcopy    = uct_monarch_trace_tag_eager_zcopy;
        ops->ep_tag_rndv_zcopy     = uct_monarch_trace_tag_rndv_zcopy;
        ops->ep_tag_rndv_request   = uct_monarch_trace_tag_rndv_request;
        ops->iface_tag_recv_zcopy  = uct_monarch_trace_tag_recv;
        ops->iface_tag_recv_cancel = uct_monarch_trace_tag_cancel;
    }
}

ucs_status_t uct_monarch_trace_start(uct_monarch_iface_t *iface)
{
    uct_monarch_trace_t *trace;
    unsigned id;

    if (!uct_monarch_trace_is_wanted()) {
        return UCS_OK;
    }

    trace = ucs_malloc(sizeof(*trace), "monarch_trace");
    if (trace == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    trace->plain                     = iface->super.super.ops;
    trace->plain_internal            = iface->super.internal_ops;
    trace->internal                  = *trace->plain_internal;
    trace->internal.ep_put_sgl_zcopy = uct_monarch_trace_put_list;
    for (id = 0; id < UCT_AM_ID_MAX; ++id) {
        trace->slots[id]    = (uct_monarch_trace_slot_t){iface, id};
        trace->handlers[id] = (uct_am_handler_t){uct_monarch_trace_receive,
                                                 &trace->slots[id]};
    }

    iface->trace              = trace;
    iface->untraced           = &trace->plain;
    iface->receiver.handlers  = trace->handlers;
    iface->super.internal_ops = &trace->internal;
    uct_monarch_trace_set_ops(&iface->super.super.ops);
    return UCS_OK;
}
