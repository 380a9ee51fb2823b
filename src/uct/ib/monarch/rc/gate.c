/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Why an operation cannot go, and the pending requests that wait until it can.
 */

#include "rc/credits.h"
#include "rc/ep.h"

/* Whether operations have to wait for an earlier one to complete. */
static int uct_monarch_rc_qp_is_held(uct_monarch_rc_qp_t *qp)
{
    qp->is_fencing &= (uint16_t)(qp->fence_end - qp->ci - 1) <
                      (uint16_t)(qp->pi - qp->ci);
    return qp->is_fencing || uct_monarch_rc_qp_has_unposted(qp);
}

void uct_monarch_rc_ep_update_gate(uct_monarch_rc_ep_t *ep)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);
    uct_monarch_rc_qp_t *qp       = ep->qp;

    ep->tx = &iface->closed;
    if ((qp == NULL) || (ep->status != UCS_OK)) {
        return;
    }

    if (uct_monarch_rc_qp_has_room(qp, qp->awaited_room)) {
        qp->awaited_room = 0;
    }

    qp->is_waited = (ep->super.head != NULL);
    if (uct_monarch_rc_qp_is_connected(qp) &&
        !uct_monarch_rc_qp_has_failed(qp) && !uct_monarch_rc_qp_is_held(qp) &&
        (qp->awaited_room == 0) &&
        !uct_monarch_pending_blocks(&iface->super.scheduler, &ep->super)) {
        ep->tx = qp;
    }
}

int uct_monarch_rc_stock(uct_monarch_rc_iface_t *iface,
                         uct_monarch_pool_t *pool)
{
    if (uct_monarch_pool_fill(pool)) {
        return 1;
    }

    uct_monarch_rc_kick(iface);
    return 0;
}

ucs_status_t
uct_monarch_rc_ep_admit(uct_monarch_rc_ep_t *ep, uct_monarch_pool_t *pool)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);
    ucs_status_t status;

    if (ep->status != UCS_OK) {
        return ep->status;
    }

    if (ep->qp == NULL) {
        status = uct_monarch_rc_ep_start(ep);
        return (status == UCS_OK) ? UCS_ERR_NO_RESOURCE : status;
    }

    if (ep->tx != ep->qp) {
        uct_monarch_rc_ep_update_gate(ep);
    }

    return (((ep->tx->room | iface->tx.cq_room) >= 0) &&
            ((pool == NULL) || uct_monarch_rc_stock(iface, pool))) ?
                   UCS_OK :
                   UCS_ERR_NO_RESOURCE;
}

int64_t uct_monarch_rc_ep_admit_message(uct_monarch_rc_ep_t *ep,
                                        uct_monarch_pool_t *pool)
{
    ucs_status_t status = uct_monarch_rc_ep_admit(ep, pool);

    if (status != UCS_OK) {
        return status;
    }

    return (ep->qp->am_room >= 0) ? 0 : uct_monarch_rc_credits_take(ep->qp);
}

void uct_monarch_rc_qp_wake(uct_monarch_rc_qp_t *qp)
{
    if (qp->ep != NULL) {
        uct_monarch_pending_schedule(&qp->iface->super.scheduler,
                                     &qp->ep->super);
    }
}

uct_monarch_verdict_t
uct_monarch_rc_ep_verdict(uct_monarch_ep_t *base_ep, int was_refused)
{
    uct_monarch_rc_ep_t *ep = ucs_derived_of(base_ep, uct_monarch_rc_ep_t);
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);
    uct_monarch_rc_qp_t *qp       = ep->qp;

    uct_monarch_rc_ep_update_gate(ep);
    if ((ep->status != UCS_OK) || !uct_monarch_rc_qp_is_connected(qp) ||
        uct_monarch_rc_qp_has_failed(qp) || uct_monarch_rc_qp_is_held(qp) ||
        (qp->room < qp->awaited_room)) {
        return UCT_MONARCH_EP_IS_BLOCKED;
    }

    if ((iface->tx.cq_room < qp->awaited_room) ||
        (was_refused && (!uct_monarch_rc_stock(iface, &iface->tx.ops) ||
                         !uct_monarch_rc_stock(iface, &iface->tx.buffers)))) {
        return UCT_MONARCH_IFACE_IS_BLOCKED;
    }

    return (was_refused && (uct_monarch_rc_credits_left(qp) == 0)) ?
                   UCT_MONARCH_EP_IS_BLOCKED :
                   UCT_MONARCH_MAY_SEND;
}

ucs_status_t uct_monarch_rc_ep_pending_add(uct_ep_h tl_ep,
                                           uct_pending_req_t *req,
                                           unsigned flags)
{
    uct_monarch_rc_ep_t *ep = uct_monarch_rc_ep(tl_ep);

    /* After a failure, the operation itself has the status to tell. */
    if ((ep->status != UCS_OK) ||
        ((ep->qp == NULL) && (uct_monarch_rc_ep_start(ep) != UCS_OK))) {
        return UCS_ERR_BUSY;
    }

    return uct_monarch_ep_pending_add(&ep->super, req,
                                      uct_monarch_rc_ep_verdict);
}
