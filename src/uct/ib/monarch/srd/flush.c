/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/flush.h"
#include "base/ep.h"
#include "srd/gate.h"
#include "srd/queues.h"

static uct_monarch_srd_flush_t *uct_monarch_srd_flush_of(ucs_queue_elem_t *link)
{
    return (uct_monarch_srd_flush_t *)link;
}

/* Returns NULL if memory is short. */
static uct_monarch_srd_flush_t *
uct_monarch_srd_flush_add(uct_monarch_srd_ep_t *ep, ucs_queue_head_t *queue,
                          uct_completion_t *comp)
{
    uct_monarch_srd_flush_t *flush =
            ucs_mpool_get(&uct_monarch_srd_ep_iface(ep)->tx.flushes);

    if (flush != NULL) {
        flush->comp = comp;
        uct_monarch_queue_push(queue, &flush->link);
    }

    return flush;
}

static void uct_monarch_srd_complete_first(uct_monarch_srd_ep_t *ep,
                                           ucs_queue_head_t *queue)
{
    uct_monarch_srd_flush_t *flush =
            uct_monarch_srd_flush_of(uct_monarch_queue_pull(queue));
    uct_completion_t *comp = flush->comp;

    ucs_mpool_put(flush);
    uct_monarch_invoke_completion(comp,
                                  uct_monarch_conn_has_stopped(&ep->conn) ?
                                          ep->conn.failure.status :
                                          UCS_OK);
}

void uct_monarch_srd_complete_all(uct_monarch_srd_ep_t *ep,
                                  ucs_queue_head_t *queue)
{
    const ucs_queue_elem_t *elem;
    unsigned count = 0;

    for (elem = queue->head; elem != NULL; elem = elem->next) {
        ++count;
    }

    /* A callback that destroys the endpoint completes the rest itself. */
    for (; (count > 0) && !uct_monarch_queue_is_empty(queue); --count) {
        uct_monarch_srd_complete_first(ep, queue);
    }
}

void uct_monarch_srd_flushes_count(uct_monarch_srd_ep_t *ep, uint32_t epoch)
{
    ucs_queue_elem_t *elem =
            (epoch != ep->stamp.epoch) ? ep->flushes.head : NULL;

    while ((elem != NULL) && (uct_monarch_srd_flush_of(elem)->epoch != epoch)) {
        elem = elem->next;
    }

    if (elem != NULL) {
        --uct_monarch_srd_flush_of(elem)->remaining;
        --ep->flushed_ops;
    }
}

void uct_monarch_srd_flushes_run(uct_monarch_srd_ep_t *ep)
{
    while (!uct_monarch_queue_is_empty(&ep->flushes) &&
           (uct_monarch_srd_flush_of(ep->flushes.head)->remaining == 0)) {
        uct_monarch_srd_complete_first(ep, &ep->flushes);
    }
}

ucs_status_t
uct_monarch_srd_ep_flush(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    uct_monarch_srd_ep_t *ep = uct_monarch_srd_ep(tl_ep);
    unsigned in_flight       = uct_monarch_srd_in_flight(ep);
    uct_monarch_srd_flush_t *flush;
    ucs_status_t status;

    uct_monarch_srd_batch_post(uct_monarch_srd_ep_iface(ep));
    status = uct_monarch_ep_begin_flush(&ep->super, flags);
    if (status != UCS_INPROGRESS) {
        return status;
    } else if (((in_flight == 0) && uct_monarch_queue_is_empty(&ep->flushes)) ||
               (ep->conn.ep == NULL)) {
        return UCS_OK;
    } else if (comp == NULL) {
        return UCS_INPROGRESS;
    }

    flush = uct_monarch_srd_flush_add(ep, &ep->flushes, comp);
    if (flush == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    flush->epoch     = ep->stamp.epoch++;
    flush->remaining = in_flight - ep->flushed_ops;
    ep->flushed_ops  = in_flight;
    ep->has_waiters  = 1;
    return UCS_INPROGRESS;
}

ucs_status_t uct_monarch_srd_iface_flush(uct_iface_h tl_iface, unsigned flags,
                                         uct_completion_t *comp)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_iface(tl_iface);

    if ((comp != NULL) || (flags & UCT_FLUSH_FLAG_CANCEL)) {
        return UCS_ERR_UNSUPPORTED;
    }

    uct_monarch_srd_batch_post(iface);
    return ((iface->tx.idle_available - iface->tx.available ==
             (int)iface->tx.num_internal) &&
            (iface->super.scheduler.num_waiting == 0)) ?
                   UCS_OK :
                   UCS_INPROGRESS;
}

/* The device has no fence: what follows waits for all that is in flight. */
ucs_status_t uct_monarch_srd_ep_fence(uct_ep_h tl_ep, unsigned flags)
{
    uct_monarch_srd_ep_t *ep = uct_monarch_srd_ep(tl_ep);

    uct_monarch_srd_end_burst(uct_monarch_srd_ep_iface(ep));
    uct_monarch_pending_fence(&ep->super);
    ep->is_fenced = 1;
    uct_monarch_srd_ep_update_gate(ep);
    return UCS_OK;
}

ucs_status_t uct_monarch_srd_iface_fence(uct_iface_h tl_iface, unsigned flags)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_iface(tl_iface);
    int left = iface->tx.idle_available - iface->tx.available;
    uct_monarch_srd_op_t **op;

    uct_monarch_pending_fence_all(tl_iface);
    for (op = iface->tx.ops; left > 0; ++op) {
        if ((*op)->ep != &iface->no_ep) {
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
    ucs_status_t status = uct_monarch_ep_begin_check(&ep->super, flags, comp);

    if (status != UCS_INPROGRESS) {
        return status;
    } else if ((comp != NULL) &&
               (uct_monarch_srd_flush_add(ep, &ep->checks, comp) == NULL)) {
        return UCS_ERR_NO_MEMORY;
    }

    /* A send would not do: to a restarted peer it is dropped, and succeeds. */
    uct_monarch_conn_probe(&ep->conn);
    return (comp != NULL) ? UCS_INPROGRESS : UCS_OK;
}
