/* SPDX-License-Identifier: BSD-3-Clause */

/* Sharing a doorbell: requests wait in the ring, and the record omits them. */

#ifndef UCT_MONARCH_RC_MLX5_BATCH_H_
#define UCT_MONARCH_RC_MLX5_BATCH_H_

#include "rc/mlx5/register.h"
#include "rc/queue/batch.h"

#define uct_monarch_rc_batch_ring uct_monarch_mlx5_batch_ring

/* The sender's way to write the register. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_hand_over(const uct_monarch_rc_wqe_t *wqe);

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_add(uct_monarch_rc_wqe_t *wqe, unsigned flags)
{
    uct_monarch_rc_wqe_finish(wqe, flags);
    wqe->iface->batch_last = wqe->control;
}

static UCS_F_ALWAYS_INLINE size_t
uct_monarch_rc_wqe_post(uct_monarch_rc_wqe_t *wqe, int wants_completion)
{
    uct_monarch_mlx5_iface_t *iface = wqe->iface;
    uct_monarch_share_t *share      = &iface->super.super.share;
    size_t length                   = wqe->has_buffers ? wqe->length : 0;

    if (uct_monarch_share_rings_alone(share)) {
        uct_monarch_mlx5_publish(wqe->txq, uct_monarch_rc_wqe_end(wqe));
        uct_monarch_mlx5_hand_over(wqe);
        return length;
    }

    if (ucs_likely(iface->super.batch.txq == &wqe->txq->super)) {
        if (wants_completion && ucs_unlikely(iface->super.batch.moderates)) {
            iface->super.batch.signal = UCT_MONARCH_RC_WQE_SIGNAL;
            ucs_compiler_fence(); /* as in uct_monarch_rc_wqe_flag */
            wqe->control->fm_ce_se &= ~UCT_MONARCH_RC_WQE_SIGNAL;
        }

        __atomic_store_n(&iface->batch_last, wqe->control, __ATOMIC_RELEASE);
        if (uct_monarch_share_may_wait(share, wqe->has_buffers, length)) {
            return length;
        }
    }

    /* As arguments, these would tie up registers on the other paths too. */
    iface->offer.txq     = wqe->txq;
    iface->offer.control = wqe->control;
    iface->offer.length  = length;
    return uct_monarch_mlx5_share(iface);
}

#endif
