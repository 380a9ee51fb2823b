/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sending in batches: requests wait in a chain for one ibv_post_send. The
 * ibv_wr_* calls would hold the provider's lock while the user's code runs.
 */

#ifndef UCT_MONARCH_RC_VERBS_BATCH_H_
#define UCT_MONARCH_RC_VERBS_BATCH_H_

#include "rc/queue/batch.h"
#include "rc/verbs/wqe.h"

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_add(uct_monarch_rc_wqe_t *wqe, unsigned flags)
{
    uct_monarch_verbs_iface_t *iface = wqe->iface;
    unsigned index                   = iface->chain.num_wrs++;
    struct ibv_send_wr *wr           = &iface->chain.wrs[index];

    wr->next = wr + 1;
    uct_monarch_verbs_fill(wr, &iface->chain.sges[index], wqe, flags);
}

static void uct_monarch_rc_batch_ring(uct_monarch_rc_iface_t *rc_iface)
{
    uct_monarch_verbs_iface_t *iface = uct_monarch_verbs_iface(rc_iface);
    struct ibv_send_wr *last  = &iface->chain.wrs[iface->chain.num_wrs - 1];
    struct ibv_send_wr *bad   = iface->chain.wrs;
    uct_monarch_rc_txq_t *txq = rc_iface->batch.txq;
    int error;

    last->next = NULL;
    last->send_flags |= uct_monarch_rc_batch_take(rc_iface);
    iface->chain.num_wrs = 0;

    error = ibv_post_send(txq->qp->verbs, iface->chain.wrs, &bad);
    for (; (error != 0) && (bad != NULL); bad = bad->next) {
        uct_monarch_rc_txq_refused(txq, error);
    }
}

/* Returns whether the request has joined the batch; if not, there is none. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_verbs_try_batch(uct_monarch_rc_wqe_t *wqe, unsigned flags)
{
    uct_monarch_verbs_iface_t *iface = wqe->iface;

    if (ucs_likely(iface->super.super.share.mode == UCT_MONARCH_SHARE_NONE)) {
        return 0;
    }

    uct_monarch_rc_wqe_add(
            wqe, uct_monarch_rc_batch_join(&iface->super, &wqe->txq->super,
                                           flags, UCT_MONARCH_RC_WQE_SIGNAL,
                                           uct_monarch_rc_batch_ring));
    if (ucs_unlikely(iface->chain.num_wrs == UCT_MONARCH_VERBS_CHAIN)) {
        uct_monarch_rc_batch_ring(&iface->super);
    }

    return 1;
}

#endif
