/* SPDX-License-Identifier: BSD-3-Clause */

/* The answer to an operation that the iface does not advertise. */

#include "base/iface.h"

#define UCT_MONARCH_LACKS(_type, _name, ...) \
    static _type uct_monarch_no_##_name(uct_ep_h ep, __VA_ARGS__) \
    { \
        return UCS_ERR_UNSUPPORTED; \
    }

UCT_MONARCH_LACKS(ucs_status_t, put_short, const void *buffer, unsigned length,
                  uint64_t remote_addr, uct_rkey_t rkey)
UCT_MONARCH_LACKS(ssize_t, put_bcopy, uct_pack_callback_t pack, void *arg,
                  uint64_t remote_addr, uct_rkey_t rkey)
UCT_MONARCH_LACKS(ucs_status_t, get_bcopy, uct_unpack_callback_t unpack,
                  void *arg, size_t length, uint64_t remote_addr,
                  uct_rkey_t rkey, uct_completion_t *comp)
UCT_MONARCH_LACKS(ucs_status_t, zcopy, const uct_iov_t *iov, size_t iovcnt,
                  uint64_t remote_addr, uct_rkey_t rkey, uct_completion_t *comp)
UCT_MONARCH_LACKS(ucs_status_t, atomic32_post, unsigned opcode, uint32_t value,
                  uint64_t remote_addr, uct_rkey_t rkey)
UCT_MONARCH_LACKS(ucs_status_t, atomic32_fetch, unsigned opcode, uint32_t value,
                  uint32_t *result, uint64_t remote_addr, uct_rkey_t rkey,
                  uct_completion_t *comp)
UCT_MONARCH_LACKS(ucs_status_t, atomic_cswap32, uint32_t compare, uint32_t swap,
                  uint64_t remote_addr, uct_rkey_t rkey, uint32_t *result,
                  uct_completion_t *comp)
UCT_MONARCH_LACKS(ucs_status_t, atomic64_post, unsigned opcode, uint64_t value,
                  uint64_t remote_addr, uct_rkey_t rkey)
UCT_MONARCH_LACKS(ucs_status_t, atomic64_fetch, unsigned opcode, uint64_t value,
                  uint64_t *result, uint64_t remote_addr, uct_rkey_t rkey,
                  uct_completion_t *comp)
UCT_MONARCH_LACKS(ucs_status_t, atomic_cswap64, uint64_t compare, uint64_t swap,
                  uint64_t remote_addr, uct_rkey_t rkey, uint64_t *result,
                  uct_completion_t *comp)

void uct_monarch_set_unsupported_ops(uct_iface_ops_t *ops)
{
    ops->ep_put_short      = uct_monarch_no_put_short;
    ops->ep_put_bcopy      = uct_monarch_no_put_bcopy;
    ops->ep_get_bcopy      = uct_monarch_no_get_bcopy;
    ops->ep_put_zcopy      = uct_monarch_no_zcopy;
    ops->ep_get_zcopy      = uct_monarch_no_zcopy;
    ops->ep_atomic32_post  = uct_monarch_no_atomic32_post;
    ops->ep_atomic32_fetch = uct_monarch_no_atomic32_fetch;
    ops->ep_atomic_cswap32 = uct_monarch_no_atomic_cswap32;
    ops->ep_atomic64_post  = uct_monarch_no_atomic64_post;
    ops->ep_atomic64_fetch = uct_monarch_no_atomic64_fetch;
    ops->ep_atomic_cswap64 = uct_monarch_no_atomic_cswap64;
}
