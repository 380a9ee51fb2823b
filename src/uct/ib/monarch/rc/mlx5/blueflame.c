/* SPDX-License-Identifier: BSD-3-Clause */

/* Sending with BlueFlame: the request itself is written to the register. */

#include "rc/mlx5/batch.h"

typedef uint64_t uct_monarch_mlx5_vector_t
        __attribute__((vector_size(16), may_alias));

/* Whole blocks, front to back, each byte once: memcpy promises none of it. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_copy_block(void *target, const void *source)
{
    volatile uct_monarch_mlx5_vector_t *to = target;
    const uct_monarch_mlx5_vector_t *from  = source;
    uct_monarch_mlx5_vector_t a = from[0], b = from[1], c = from[2],
                              d = from[3];

    to[0] = a;
    to[1] = b;
    to[2] = c;
    to[3] = d;
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_post(uct_monarch_rc_wqe_t *wqe, unsigned flags)
{
    unsigned blocks   = uct_monarch_rc_wqe_units(wqe);
    const char *block = (const char *)wqe->control;
    const char *end   = block + ((size_t)blocks * UCT_MONARCH_MLX5_BLOCK);
    char *doorbell;

    if (uct_monarch_mlx5_try_batch(wqe, flags)) {
        return;
    }

    uct_monarch_mlx5_publish(wqe->txq, uct_monarch_mlx5_finish(wqe, flags));
    doorbell = uct_monarch_mlx5_doorbell(wqe->iface);
    if (ucs_likely(blocks == 1)) {
        uct_monarch_mlx5_copy_block(doorbell, block);
    } else if ((blocks > wqe->iface->blueflame_blocks) ||
               ucs_unlikely(end > wqe->txq->ring_end)) {
        uct_monarch_mlx5_ring(wqe->control, doorbell);
    } else {
        do {
            uct_monarch_mlx5_copy_block(doorbell, block);
            doorbell += UCT_MONARCH_MLX5_BLOCK;
            block += UCT_MONARCH_MLX5_BLOCK;
        } while (block != end);
    }

    uct_monarch_barrier_register();
}

#define UCT_MONARCH_RC_SENDER uct_monarch_mlx5_blueflame_sender
#define UCT_MONARCH_RC_MASKED uct_monarch_mlx5_blueflame_masked
#include "rc/mlx5/masked.h"
