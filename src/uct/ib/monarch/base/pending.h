/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Requests that wait for resources: in order for one endpoint, in turn for all.
 */

#ifndef UCT_MONARCH_BASE_PENDING_H_
#define UCT_MONARCH_BASE_PENDING_H_

#include "ucx/util.h"

/* The part of an endpoint that all transports share. */
typedef struct {
    uct_ep_t super;
    uct_pending_req_t *head;
    uct_pending_req_t *tail;
    ucs_list_link_t turn; /* in the scheduler's list, or linked to itself */
    ucs_list_link_t list; /* in the iface's list */
} uct_monarch_ep_t;

typedef struct {
    ucs_list_link_t ready;
    uct_monarch_ep_t *current; /* its requests are being run */
    unsigned num_waiting;      /* endpoints that have requests */
} uct_monarch_scheduler_t;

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

void uct_monarch_pending_push(uct_monarch_scheduler_t *scheduler,
                              uct_monarch_ep_t *ep, uct_pending_req_t *req);

/* Hands each request to `cb`, which may be NULL. */
void uct_monarch_pending_purge(uct_monarch_scheduler_t *scheduler,
                               uct_monarch_ep_t *ep,
                               uct_pending_purge_callback_t cb, void *arg);

/* Forgets an endpoint, also from one of its own requests. */
void uct_monarch_pending_forget(uct_monarch_scheduler_t *scheduler,
                                uct_monarch_ep_t *ep);

/*
 * Runs requests and returns how many made progress. Sets `*again_p` if it has
 * left some that no completion or credit is going to wake.
 */
unsigned uct_monarch_pending_dispatch(uct_monarch_scheduler_t *scheduler,
                                      uct_monarch_verdict_func_t verdict,
                                      int *again_p);

/* Gives an endpoint a turn, if it has requests. */
static inline void
uct_monarch_pending_schedule(uct_monarch_scheduler_t *scheduler,
                             uct_monarch_ep_t *ep)
{
    if ((ep->head != NULL) && ucs_list_is_empty(&ep->turn)) {
        ucs_list_add_tail(&scheduler->ready, &ep->turn);
    }
}

/* Whether a send would now overtake a request. */
static inline int
uct_monarch_pending_blocks(const uct_monarch_scheduler_t *scheduler,
                           const uct_monarch_ep_t *ep)
{
    return (ep->head != NULL) && (scheduler->current != ep);
}

/* Takes a link out of its list, if any, and leaves it linked to itself. */
static inline void uct_monarch_unlink(ucs_list_link_t *link)
{
    ucs_list_del(link);
    ucs_list_head_init(link);
}

#endif
