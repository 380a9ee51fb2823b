/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sending in batches: requests wait in a chain for one ibv_post_send. The
 * ibv_wr_* calls would hold the provider's lock while the user's code runs.
 */

#include "rc/batch.h"
#include "rc/verbs/wqe.h"

/* Pieces that inline data takes the place of. */
#define UCT_MONARCH_VERBS_INLINE_SGES(_length) \
    ucs_div_round_up(_length, sizeof(struct ibv_sge))

#define UCT_MONARCH_VERBS_REQUEST_SGES \
    (UCT_MONARCH_RC_MAX_IOV + \
     UCT_MONARCH_VERBS_INLINE_SGES(UCT_MONARCH_RC_MAX_INLINE))

/* Gives the request its own copy of its pieces. Returns the room it took. */
UCT_MONARCH_INLINE unsigned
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

UCT_MONARCH_INLINE void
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

UCT_MONARCH_INLINE void
uct_monarch_rc_wqe_post(uct_monarch_rc_wqe_t *wqe, unsigned flags)
{
    uct_monarch_verbs_iface_t *iface = wqe->iface;

    uct_monarch_rc_wqe_add(
            wqe, uct_monarch_rc_batch_join(&iface->super, &wqe->qp->super,
                                           flags, UCT_MONARCH_RC_WQE_SIGNAL));
    if (ucs_unlikely((iface->chain.num_wrs == UCT_MONARCH_VERBS_CHAIN) ||
                     (iface->chain.num_sges + UCT_MONARCH_VERBS_REQUEST_SGES >
                      UCT_MONARCH_VERBS_CHAIN_SGES))) {
        uct_monarch_rc_batch_end(&iface->super);
    }
}

static void
uct_monarch_verbs_ring_batch(uct_monarch_rc_qp_t *qp, unsigned flags)
{
    uct_monarch_verbs_iface_t *iface = uct_monarch_verbs_iface(qp->iface);
    struct ibv_send_wr *last = &iface->chain.wrs[iface->chain.num_wrs - 1];
    struct ibv_send_wr *bad  = iface->chain.wrs;
    int error;

    last->next = NULL;
    last->send_flags |= flags;
    iface->chain.num_wrs  = 0;
    iface->chain.num_sges = 0;

    error = ibv_post_send(qp->verbs, iface->chain.wrs, &bad);
    for (; (error != 0) && (bad != NULL); bad = bad->next) {
        uct_monarch_rc_qp_refused(qp, error);
    }
}

#define UCT_MONARCH_RC_SENDER uct_monarch_verbs_batch_sender
#include "rc/template.h"
#include "rc/template_list.h"

const uct_monarch_rc_batcher_t uct_monarch_verbs_batcher = {
        .sender       = &uct_monarch_verbs_batch_sender,
        .put_list     = uct_monarch_rc_put_list,
        .max_requests = UCT_MONARCH_VERBS_CHAIN,
        .ring         = uct_monarch_verbs_ring_batch};
