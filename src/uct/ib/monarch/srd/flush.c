/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Flush, fence and check. Operations complete in any order, so a flush counts
 * those that were posted since the flush before it: its epoch. A write
 * completes once it is in the peer's memory, so a remote flush is like a local
 * one.
 */

#include "srd/ep.h"
#include "srd/handshake.h"
#include "srd/queues.h"

struct uct_monarch_srd_flush {
    uct_monarch_srd_flush_t *next;
    uct_completion_t *comp;
    uint32_t epoch;
    unsigned remaining;
};

static uct_monarch_srd_flush_t *
uct_monarch_srd_flush_get(uct_monarch_srd_iface_t *iface,
                          uct_completion_t *comp)
{
    uct_monarch_srd_flush_t *flush = iface->tx.spare_flushes;

    if (flush != NULL) {
        iface->tx.spare_flushes = flush->next;
    } else {
        flush = malloc(sizeof(*flush));
    }

    if (flush != NULL) {
        *flush = (uct_monarch_srd_flush_t){.comp = comp};
    }

    return flush;
}

static void uct_monarch_srd_flush_complete(uct_monarch_srd_ep_t *ep,
                                           uct_monarch_srd_flush_t **list)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);
    uct_monarch_srd_flush_t *flush = *list;

    *list                   = flush->next;
    flush->next             = iface->tx.spare_flushes;
    iface->tx.spare_flushes = flush;
    uct_monarch_complete(flush->comp, ep->failure.status);
}

void uct_monarch_srd_flushes_cleanup(uct_monarch_srd_iface_t *iface)
{
    uct_monarch_srd_flush_t *flush;

    while ((flush = iface->tx.spare_flushes) != NULL) {
        iface->tx.spare_flushes = flush->next;
        free(flush);
    }
}

void uct_monarch_srd_flushes_count(uct_monarch_srd_ep_t *ep, uint32_t epoch)
{
    uct_monarch_srd_flush_t *flush = (epoch != ep->epoch) ? ep->flushes : NULL;

    while ((flush != NULL) && (flush->epoch != epoch)) {
        flush = flush->next;
    }

    if (flush != NULL) {
        --flush->remaining;
        --ep->flushed_ops;
    }
}

void uct_monarch_srd_flushes_run(uct_monarch_srd_ep_t *ep)
{
    while ((ep->flushes != NULL) &&
           ((ep->flushes->remaining == 0) || ep->is_destroyed)) {
        uct_monarch_srd_flush_complete(ep, &ep->flushes);
    }
}

void uct_monarch_srd_checks_run(uct_monarch_srd_ep_t *ep)
{
    uct_monarch_srd_flush_t **end = &ep->due_checks;

    /*
     * A callback may add a check, which awaits an answer of its own, or destroy
     * the endpoint, which completes the rest.
     */
    while (*end != NULL) {
        end = &(*end)->next;
    }

    *end       = ep->checks;
    ep->checks = NULL;
    while (ep->due_checks != NULL) {
        uct_monarch_srd_flush_complete(ep, &ep->due_checks);
    }
}

static ucs_status_t
uct_monarch_srd_flush_await(uct_monarch_srd_ep_t *ep, uct_completion_t *comp)
{
    unsigned in_flight = uct_monarch_srd_in_flight(ep);
    uct_monarch_srd_flush_t *flush;

    if (((in_flight == 0) && (ep->flushes == NULL)) || ep->is_destroyed) {
        return UCS_OK;
    } else if (comp == NULL) {
        return UCS_INPROGRESS;
    }

    flush = uct_monarch_srd_flush_get(uct_monarch_srd_ep_iface(ep), comp);
    if (flush == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    if (ep->flushes == NULL) {
        ep->flushes = flush;
    } else {
        ep->last_flush->next = flush;
    }

    flush->epoch     = ep->epoch++;
    flush->remaining = in_flight - ep->flushed_ops;
    ep->flushed_ops  = in_flight;
    ep->last_flush   = flush;
    ep->is_watched   = 1;
    return UCS_INPROGRESS;
}

ucs_status_t
uct_monarch_srd_ep_flush(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    const uct_monarch_iface_t *iface = uct_monarch_iface(tl_ep->iface);
    uct_monarch_srd_ep_t *ep         = uct_monarch_srd_ep(tl_ep);

    uct_monarch_srd_batch_post(uct_monarch_srd_ep_iface(ep));
    if ((flags & UCT_FLUSH_FLAG_CANCEL) || ep->is_canceled) {
        ep->is_canceled = 1;
        if (ep->status == UCS_OK) {
            ep->status = UCS_ERR_CANCELED;
        }

        uct_monarch_srd_ep_cancel(ep);
    } else if (ep->status != UCS_OK) {
        return ep->status;
    } else if (uct_monarch_srd_has_failed(ep) ||
               uct_monarch_pending_blocks(&iface->scheduler, &ep->super)) {
        return UCS_ERR_NO_RESOURCE;
    }

    return uct_monarch_srd_flush_await(ep, comp);
}

ucs_status_t uct_monarch_srd_iface_flush(uct_iface_h tl_iface, unsigned flags,
                                         uct_completion_t *comp)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_iface(tl_iface);
    const uct_monarch_srd_ep_t *ep;

    if ((comp != NULL) || (flags & UCT_FLUSH_FLAG_CANCEL)) {
        return UCS_ERR_UNSUPPORTED;
    }

    uct_monarch_srd_batch_post(iface);
    if ((iface->tx.room == iface->tx.idle_room) &&
        (iface->super.scheduler.num_waiting == 0)) {
        return UCS_OK;
    }

    /*
     * Grants, and what destroyed or failed endpoints have left, do not count.
     */
    ucs_list_for_each(ep, &iface->started, started) {
        if (!ep->is_destroyed &&
            ((uct_monarch_srd_in_flight(ep) > 0) ||
             ((ep->super.head != NULL) && (ep->status == UCS_OK)))) {
            return UCS_INPROGRESS;
        }
    }

    return UCS_OK;
}

/* The device has no fence: what follows waits for all that is in flight. */
ucs_status_t uct_monarch_srd_ep_fence(uct_ep_h tl_ep, unsigned flags)
{
    uct_monarch_srd_ep_t *ep = uct_monarch_srd_ep(tl_ep);

    ep->is_fenced = 1;
    uct_monarch_srd_ep_update_gate(ep);
    return UCS_OK;
}

ucs_status_t uct_monarch_srd_iface_fence(uct_iface_h tl_iface, unsigned flags)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_iface(tl_iface);
    int left                       = iface->tx.idle_room - iface->tx.room;
    uct_monarch_srd_op_t **op;

    for (op = iface->tx.ops; left > 0; ++op) {
        if ((*op)->ep != &iface->nobody) {
            uct_monarch_srd_ep_fence(&(*op)->ep->super.super, flags);
            --left;
        } else if ((*op)->channel != NULL) {
            --left;
        }
    }

    return UCS_OK;
}

ucs_status_t
uct_monarch_srd_ep_check(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    uct_monarch_srd_ep_t *ep = uct_monarch_srd_ep(tl_ep);
    uct_monarch_srd_flush_t *check;

    if (flags != 0) {
        return UCS_ERR_INVALID_PARAM;
    } else if (ep->status != UCS_OK) {
        return ep->status;
    }

    if (comp != NULL) {
        if (uct_monarch_srd_has_failed(ep)) {
            return UCS_ERR_NO_RESOURCE;
        }

        check = uct_monarch_srd_flush_get(uct_monarch_srd_ep_iface(ep), comp);
        if (check == NULL) {
            return UCS_ERR_NO_MEMORY;
        }

        check->next = ep->checks;
        ep->checks  = check;
    }

    /* A send would not do: to a restarted peer it is dropped, and succeeds. */
    uct_monarch_srd_ep_start(ep);
    uct_monarch_srd_handshake_probe(ep);
    return (comp != NULL) ? UCS_INPROGRESS : UCS_OK;
}
