/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/gate.h"
#include "base/ep.h"

/* Places that must be free for each request that an endpoint has in flight. */
#define UCT_MONARCH_SRD_ROOM_FACTOR 8

static int uct_monarch_srd_ep_is_held(const uct_monarch_srd_ep_t *ep)
{
    return !uct_monarch_conn_is_ready(&ep->conn) || ep->is_fenced;
}

void uct_monarch_srd_ep_update_gate(uct_monarch_srd_ep_t *ep)
{
    const uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);
    int in_flight                        = (int)uct_monarch_srd_in_flight(ep);
    int is_closed;

    ep->is_fenced &= (in_flight > 0);
    is_closed = uct_monarch_srd_ep_is_held(ep) ||
                uct_monarch_pending_blocks(&ep->super);

    ep->idle_available = is_closed ? -1 : (iface->settings.tx_max_wr - 1);
    ep->available      = ep->idle_available - in_flight;
    ep->has_waiters    = is_closed || uct_monarch_ep_has_pending(&ep->super) ||
                      !uct_monarch_queue_is_empty(&ep->flushes);
}

/*
 * Requests to dead or deaf peers stay for long. So the fuller the queue, the
 * less one endpoint may have in it, and the last part is for first requests.
 */
static int uct_monarch_srd_ep_finds_room(const uct_monarch_srd_ep_t *ep)
{
    const uct_monarch_srd_tx_t *tx = &uct_monarch_srd_ep_iface(ep)->tx;
    int in_flight                  = (int)uct_monarch_srd_in_flight(ep);

    return tx->available >=
           ((in_flight == 0) ?
                    -tx->spare :
                    ucs_min((in_flight * UCT_MONARCH_SRD_ROOM_FACTOR) -
                                    (tx->spare / 3),
                            0));
}

/* A grant may be lost, and a dead or restarted peer sends none. */
static int uct_monarch_srd_ep_has_credit(uct_monarch_srd_ep_t *ep)
{
    if ((ep->credits < 0) && !ep->is_starved) {
        ep->is_starved = 1;
        uct_monarch_conn_set_timer(&ep->conn,
                                   UCT_MONARCH_CONN_STARVED_INTERVAL);
    }

    return ep->credits >= 0;
}

void uct_monarch_srd_ep_take_grant(uct_monarch_srd_ep_t *ep, uint32_t limit)
{
    int32_t more = (int32_t)(limit - ep->stamp.limit);

    /* Grants overtake each other too. */
    if ((more > 0) && (more < UCT_MONARCH_SRD_MAX_WINDOW - ep->credits)) {
        ep->stamp.limit = limit;
        ep->credits += more;
        ep->is_starved = 0;
    }

    uct_monarch_pending_schedule(&ep->super);
}

ucs_status_t uct_monarch_srd_ep_admit(uct_monarch_srd_ep_t *ep, unsigned needs)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);
    ucs_status_t status;

    if (ep->super.conn == NULL) {
        ep->began_with_rdma = !(needs & UCT_MONARCH_SRD_NEEDS_CREDIT);
    }

    status = uct_monarch_ep_use(&ep->super);
    if (status != UCS_OK) {
        return status;
    }

    uct_monarch_srd_ep_update_gate(ep);
    return ((ep->available >= 0) && uct_monarch_srd_ep_finds_room(ep) &&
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
