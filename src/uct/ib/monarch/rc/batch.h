/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Requests that share a doorbell: the pieces of a list, pending requests, and
 * with TX_BATCH all operations. An iface has one batch, of one queue pair. Its
 * requests count as posted, so it must end before anything waits for them.
 */

#ifndef UCT_MONARCH_RC_BATCH_H_
#define UCT_MONARCH_RC_BATCH_H_

#include "rc/types.h"

/*
 * Installs the operations of the path's sender, or with TX_BATCH its batcher.
 */
void uct_monarch_rc_batch_init(uct_monarch_rc_iface_t *iface);

/* Ends the batch, and starts one for `qp` unless that is NULL. */
void uct_monarch_rc_batch_turn(uct_monarch_rc_iface_t *iface,
                               uct_monarch_rc_qp_t *qp);

/* uct_monarch_pending_dispatch, with what the requests post in batches. */
unsigned
uct_monarch_rc_batch_dispatch(uct_monarch_rc_iface_t *iface, int *again_p);

ucs_status_t
uct_monarch_rc_ep_put_list(uct_ep_h ep, void *const *buffers,
                           const size_t *lengths, uct_mem_h const *memhs,
                           const uint64_t *remote_addrs,
                           uct_rkey_t const *rkeys, const size_t *counts,
                           const size_t *strides, size_t count,
                           uct_completion_t *comp);

UCT_MONARCH_INLINE void uct_monarch_rc_batch_end(uct_monarch_rc_iface_t *iface)
{
    if (iface->batch.qp != NULL) {
        uct_monarch_rc_batch_turn(iface, NULL);
    }
}

/*
 * Comes before a request is added. Returns the flags that it keeps: `signal`
 * may be left to the batch's last request.
 */
UCT_MONARCH_INLINE unsigned
uct_monarch_rc_batch_join(uct_monarch_rc_iface_t *iface,
                          uct_monarch_rc_qp_t *qp, unsigned flags,
                          unsigned signal)
{
    unsigned taken = flags & signal & iface->batch.withholds;

    if (ucs_unlikely(iface->batch.qp != qp)) {
        uct_monarch_rc_batch_turn(iface, qp);
    }

    iface->batch.withheld |= taken;
    return flags ^ taken;
}

#endif
