/* SPDX-License-Identifier: BSD-3-Clause */

/* Puts of many pieces, with one doorbell. */

#include "rc/queue/batch.h"
#include "rc/uct/ep.h"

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
        uct_monarch_rc_conn_fits(ep->tx, (int32_t)count - 1)) {
        return status;
    }

    uct_monarch_rc_ctrl_post(ep->tx, UCT_MONARCH_RC_CTRL_SIGNAL);
    uct_monarch_rc_ep_conn(ep)->list_units = (int32_t)count - 1;
    uct_monarch_rc_update_gate(ep->super.conn);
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
    iface->batch.txq = &uct_monarch_rc_ep_conn(ep)->txq;
    iface->sender->put_list(uct_monarch_rc_ep_conn(ep),
                            &(uct_monarch_rc_list_t){buffers, lengths, memhs,
                                                     remote_addrs, rkeys,
                                                     count},
                            comp);
    uct_monarch_rc_batch_end(iface);
    return UCS_INPROGRESS;
}
