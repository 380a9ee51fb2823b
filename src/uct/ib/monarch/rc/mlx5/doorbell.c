/* SPDX-License-Identifier: BSD-3-Clause */

/* Sending with a plain doorbell: the NIC fetches each request from the ring. */

#include "rc/mlx5/batch.h"

static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_hand_over(const uct_monarch_rc_wqe_t *wqe)
{
    uct_monarch_mlx5_ring(wqe->control, uct_monarch_mlx5_doorbell(wqe->iface));
}

#define UCT_MONARCH_RC_SENDER uct_monarch_mlx5_doorbell_sender
#define UCT_MONARCH_RC_MASKED uct_monarch_mlx5_doorbell_masked
#include "rc/mlx5/masked.h"
