/* SPDX-License-Identifier: BSD-3-Clause */

/* UCT's calls on an endpoint, other than the data operations. */

#ifndef UCT_MONARCH_RC_UCT_EP_H_
#define UCT_MONARCH_RC_UCT_EP_H_

#include "base/ep.h"
#include "rc/conn/gate.h"

/* ep.c */

ucs_status_t
uct_monarch_rc_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p);
void uct_monarch_rc_ep_destroy(uct_ep_h ep);
ucs_status_t uct_monarch_rc_ep_get_address(uct_ep_h ep, uct_ep_addr_t *addr);

ucs_status_t
uct_monarch_rc_ep_connect(uct_ep_h ep, const uct_device_addr_t *device_addr,
                          const uct_ep_addr_t *ep_addr, const void *params);

int uct_monarch_rc_ep_is_connected(uct_ep_h ep,
                                   const uct_ep_is_connected_params_t *params);

/* flush.c */

ucs_status_t
uct_monarch_rc_ep_flush(uct_ep_h ep, unsigned flags, uct_completion_t *comp);
ucs_status_t uct_monarch_rc_ep_fence(uct_ep_h ep, unsigned flags);
ucs_status_t
uct_monarch_rc_ep_check(uct_ep_h ep, unsigned flags, uct_completion_t *comp);
ucs_status_t uct_monarch_rc_iface_flush(uct_iface_h iface, unsigned flags,
                                        uct_completion_t *comp);
ucs_status_t uct_monarch_rc_iface_fence(uct_iface_h iface, unsigned flags);

/* list.c */

ucs_status_t
uct_monarch_rc_ep_put_list(uct_ep_h ep, void *const *buffers,
                           const size_t *lengths, uct_mem_h const *memhs,
                           const uint64_t *remote_addrs,
                           uct_rkey_t const *rkeys, const size_t *counts,
                           const size_t *strides, size_t count,
                           uct_completion_t *comp);

#endif
