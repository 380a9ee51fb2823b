/* SPDX-License-Identifier: BSD-3-Clause */

/* Why an operation cannot go, and the requests that wait until it can. */

#include "srd/ep.h"
#include "srd/handshake.h"

/* Seconds without credits, after which the peer is asked whether it lives. */
#define UCT_MONARCH_SRD_STARVATION 1.0

static int uct_monarch_srd_ep_is_held(const uct_monarch_srd_ep_t *ep)
{
    return !ep->is_connected || ep->is_fenced || uct_monarch_srd_has_failed(ep);
}

void uct_monarch_srd_ep_update_gate(uct_monarch_srd_ep_t *ep)
{
    const uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);
    int in_flight                        = (int)uct_monarch_srd_in_flight(ep);
    int is_closed;

    ep->is_fenced &= (in_flight > 0);
    is_closed = uct_monarch_srd_ep_is_held(ep) ||
                uct_monarch_pending_blocks(&iface->super.scheduler, &ep->super);

    ep->idle_room = is_closed ? -1 : (iface->settings.tx_max_wr - 1);
    ep->room      = ep->idle_room - in_flight;
    ep->is_watched =
            is_closed || (ep->super.head != NULL) || (ep->flushes != NULL);
}

/* Requests to dead or deaf peers may take all the room, and stay for long. */
static int uct_monarch_srd_ep_finds_room(const uct_monarch_srd_ep_t *ep)
{
    const uct_monarch_srd_tx_t *tx = &uct_monarch_srd_ep_iface(ep)->tx;

    return tx->room >= ((uct_monarch_srd_in_flight(ep) == 0) ? -tx->spare : 0);
}

/* A grant may be lost, and a dead or restarted peer sends none. */
static int uct_monarch_srd_ep_has_credit(uct_monarch_srd_ep_t *ep)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);

    if ((ep->credits < 0) && ucs_list_is_empty(&ep->starved)) {
        ucs_list_add_tail(&iface->starved, &ep->starved);
        if (isinf(iface->starved_probe_at)) {
            iface->starved_probe_at =
                    uct_monarch_now() + UCT_MONARCH_SRD_STARVATION;
            pthread_mutex_lock(&iface->super.lock);
            uct_monarch_srd_wake_at(iface, iface->starved_probe_at);
            pthread_mutex_unlock(&iface->super.lock);
        }
    }

    return ep->credits >= 0;
}

void uct_monarch_srd_probe_starved(uct_monarch_srd_iface_t *iface, double now)
{
    uct_monarch_srd_ep_t *ep, *next;

    if (now < iface->starved_probe_at) {
        return;
    }

    iface->starved_probe_at = INFINITY;
    ucs_list_for_each_safe(ep, next, &iface->starved, starved) {
        uct_monarch_unlink(&ep->starved);
        uct_monarch_srd_handshake_probe(ep);

        /* A request that is refused again brings it back to the list. */
        uct_monarch_pending_schedule(&iface->super.scheduler, &ep->super);
    }
}

void uct_monarch_srd_ep_take_grant(uct_monarch_srd_ep_t *ep, uint32_t limit)
{
    int32_t more = (int32_t)(limit - ep->limit);

    /* Grants overtake each other too. */
    if ((more > 0) && (more < UCT_MONARCH_SRD_MAX_WINDOW - ep->credits)) {
        ep->limit = limit;
        ep->credits += more;
        uct_monarch_unlink(&ep->starved);
    }

    uct_monarch_pending_schedule(&uct_monarch_srd_ep_iface(ep)->super.scheduler,
                                 &ep->super);
}

ucs_status_t uct_monarch_srd_ep_admit(uct_monarch_srd_ep_t *ep, unsigned needs)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);

    if (ep->status != UCS_OK) {
        return ep->status;
    }

    uct_monarch_srd_ep_start(ep);
    uct_monarch_srd_ep_update_gate(ep);
    return ((ep->room >= 0) && uct_monarch_srd_ep_finds_room(ep) &&
            (!(needs & UCT_MONARCH_SRD_NEEDS_CREDIT) ||
             uct_monarch_srd_ep_has_credit(ep)) &&
            (!(needs & UCT_MONARCH_SRD_NEEDS_BUFFER) ||
             uct_monarch_pool_fill(&iface->tx.buffers))) ?
                   UCS_OK :
                   UCS_ERR_NO_RESOURCE;
}

uct_monarch_verdict_t
uct_monarch_srd_ep_verdict(uct_monarch_ep_t *base_ep, int was_refused)
{
    uct_monarch_srd_ep_t *ep = ucs_derived_of(base_ep, uct_monarch_srd_ep_t);
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);

    uct_monarch_srd_ep_update_gate(ep);
    if (uct_monarch_srd_ep_is_held(ep) ||
        ((int)uct_monarch_srd_in_flight(ep) >= iface->settings.tx_max_wr)) {
        return UCT_MONARCH_EP_IS_BLOCKED;
    }

    /* One that awaits its own completions leaves the turn to the idle ones. */
    if (!uct_monarch_srd_ep_finds_room(ep)) {
        return (uct_monarch_srd_in_flight(ep) > 0) ?
                       UCT_MONARCH_EP_IS_BLOCKED :
                       UCT_MONARCH_IFACE_IS_BLOCKED;
    }

    if (was_refused && !uct_monarch_pool_fill(&iface->tx.buffers)) {
        return UCT_MONARCH_IFACE_IS_BLOCKED;
    }

    return (was_refused && !uct_monarch_srd_ep_has_credit(ep)) ?
                   UCT_MONARCH_EP_IS_BLOCKED :
                   UCT_MONARCH_MAY_SEND;
}

ucs_status_t uct_monarch_srd_ep_pending_add(uct_ep_h tl_ep,
                                            uct_pending_req_t *req,
                                            unsigned flags)
{
    uct_monarch_srd_ep_t *ep = uct_monarch_srd_ep(tl_ep);

    /* After a failure, the operation itself has the status to tell. */
    uct_monarch_srd_ep_start(ep);
    if (ep->status != UCS_OK) {
        return UCS_ERR_BUSY;
    }

    return uct_monarch_ep_pending_add(&ep->super, req,
                                      uct_monarch_srd_ep_verdict);
}
