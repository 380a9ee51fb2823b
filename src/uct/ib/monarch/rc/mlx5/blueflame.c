/* SPDX-License-Identifier: BSD-3-Clause */

/* Sending with BlueFlame: the request itself is written to the register. */

#include "rc/mlx5/batch.h"

static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_hand_over(const uct_monarch_rc_wqe_t *wqe)
{
    uct_monarch_mlx5_blueflame(wqe);
    uct_monarch_barrier_after_blueflame();
}

#define UCT_MONARCH_RC_SENDER uct_monarch_mlx5_blueflame_sender
#define UCT_MONARCH_RC_MASKED uct_monarch_mlx5_blueflame_masked
#include "rc/mlx5/masked.h"
