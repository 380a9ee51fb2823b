/* SPDX-License-Identifier: BSD-3-Clause */

/* What the endpoints of all transports do alike. */

#ifndef UCT_MONARCH_BASE_EP_H_
#define UCT_MONARCH_BASE_EP_H_

#include "base/progress.h"

/* `ep` is zeroed. */
void uct_monarch_ep_init(uct_monarch_ep_t *ep, const uct_ep_params_t *params);

/* Stops its connection, if any, which progress frees. It runs no callback. */
void uct_monarch_ep_cleanup(uct_monarch_ep_t *ep);

/*
 * The user needs the connection. Returns UCS_OK if it is ready, and otherwise
 * sees to it that it will be, or that the user hears why not.
 */
ucs_status_t uct_monarch_ep_use(uct_monarch_ep_t *ep);

/* The user wants to hear if the peer dies, also while nothing is in flight. */
void uct_monarch_ep_watch(uct_monarch_ep_t *ep);

/*
 * The start of a flush. Returns UCS_INPROGRESS if the transport has to wait for
 * the connection's operations, and otherwise the flush's status.
 */
ucs_status_t uct_monarch_ep_begin_flush(uct_monarch_ep_t *ep, unsigned flags);

/* The same for a check, which goes on if the transport has to probe the peer.
 */
ucs_status_t uct_monarch_ep_begin_check(uct_monarch_ep_t *ep, unsigned flags,
                                        const uct_completion_t *comp);

ucs_status_t
uct_monarch_ep_pending_add(uct_ep_h ep, uct_pending_req_t *req, unsigned flags);

void uct_monarch_ep_pending_purge(uct_ep_h ep, uct_pending_purge_callback_t cb,
                                  void *arg);

ucs_status_t
uct_monarch_ep_invalidate(uct_ep_h ep, uct_monarch_invalidate_arg_t arg);

ucs_status_t uct_monarch_ep_query(uct_ep_h ep, uct_ep_attr_t *attr);
ucs_status_t uct_monarch_ep_get_device_ep(uct_ep_h ep, void *device_ep_p);

/*
 * What a put of no bytes returns, given what its gate has said. It has nothing
 * to lose, so it need not wait to hear why its connection has stopped. It
 * still waits behind pending requests.
 */
ucs_status_t
uct_monarch_ep_put_nothing(const uct_monarch_ep_t *ep, ucs_status_t status);

#endif
