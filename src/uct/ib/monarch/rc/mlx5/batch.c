/* SPDX-License-Identifier: BSD-3-Clause */

/* Sending in batches: requests wait in the ring, and the record omits them. */

#include "rc/batch.h"
#include "rc/mlx5/wqe.h"

#include <limits.h>

UCT_MONARCH_INLINE void
uct_monarch_rc_wqe_add(uct_monarch_rc_wqe_t *wqe, unsigned flags)
{
    uct_monarch_mlx5_finish(wqe, flags);
    wqe->iface->batch_last = wqe->control;
}

UCT_MONARCH_INLINE void
uct_monarch_rc_wqe_post(uct_monarch_rc_wqe_t *wqe, unsigned flags)
{
    uct_monarch_rc_wqe_add(
            wqe, uct_monarch_rc_batch_join(&wqe->iface->super, &wqe->qp->super,
                                           flags, UCT_MONARCH_RC_WQE_SIGNAL));
}

static void uct_monarch_mlx5_ring_batch(uct_monarch_rc_qp_t *qp, unsigned flags)
{
    uct_monarch_mlx5_iface_t *iface = uct_monarch_mlx5_iface(qp->iface);

    iface->batch_last->fm_ce_se |= flags;
    uct_monarch_mlx5_publish(uct_monarch_mlx5_qp(qp), qp->pi);
    uct_monarch_mlx5_ring(iface->batch_last, uct_monarch_mlx5_doorbell(iface));
    uct_monarch_barrier_register();
}

#define UCT_MONARCH_RC_SENDER uct_monarch_mlx5_batch_sender
#define UCT_MONARCH_RC_MASKED uct_monarch_mlx5_batch_masked
#include "rc/mlx5/masked.h"
#include "rc/template_list.h"

const uct_monarch_rc_batcher_t uct_monarch_mlx5_batcher = {
        .sender       = &uct_monarch_mlx5_batch_sender,
        .put_list     = uct_monarch_rc_put_list,
        .max_requests = UINT_MAX,
        .ring         = uct_monarch_mlx5_ring_batch};
