/* SPDX-License-Identifier: BSD-3-Clause */

/* Sending in batches: requests wait in the ring, and the record omits them. */

#ifndef UCT_MONARCH_RC_MLX5_BATCH_H_
#define UCT_MONARCH_RC_MLX5_BATCH_H_

#include "rc/mlx5/wqe.h"
#include "rc/queue/batch.h"

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_add(uct_monarch_rc_wqe_t *wqe, unsigned flags)
{
    uct_monarch_mlx5_finish(wqe, flags);
    wqe->iface->batch_last = wqe->control;
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_batch_ring(uct_monarch_rc_iface_t *rc_iface)
{
    uct_monarch_mlx5_iface_t *iface = uct_monarch_mlx5_iface(rc_iface);
    uct_monarch_rc_txq_t *txq       = rc_iface->batch.txq;

    iface->batch_last->fm_ce_se |= uct_monarch_rc_batch_take(rc_iface);
    uct_monarch_mlx5_publish(uct_monarch_mlx5_txq(txq), txq->pi);
    uct_monarch_mlx5_ring(iface->batch_last, uct_monarch_mlx5_doorbell(iface));
    uct_monarch_barrier_register();
}

/* Returns whether the request has joined the batch; if not, there is none. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_mlx5_try_batch(uct_monarch_rc_wqe_t *wqe, unsigned flags)
{
    if (ucs_likely(!wqe->iface->super.batch.is_on)) {
        return 0;
    }

    uct_monarch_rc_wqe_add(
            wqe, uct_monarch_rc_batch_join(&wqe->iface->super, &wqe->txq->super,
                                           flags, UCT_MONARCH_RC_WQE_SIGNAL,
                                           uct_monarch_rc_batch_ring));
    return 1;
}

#endif
