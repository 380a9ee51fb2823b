/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/batch.h"
#include "rc/complete.h"
#include "rc/split.h"

#include <limits.h>

static void uct_monarch_rc_use_sender(uct_monarch_rc_iface_t *iface,
                                      const uct_monarch_rc_sender_t *sender)
{
    uct_iface_ops_t *ops = &iface->super.super.super.ops;

    iface->sender = sender;
    sender->set_ops(ops);
    if (iface->has_masked) {
        sender->set_masked_ops(ops);
    }

    if (iface->settings.split_reads) {
        uct_monarch_rc_split_set_ops(ops);
    }
}

void uct_monarch_rc_batch_init(uct_monarch_rc_iface_t *iface)
{
    if (iface->settings.tx_batch) {
        iface->sender          = iface->path->batcher->sender;
        iface->batch.withholds = UINT_MAX;
    }

    uct_monarch_rc_use_sender(iface, iface->sender);
}

void uct_monarch_rc_batch_turn(uct_monarch_rc_iface_t *iface,
                               uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_qp_t *last = iface->batch.qp;
    unsigned signal           = iface->batch.withheld;

    iface->batch.qp       = qp;
    iface->batch.withheld = 0;
    if (last != NULL) {
        if (signal != 0) {
            last->quiet = iface->tx.quiet_max;
        }

        iface->path->batcher->ring(last, signal);
    } else if (iface->settings.tx_batch) {
        uct_monarch_iface_attend(&iface->super);
    }
}

unsigned
uct_monarch_rc_batch_dispatch(uct_monarch_rc_iface_t *iface, int *again_p)
{
    const uct_monarch_rc_sender_t *usual = iface->sender;
    /* Tag matching and tracing have put their own operations into the table. */
    int changes_sender = !iface->settings.tx_batch && (iface->tags == NULL) &&
                         (iface->super.trace == NULL);
    unsigned count;

    if (changes_sender) {
        uct_monarch_rc_use_sender(iface, iface->path->batcher->sender);
    }

    count = uct_monarch_pending_dispatch(&iface->super.scheduler,
                                         uct_monarch_rc_ep_verdict, again_p);
    if (changes_sender) {
        uct_monarch_rc_use_sender(iface, usual);
    }

    return count;
}

/*
 * A list needs more room than the gate tests for. So that pending_add does not
 * answer BUSY while it still lacks that, the gate stays closed until then.
 */
static ucs_status_t uct_monarch_rc_admit_list(uct_monarch_rc_ep_t *ep,
                                              size_t count,
                                              const uct_completion_t *comp)
{
    uct_monarch_pool_t *ops = &uct_monarch_rc_ep_iface(ep)->tx.ops;
    ucs_status_t status;

    status = uct_monarch_rc_ep_admit(ep, (comp != NULL) ? ops : NULL);
    if ((status != UCS_OK) ||
        uct_monarch_rc_qp_has_room(ep->qp, (int32_t)count - 1)) {
        return status;
    }

    ep->qp->awaited_room = (int32_t)count - 1;
    uct_monarch_rc_ep_update_gate(ep);
    uct_monarch_rc_qp_owe(ep->qp, UCT_MONARCH_RC_OWES_MARKER);
    return UCS_ERR_NO_RESOURCE;
}

ucs_status_t
uct_monarch_rc_ep_put_list(uct_ep_h tl_ep, void *const *buffers,
                           const size_t *lengths, uct_mem_h const *memhs,
                           const uint64_t *remote_addrs,
                           uct_rkey_t const *rkeys, const size_t *counts,
                           const size_t *strides, size_t count,
                           uct_completion_t *comp)
{
    uct_monarch_rc_ep_t *ep       = uct_monarch_rc_ep(tl_ep);
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);
    const size_t *length;
    ucs_status_t status;

    if ((counts != NULL) || (strides != NULL)) {
        return UCS_ERR_UNSUPPORTED;
    } else if (count > iface->tx.max_list) {
        return uct_monarch_refuse("list length", count, iface->tx.max_list);
    }

    while ((count > 0) && (lengths[count - 1] == 0)) {
        --count;
    }

    status = uct_monarch_rc_admit_list(ep, count, comp);
    if ((status != UCS_OK) || (count == 0)) {
        return status;
    }

    ucs_carray_for_each(length, lengths, count)
    {
        if (ucs_unlikely(*length > iface->tx.max_zcopy)) {
            return uct_monarch_refuse("length", *length, iface->tx.max_zcopy);
        }
    }

    uct_monarch_rc_batch_end(iface);
    iface->batch.qp = ep->qp;
    iface->path->batcher->put_list(ep->qp,
                                   &(uct_monarch_rc_list_t){buffers, lengths,
                                                            memhs, remote_addrs,
                                                            rkeys, count},
                                   comp);
    uct_monarch_rc_batch_end(iface);
    return UCS_INPROGRESS;
}
