/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The reads of a get are owed, and so posted as room allows. If they do not all
 * fit at once, the endpoint's gate is closed until the last has completed.
 */

#include "rc/split.h"
#include "base/copy.h"
#include "rc/complete.h"

struct uct_monarch_rc_split {
    uct_monarch_rc_op_t *op; /* NULL if nobody waits */
    uint64_t remote_addr;
    uct_rkey_t rkey;
    int holds_gate;
    unsigned next, count;
    struct ibv_sge pieces[UCT_MONARCH_RC_MAX_IOV]; /* none is empty */
};

static void uct_monarch_rc_split_end(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_op_t *op = qp->split->op;

    if (op != NULL) {
        uct_monarch_rc_op_attach(qp, op, UCT_MONARCH_RC_OP_SPLIT);
    }

    free(qp->split);
    qp->split = NULL;
}

void uct_monarch_rc_split_post(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_split_t *split = qp->split;
    struct ibv_sge *rest          = &split->pieces[split->next];
    struct ibv_sge packet         = *rest;

    packet.length = ucs_min(rest->length,
                            uct_monarch_mtu_bytes(uct_monarch_rc_qp_mtu(qp)));
    rest->addr += packet.length;
    rest->length -= packet.length;
    split->next += (rest->length == 0);
    qp->iface->sender->read(qp, &packet, split->remote_addr, split->rkey,
                            split->next == split->count);
    split->remote_addr += packet.length;
    if (split->next < split->count) {
        qp->owed |= UCT_MONARCH_RC_OWES_READ;
        return;
    }

    /* A fence in the meantime has not covered the later reads. */
    if (split->holds_gate) {
        qp->is_fencing = 1;
        qp->fence_end  = qp->pi;
    }

    uct_monarch_rc_split_end(qp);
}

void uct_monarch_rc_split_abort(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_op_t *op;

    if (qp->split == NULL) {
        return;
    }

    op = qp->split->op;
    uct_monarch_rc_split_end(qp);
    if (op != NULL) {
        op->status = UCS_ERR_CANCELED;
        ++op->end; /* so that it ends, even if all its reads have */
    }
}

/* On success, the caller adds the pieces and starts it. */
static ucs_status_t
uct_monarch_rc_split_admit(uct_monarch_rc_ep_t *ep, uct_monarch_pool_t *pool,
                           size_t length, uint64_t remote_addr, uct_rkey_t rkey)
{
    ucs_status_t status = uct_monarch_rc_ep_admit(ep, pool);
    uct_monarch_rc_split_t *split;

    if ((status != UCS_OK) || (length == 0)) {
        return status;
    }

    split = malloc(sizeof(*split));
    if (split == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *split = (uct_monarch_rc_split_t){.remote_addr = remote_addr, .rkey = rkey};
    if (pool != NULL) {
        split->op = uct_monarch_rc_op_take(pool);
    }

    ep->qp->split = split;
    return UCS_OK;
}

static ucs_status_t uct_monarch_rc_split_start(uct_monarch_rc_ep_t *ep)
{
    uct_monarch_rc_qp_owe(ep->qp, UCT_MONARCH_RC_OWES_READ);
    if (ep->qp->split != NULL) {
        ep->qp->split->holds_gate = 1;
        uct_monarch_rc_ep_update_gate(ep);
    }

    return UCS_INPROGRESS;
}

static ucs_status_t
uct_monarch_rc_split_zcopy(uct_ep_h tl_ep, const uct_iov_t *iov, size_t iovcnt,
                           uint64_t remote_addr, uct_rkey_t rkey,
                           uct_completion_t *comp)
{
    uct_monarch_rc_ep_t *ep       = uct_monarch_rc_ep(tl_ep);
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);
    const uct_monarch_memh_t *memh;
    uct_monarch_rc_split_t *split;
    ucs_status_t status;
    size_t length;

    if (iovcnt > iface->tx.max_read_iov) {
        return uct_monarch_refuse("iov count", iovcnt, iface->tx.max_read_iov);
    }

    length = uct_monarch_iov_length(iov, iovcnt);
    if (length > iface->tx.max_zcopy) {
        return uct_monarch_refuse("length", length, iface->tx.max_zcopy);
    }

    status = uct_monarch_rc_split_admit(ep,
                                        (comp != NULL) ? &iface->tx.ops : NULL,
                                        length, remote_addr, rkey);
    if ((status != UCS_OK) || (length == 0)) {
        return status;
    }

    for (split = ep->qp->split; iovcnt > 0; --iovcnt, ++iov) {
        memh   = iov->memh;
        length = uct_monarch_piece_length(iov);
        if (length > 0) {
            split->pieces[split->count++] = (struct ibv_sge){
                    uct_monarch_local_address(memh, iov->buffer), length,
                    memh->lkey};
        }
    }

    if (comp != NULL) {
        split->op->comp   = comp;
        split->op->unpack = NULL;
    }

    return uct_monarch_rc_split_start(ep);
}

static ucs_status_t
uct_monarch_rc_split_bcopy(uct_ep_h tl_ep, uct_unpack_callback_t unpack,
                           void *arg, size_t length, uint64_t remote_addr,
                           uct_rkey_t rkey, uct_completion_t *comp)
{
    uct_monarch_rc_ep_t *ep       = uct_monarch_rc_ep(tl_ep);
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);
    uct_monarch_rc_split_t *split;
    uct_monarch_rc_op_t *op;
    ucs_status_t status;

    if (length > iface->settings.seg_size) {
        return uct_monarch_refuse("length", length, iface->settings.seg_size);
    }

    status = uct_monarch_rc_split_admit(ep, &iface->tx.buffers, length,
                                        remote_addr, rkey);
    if ((status != UCS_OK) || (length == 0)) {
        return status;
    }

    split                         = ep->qp->split;
    op                            = split->op;
    op->comp                      = comp;
    op->unpack                    = unpack;
    op->arg                       = arg;
    op->length                    = length;
    split->pieces[split->count++] = (struct ibv_sge){
            (uintptr_t)uct_monarch_rc_op_data(op), length, op->super.lkey};
    return uct_monarch_rc_split_start(ep);
}

void uct_monarch_rc_split_set_ops(uct_iface_ops_t *ops)
{
    ops->ep_get_zcopy = uct_monarch_rc_split_zcopy;
    ops->ep_get_bcopy = uct_monarch_rc_split_bcopy;
}
