/* SPDX-License-Identifier: BSD-3-Clause */

/* Requests that wait for resources: in order for one endpoint, in turn for all.
 */

#ifndef UCT_MONARCH_BASE_PENDING_H_
#define UCT_MONARCH_BASE_PENDING_H_

#include "base/types.h"

typedef enum {
    UCT_MONARCH_MAY_SEND,
    UCT_MONARCH_EP_IS_BLOCKED,   /* the transport will schedule it again */
    UCT_MONARCH_IFACE_IS_BLOCKED /* it keeps its turn */
} uct_monarch_verdict_t;

/*
 * Brings an endpoint's gate up to date, and says what it lacks: for anything to
 * be sent or, after a request was refused, for everything to be.
 */
typedef uct_monarch_verdict_t (*uct_monarch_verdict_func_t)(
        uct_monarch_ep_t *ep, int was_refused);

void uct_monarch_pending_push(uct_monarch_ep_t *ep, uct_pending_req_t *req);

/* Hands each request to `cb`, which may be NULL. */
void uct_monarch_pending_purge(uct_monarch_ep_t *ep,
                               uct_pending_purge_callback_t cb, void *arg);

/* Forgets an endpoint, also from one of its own requests. */
void uct_monarch_pending_forget(uct_monarch_ep_t *ep);

/* Ends an endpoint for its user, whose requests no longer hold up a flush. */
void uct_monarch_ep_set_status(uct_monarch_ep_t *ep, ucs_status_t status);

/*
 * Runs requests and returns how many made progress. Sets `*again_p` if it has
 * left some that no completion or credit is going to wake.
 */
unsigned uct_monarch_pending_dispatch(uct_monarch_scheduler_t *scheduler,
                                      uct_monarch_verdict_func_t verdict,
                                      int *again_p);

static UCS_F_ALWAYS_INLINE uct_monarch_scheduler_t *
uct_monarch_ep_scheduler(const uct_monarch_ep_t *ep)
{
    return &uct_monarch_iface(ep->super.iface)->scheduler;
}

static UCS_F_ALWAYS_INLINE int
uct_monarch_ep_has_pending(const uct_monarch_ep_t *ep)
{
    return !uct_monarch_queue_is_empty(&ep->pending);
}

/* Gives an endpoint a turn, if it has requests. */
static inline void uct_monarch_pending_schedule(uct_monarch_ep_t *ep)
{
    if (uct_monarch_ep_has_pending(ep)) {
        uct_monarch_list_add_once(&uct_monarch_ep_scheduler(ep)->ready,
                                  &ep->turn);
    }
}

/* Whether a send would now overtake a request. */
static inline int uct_monarch_pending_blocks(const uct_monarch_ep_t *ep)
{
    return uct_monarch_ep_has_pending(ep) &&
           (uct_monarch_ep_scheduler(ep)->current != ep);
}

/* An iface's fence: it also follows each request that is queued now. */
static inline void uct_monarch_pending_fence_all(uct_iface_h iface)
{
    ++uct_monarch_iface(iface)->scheduler.fences;
}

/* The same for an endpoint's. It may order other endpoints' requests too. */
static inline void uct_monarch_pending_fence(const uct_monarch_ep_t *ep)
{
    if (ucs_unlikely(uct_monarch_pending_blocks(ep))) {
        uct_monarch_pending_fence_all(ep->super.iface);
    }
}

#endif
