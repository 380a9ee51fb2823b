/* SPDX-License-Identifier: BSD-3-Clause */

/* Endpoints, and what stands between an operation and the send queue. */

#ifndef UCT_MONARCH_RC_EP_H_
#define UCT_MONARCH_RC_EP_H_

#include "rc/qp.h"

/* ep.c */

ucs_status_t
uct_monarch_rc_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p);

void uct_monarch_rc_ep_destroy(uct_ep_h ep);

/* Begins the connection of an endpoint that has no queue pair yet. */
ucs_status_t uct_monarch_rc_ep_start(uct_monarch_rc_ep_t *ep);

ucs_status_t uct_monarch_rc_ep_get_address(uct_ep_h ep, uct_ep_addr_t *addr);

ucs_status_t
uct_monarch_rc_ep_connect(uct_ep_h ep, const uct_device_addr_t *device_addr,
                          const uct_ep_addr_t *ep_addr, const void *params);

int uct_monarch_rc_ep_is_connected(uct_ep_h ep,
                                   const uct_ep_is_connected_params_t *params);

ucs_status_t
uct_monarch_rc_ep_invalidate(uct_ep_h ep, uct_monarch_invalidate_arg_t arg);

/* gate.c */

/* Points `tx` at the queue pair if nothing but room can be lacking. */
void uct_monarch_rc_ep_update_gate(uct_monarch_rc_ep_t *ep);

/*
 * The fast test has failed. Returns UCS_OK if the operation may go all the
 * same, through `ep->tx`, and with an element of `pool` unless that is NULL.
 */
ucs_status_t
uct_monarch_rc_ep_admit(uct_monarch_rc_ep_t *ep, uct_monarch_pool_t *pool);

/* The same for an active message: returns bits for its word, or a status. */
int64_t uct_monarch_rc_ep_admit_message(uct_monarch_rc_ep_t *ep,
                                        uct_monarch_pool_t *pool);

/* Returns whether a pool has an element; if not, sees to it that it will. */
int uct_monarch_rc_stock(uct_monarch_rc_iface_t *iface,
                         uct_monarch_pool_t *pool);

/* Something that pending requests may be waiting for has come. */
void uct_monarch_rc_qp_wake(uct_monarch_rc_qp_t *qp);

uct_monarch_verdict_t
uct_monarch_rc_ep_verdict(uct_monarch_ep_t *ep, int was_refused);

ucs_status_t uct_monarch_rc_ep_pending_add(uct_ep_h ep, uct_pending_req_t *req,
                                           unsigned flags);

/* flush.c */

ucs_status_t
uct_monarch_rc_ep_flush(uct_ep_h ep, unsigned flags, uct_completion_t *comp);

ucs_status_t uct_monarch_rc_ep_fence(uct_ep_h ep, unsigned flags);

ucs_status_t
uct_monarch_rc_ep_check(uct_ep_h ep, unsigned flags, uct_completion_t *comp);

ucs_status_t uct_monarch_rc_iface_flush(uct_iface_h iface, unsigned flags,
                                        uct_completion_t *comp);

ucs_status_t uct_monarch_rc_iface_fence(uct_iface_h iface, unsigned flags);

/* A later fence may have a read or an atomic of this queue pair to wait for. */
UCT_MONARCH_INLINE void
uct_monarch_rc_note_read(uct_monarch_rc_iface_t *iface, uct_monarch_rc_qp_t *qp)
{
    if (ucs_unlikely(!qp->is_reader)) {
        qp->is_reader = 1;
        ucs_list_add_tail(&iface->readers, &qp->reading);
    }
}

#endif
