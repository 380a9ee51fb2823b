/* SPDX-License-Identifier: BSD-3-Clause */

/* Flush, fence and check: operations about other operations. */

#include "rc/batch.h"
#include "rc/complete.h"

static ucs_status_t
uct_monarch_rc_flush_await(uct_monarch_rc_qp_t *qp, uct_completion_t *comp)
{
    uct_monarch_rc_iface_t *iface = qp->iface;
    int is_idle = (uct_monarch_rc_qp_in_flight(qp) == 0) && (qp->ops == NULL);
    uct_monarch_rc_op_t *op;

    if (is_idle && !uct_monarch_rc_has_untold(qp)) {
        return UCS_OK;
    }

    if (uct_monarch_rc_qp_is_silent(qp)) {
        uct_monarch_rc_qp_owe(qp, UCT_MONARCH_RC_OWES_MARKER);
    }

    if (comp == NULL) {
        return UCS_INPROGRESS;
    }

    if (!uct_monarch_rc_stock(iface, &iface->tx.ops)) {
        /* Pending requests of a failed endpoint never run. */
        return uct_monarch_rc_qp_has_failed(qp) ? UCS_ERR_NO_MEMORY :
                                                  UCS_ERR_NO_RESOURCE;
    }

    op       = uct_monarch_rc_op_take(&iface->tx.ops);
    op->comp = comp;
    uct_monarch_rc_op_attach(qp, op, UCT_MONARCH_RC_OP_FLUSH);
    if (is_idle) {
        uct_monarch_rc_end_ops(iface, qp, qp->pi, qp->failure.status);
    }

    return UCS_INPROGRESS;
}

static ucs_status_t
uct_monarch_rc_flush_cancel(uct_monarch_rc_ep_t *ep, uct_completion_t *comp)
{
    ep->is_canceled = 1;
    if (ep->status == UCS_OK) {
        ep->status = UCS_ERR_CANCELED;
    }

    if (ep->qp == NULL) {
        return UCS_OK;
    }

    uct_monarch_rc_qp_cancel(ep->qp);
    return uct_monarch_rc_flush_await(ep->qp, comp);
}

/* An acknowledged write may not be visible yet. A read's reply waits for it. */
static ucs_status_t uct_monarch_rc_flush_remote(uct_monarch_rc_ep_t *ep)
{
    uct_monarch_rc_qp_t *qp          = ep->qp;
    uct_monarch_rc_request_t request = {.opcode = UCT_MONARCH_RC_OPCODE_READ,
                                        .rkey   = qp->flush_key};
    ucs_status_t status              = uct_monarch_rc_ep_admit(ep, NULL);

    if (status == UCS_OK) {
        qp->iface->sender->post(qp, &request, qp->iface->tx.sink);
        qp->is_dirty = 0;
    }

    return status;
}

ucs_status_t
uct_monarch_rc_ep_flush(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    uct_monarch_rc_ep_t *ep = uct_monarch_rc_ep(tl_ep);
    uct_monarch_rc_qp_t *qp = ep->qp;
    ucs_status_t status;

    uct_monarch_rc_batch_end(uct_monarch_rc_ep_iface(ep));
    if ((flags & UCT_FLUSH_FLAG_CANCEL) || ep->is_canceled) {
        return uct_monarch_rc_flush_cancel(ep, comp);
    }

    if ((ep->status != UCS_OK) || (qp == NULL)) {
        return ep->status;
    }

    if (uct_monarch_rc_qp_has_failed(qp) ||
        uct_monarch_rc_qp_has_unposted(qp) ||
        uct_monarch_pending_blocks(&qp->iface->super.scheduler, &ep->super)) {
        return UCS_ERR_NO_RESOURCE;
    }

    if ((flags & UCT_FLUSH_FLAG_REMOTE) && qp->is_dirty) {
        status = uct_monarch_rc_flush_remote(ep);
        if (status != UCS_OK) {
            return status;
        }
    }

    return uct_monarch_rc_flush_await(qp, comp);
}

ucs_status_t uct_monarch_rc_iface_flush(uct_iface_h tl_iface, unsigned flags,
                                        uct_completion_t *comp)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_iface(tl_iface);
    int is_busy                   = (iface->tx.done != NULL);
    uct_monarch_rc_qp_t *qp;
    ucs_status_t status;

    if ((comp != NULL) || (flags & UCT_FLUSH_FLAG_CANCEL)) {
        return UCS_ERR_UNSUPPORTED;
    }

    if ((iface->tx.cq_room == iface->tx.cq_empty) && (iface->num_loops == 0) &&
        (iface->super.scheduler.num_waiting == 0) &&
        !(flags & UCT_FLUSH_FLAG_REMOTE)) {
        return is_busy ? UCS_INPROGRESS : UCS_OK;
    }

    pthread_mutex_lock(&iface->super.lock);
    ucs_list_for_each(qp, &iface->qps, list) {
        if (qp->ep == NULL) {
            continue;
        }

        if (qp->ep->status == UCS_OK) {
            status = uct_monarch_rc_ep_flush(&qp->ep->super.super, flags, NULL);
            is_busy |= (status != UCS_OK);
        } else {
            is_busy |= !ucs_list_is_empty(&qp->stopping);
        }
    }

    pthread_mutex_unlock(&iface->super.lock);
    return is_busy ? UCS_INPROGRESS : UCS_OK;
}

static void uct_monarch_rc_qp_fence_by_waiting(uct_monarch_rc_qp_t *qp)
{
    qp->is_fencing = 1;
    qp->fence_end  = qp->pi;
    uct_monarch_rc_qp_owe(qp, UCT_MONARCH_RC_OWES_MARKER);
    uct_monarch_rc_ep_update_gate(qp->ep);
}

/* A queue pair keeps its requests in order, but for those after a read. */
static void uct_monarch_rc_qp_fence(uct_monarch_rc_qp_t *qp)
{
    const uct_monarch_rc_iface_t *iface = qp->iface;

    if ((qp->pi != qp->ci) && (qp->ep != NULL) &&
        (iface->settings.fence != UCT_MONARCH_RC_FENCE_NONE)) {
        /*
         * When Soft-RoCE has to repeat a fenced request, it waits for the reads
         * that follow it too, and so for ever.
         */
        if (uct_monarch_device_is_soft_roce(iface->super.port.device)) {
            uct_monarch_rc_qp_fence_by_waiting(qp);
        } else {
            qp->fence = iface->path->fence_flag;
        }
    }

    qp->is_reader = 0;
    uct_monarch_unlink(&qp->reading);
}

ucs_status_t uct_monarch_rc_ep_fence(uct_ep_h tl_ep, unsigned flags)
{
    uct_monarch_rc_qp_t *qp = uct_monarch_rc_ep(tl_ep)->qp;

    if ((qp != NULL) && qp->is_reader) {
        uct_monarch_rc_qp_fence(qp);
    }

    return UCS_OK;
}

ucs_status_t uct_monarch_rc_iface_fence(uct_iface_h tl_iface, unsigned flags)
{
    uct_monarch_rc_qp_t *qp, *next;

    ucs_list_for_each_safe(qp, next, &uct_monarch_rc_iface(tl_iface)->readers,
                           reading) {
        uct_monarch_rc_qp_fence(qp);
    }

    return UCS_OK;
}

ucs_status_t
uct_monarch_rc_ep_check(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    uct_monarch_rc_ep_t *ep       = uct_monarch_rc_ep(tl_ep);
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);
    ucs_status_t status           = ep->status;
    uct_monarch_rc_op_t *op;

    if (flags != 0) {
        return UCS_ERR_INVALID_PARAM;
    }

    if ((status == UCS_OK) && (ep->qp == NULL)) {
        status = uct_monarch_rc_ep_start(ep);
    }

    if (status != UCS_OK) {
        return status;
    }

    if (comp != NULL) {
        if (!uct_monarch_rc_stock(iface, &iface->tx.ops)) {
            return UCS_ERR_NO_MEMORY;
        }

        /* The probe may have to wait for room, or for the connection. */
        op       = uct_monarch_rc_op_take(&iface->tx.ops);
        op->comp = comp;
        uct_monarch_rc_op_attach(ep->qp, op, UCT_MONARCH_RC_OP_FLUSH);
        ++op->end;
    }

    uct_monarch_rc_qp_owe(ep->qp, UCT_MONARCH_RC_OWES_PROBE);
    return (comp != NULL) ? UCS_INPROGRESS : UCS_OK;
}
