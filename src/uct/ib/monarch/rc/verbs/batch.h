/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sending in batches: requests wait in a chain for one ibv_post_send. The
 * ibv_wr_* calls would hold the provider's lock while the user's code runs.
 */

#ifndef UCT_MONARCH_RC_VERBS_BATCH_H_
#define UCT_MONARCH_RC_VERBS_BATCH_H_

#include "rc/queue/batch.h"
#include "rc/verbs/wqe.h"

/* Pieces that inline data takes the place of. */
#define UCT_MONARCH_VERBS_INLINE_SGES(_length) \
    ucs_div_round_up(_length, sizeof(struct ibv_sge))

#define UCT_MONARCH_VERBS_REQUEST_SGES \
    (UCT_MONARCH_RC_MAX_IOV + \
     UCT_MONARCH_VERBS_INLINE_SGES(UCT_MONARCH_RC_MAX_INLINE))

/* Gives the request its own copy of its pieces. Returns the room it took. */
static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_verbs_keep_pieces(uct_monarch_rc_wqe_t *wqe, struct ibv_sge *sges)
{
    unsigned i;

    if (wqe->is_inline) {
        uct_monarch_copy(sges + 1, wqe->inline_data, wqe->inline_length);
        *sges = (struct ibv_sge){(uintptr_t)(sges + 1), wqe->inline_length, 0};
        wqe->num_sge = 1;
        return 1 + UCT_MONARCH_VERBS_INLINE_SGES(wqe->inline_length);
    }

    for (i = 0; i < wqe->num_sge; ++i) {
        sges[i] = wqe->iface->sge[i];
    }

    return wqe->num_sge;
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_add(uct_monarch_rc_wqe_t *wqe, unsigned flags)
{
    uct_monarch_verbs_iface_t *iface = wqe->iface;
    struct ibv_send_wr *wr;

    wr          = &iface->chain.wrs[iface->chain.num_wrs++];
    wr->next    = wr + 1;
    wr->sg_list = &iface->chain.sges[iface->chain.num_sges];
    iface->chain.num_sges += uct_monarch_verbs_keep_pieces(wqe, wr->sg_list);
    uct_monarch_verbs_fill(wr, wqe, flags);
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
    iface->chain.num_wrs  = 0;
    iface->chain.num_sges = 0;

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

    if (ucs_likely(!iface->super.batch.is_on)) {
        return 0;
    }

    uct_monarch_rc_wqe_add(
            wqe, uct_monarch_rc_batch_join(&iface->super, &wqe->txq->super,
                                           flags, UCT_MONARCH_RC_WQE_SIGNAL,
                                           uct_monarch_rc_batch_ring));
    if (ucs_unlikely((iface->chain.num_wrs == UCT_MONARCH_VERBS_CHAIN) ||
                     (iface->chain.num_sges + UCT_MONARCH_VERBS_REQUEST_SGES >
                      UCT_MONARCH_VERBS_CHAIN_SGES))) {
        uct_monarch_rc_batch_ring(&iface->super);
    }

    return 1;
}

#endif
