/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/uct/short.h"
#include "base/copy.h"
#include "base/ep.h"
#include "rc/conn/gate.h"

typedef struct {
    const uct_iov_t *iov;
    size_t count;
} uct_monarch_rc_pieces_t;

static size_t uct_monarch_rc_pack_pieces(void *target, void *arg)
{
    const uct_monarch_rc_pieces_t *pieces = arg;

    return uct_monarch_gather(target, pieces->iov, pieces->count);
}

ucs_status_t uct_monarch_rc_am_short_buffered(uct_ep_h ep, uint8_t id,
                                              const uct_iov_t *iov,
                                              size_t iovcnt)
{
    size_t max =
            uct_monarch_rc_iface_max_short(uct_monarch_rc_iface(ep->iface));
    size_t length                  = uct_monarch_iov_length(iov, iovcnt);
    uct_monarch_rc_pieces_t pieces = {iov, iovcnt};
    ssize_t result;

    if (length > max) {
        return uct_monarch_refuse("length", length, max);
    }

    result = uct_monarch_iface(ep->iface)->untraced->ep_am_bcopy(
            ep, id, uct_monarch_rc_pack_pieces, &pieces, 0);
    return (result < 0) ? (ucs_status_t)result : UCS_OK;
}

ucs_status_t
uct_monarch_rc_put_short_slow(uct_ep_h ep, const void *buffer, unsigned length,
                              uint64_t remote_addr, uct_rkey_t rkey)
{
    const uct_monarch_rc_iface_t *iface = uct_monarch_rc_iface(ep->iface);
    uct_iov_t iov = {.buffer = (void *)buffer, .length = length, .count = 1};
    uct_monarch_rc_pieces_t pieces = {&iov, 1};
    ssize_t result;

    if (length > uct_monarch_rc_iface_max_short(iface)) {
        return uct_monarch_refuse("length", length,
                                  uct_monarch_rc_iface_max_short(iface));
    }

    if (length > iface->tx.max_inline) {
        result = iface->super.untraced->ep_put_bcopy(
                ep, uct_monarch_rc_pack_pieces, &pieces, remote_addr, rkey);
        return (result < 0) ? (ucs_status_t)result : UCS_OK;
    }

    result = uct_monarch_rc_ep_admit(uct_monarch_rc_ep(ep), NULL);
    if (length == 0) {
        return uct_monarch_ep_put_nothing(uct_monarch_ep(ep), result);
    }

    return (result != UCS_OK) ? (ucs_status_t)result :
                                iface->super.untraced->ep_put_short(
                                        ep, buffer, length, remote_addr, rkey);
}

ssize_t uct_monarch_rc_put_bcopy_slow(uct_ep_h ep, uct_pack_callback_t pack,
                                      void *arg, uint64_t remote_addr,
                                      uct_rkey_t rkey)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_iface(ep->iface);
    ucs_status_t status =
            uct_monarch_rc_ep_admit(uct_monarch_rc_ep(ep), &iface->tx.buffers);

    return (status != UCS_OK) ? status :
                                iface->super.untraced->ep_put_bcopy(
                                        ep, pack, arg, remote_addr, rkey);
}

ucs_status_t
uct_monarch_rc_get_bcopy_slow(uct_ep_h ep, uct_unpack_callback_t unpack,
                              void *arg, size_t length, uint64_t remote_addr,
                              uct_rkey_t rkey, uct_completion_t *comp)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_iface(ep->iface);
    ucs_status_t status;

    if (length > iface->settings.seg_size) {
        return uct_monarch_refuse("length", length, iface->settings.seg_size);
    }

    status = uct_monarch_rc_ep_admit(uct_monarch_rc_ep(ep), &iface->tx.buffers);
    return ((status != UCS_OK) || (length == 0)) ?
                   status :
                   iface->super.untraced->ep_get_bcopy(ep, unpack, arg, length,
                                                       remote_addr, rkey, comp);
}
