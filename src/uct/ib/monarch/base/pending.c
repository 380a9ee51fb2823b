/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/pending.h"

/* Requests that an endpoint may run in one turn. */
#define UCT_MONARCH_PENDING_QUANTUM 8

/* Turns in one progress call, so that receiving goes on meanwhile. */
#define UCT_MONARCH_PENDING_TURNS 256

/* The transport's part of a request. */
typedef struct {
    ucs_queue_elem_t link;
    unsigned fences; /* the scheduler's, when it was queued */
} uct_monarch_pending_priv_t;

static uct_monarch_pending_priv_t *
uct_monarch_pending_priv(uct_pending_req_t *req)
{
    UCS_STATIC_ASSERT(sizeof(uct_monarch_pending_priv_t) <= sizeof(req->priv));
    return (void *)req->priv;
}

static ucs_queue_elem_t *uct_monarch_pending_link(uct_pending_req_t *req)
{
    return &uct_monarch_pending_priv(req)->link;
}

static uct_pending_req_t *uct_monarch_pending_req(ucs_queue_elem_t *link)
{
    return UCS_PTR_BYTE_OFFSET(link, -offsetof(uct_pending_req_t, priv));
}

/* Comes before a request is added, and after one is removed. */
static void uct_monarch_pending_count(uct_monarch_ep_t *ep, int change)
{
    if (!uct_monarch_ep_has_pending(ep)) {
        uct_monarch_list_unlink(&ep->turn);
        uct_monarch_ep_scheduler(ep)->num_waiting +=
                (ep->status == UCS_OK) ? change : 0;
    }
}

void uct_monarch_pending_push(uct_monarch_ep_t *ep, uct_pending_req_t *req)
{
    uct_monarch_pending_priv(req)->fences =
            uct_monarch_ep_scheduler(ep)->fences;
    uct_monarch_pending_count(ep, 1);
    uct_monarch_queue_push(&ep->pending, uct_monarch_pending_link(req));
}

void uct_monarch_pending_purge(uct_monarch_ep_t *ep,
                               uct_pending_purge_callback_t cb, void *arg)
{
    ucs_queue_elem_t *link = ep->pending.head, *next;

    if (link == NULL) {
        return;
    }

    /* A callback may add requests, or destroy the endpoint. */
    uct_monarch_queue_init(&ep->pending);
    uct_monarch_pending_count(ep, -1);
    for (; (cb != NULL) && (link != NULL); link = next) {
        next = link->next;
        cb(uct_monarch_pending_req(link), arg);
    }
}

void uct_monarch_pending_forget(uct_monarch_ep_t *ep)
{
    uct_monarch_pending_purge(ep, NULL, NULL);
    if (uct_monarch_ep_scheduler(ep)->current == ep) {
        uct_monarch_ep_scheduler(ep)->current = NULL;
    }
}

void uct_monarch_ep_set_status(uct_monarch_ep_t *ep, ucs_status_t status)
{
    if (ep->status == UCS_OK) {
        ep->status = status;
        uct_monarch_ep_scheduler(ep)->num_waiting -=
                uct_monarch_ep_has_pending(ep);
    }
}

/* The fences that come before whatever the endpoint sends next. */
static unsigned uct_monarch_pending_next_fences(const uct_monarch_ep_t *ep)
{
    return uct_monarch_ep_has_pending(ep) ?
                   uct_monarch_pending_priv(
                           uct_monarch_pending_req(ep->pending.head))
                           ->fences :
                   uct_monarch_ep_scheduler(ep)->fences;
}

/* Returns whether a request was refused. `ep` is gone if it is not current. */
static int uct_monarch_pending_take_turn(uct_monarch_scheduler_t *scheduler,
                                         uct_monarch_ep_t *ep,
                                         uct_monarch_verdict_func_t verdict,
                                         unsigned *count_p)
{
    uct_pending_req_t *req;
    ucs_status_t status;
    unsigned i, fences;

    for (i = 0;
         (i < UCT_MONARCH_PENDING_QUANTUM) && uct_monarch_ep_has_pending(ep);
         ++i) {
        if (verdict(ep, 0) != UCT_MONARCH_MAY_SEND) {
            return 0;
        }

        /* A request that returns OK may have been freed, or queued anew. */
        req = uct_monarch_pending_req(uct_monarch_queue_pull(&ep->pending));
        uct_monarch_pending_count(ep, -1);
        fences = uct_monarch_pending_priv(req)->fences;
        status = req->func(req);
        *count_p += !UCS_STATUS_IS_ERR(status);
        if (scheduler->current != ep) {
            return 0;
        }

        if (status != UCS_OK) {
            uct_monarch_pending_priv(req)->fences = fences;
            uct_monarch_pending_count(ep, 1);
            uct_monarch_queue_push_head(&ep->pending,
                                        uct_monarch_pending_link(req));
            if (status != UCS_INPROGRESS) {
                return 1;
            }
        } else if (fences != uct_monarch_pending_next_fences(ep)) {
            uct_ep_fence(&ep->super, 0);
        }
    }

    return 0;
}

unsigned uct_monarch_pending_dispatch(uct_monarch_scheduler_t *scheduler,
                                      uct_monarch_verdict_func_t verdict,
                                      int *again_p)
{
    unsigned count = 0, turns = 0, before;
    uct_monarch_verdict_t outcome;
    ucs_list_link_t later;
    uct_monarch_ep_t *ep;
    int was_refused;

    ucs_list_head_init(&later);
    while (!ucs_list_is_empty(&scheduler->ready)) {
        if (++turns > UCT_MONARCH_PENDING_TURNS) {
            *again_p = 1;
            break;
        }

        ep     = ucs_list_head(&scheduler->ready, uct_monarch_ep_t, turn);
        before = count;
        scheduler->current = ep;
        was_refused =
                uct_monarch_pending_take_turn(scheduler, ep, verdict, &count);
        if (scheduler->current == NULL) {
            continue;
        }

        scheduler->current = NULL;
        outcome            = verdict(ep, was_refused);
        uct_monarch_list_unlink(&ep->turn);
        if (!uct_monarch_ep_has_pending(ep) ||
            (outcome == UCT_MONARCH_EP_IS_BLOCKED)) {
            continue;
        }

        if ((outcome == UCT_MONARCH_IFACE_IS_BLOCKED) && (count == before)) {
            ucs_list_add_head(&scheduler->ready, &ep->turn);
            break;
        }

        /* A request may refuse for a reason of its own. */
        if ((outcome == UCT_MONARCH_MAY_SEND) && was_refused) {
            ucs_list_add_tail(&later, &ep->turn);
            *again_p = 1;
        } else {
            ucs_list_add_tail(&scheduler->ready, &ep->turn);
        }
    }

    ucs_list_splice_tail(&scheduler->ready, &later);
    return count;
}
