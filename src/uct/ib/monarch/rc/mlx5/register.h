/* SPDX-License-Identifier: BSD-3-Clause */

/* Telling the NIC of requests: the doorbell record, and then the register. */

#ifndef UCT_MONARCH_RC_MLX5_REGISTER_H_
#define UCT_MONARCH_RC_MLX5_REGISTER_H_

#include "rc/mlx5/wqe.h"

typedef uint64_t uct_monarch_mlx5_vector_t
        __attribute__((vector_size(UCT_MONARCH_MLX5_SEGMENT), may_alias));

/* Counts requests in the record. A write to the register must follow. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_publish(const uct_monarch_mlx5_txq_t *txq, uint16_t pi)
{
    uct_monarch_barrier_before_record();
    *txq->record = htobe16(pi);
    uct_monarch_barrier_register();
}

/* Turns to the other half of the register, and returns it. */
static UCS_F_ALWAYS_INLINE void *
uct_monarch_mlx5_next_half(uct_monarch_mlx5_iface_t *iface, uintptr_t flip)
{
    return (void *)(iface->doorbell ^= flip);
}

static UCS_F_ALWAYS_INLINE void *
uct_monarch_mlx5_doorbell(uct_monarch_mlx5_iface_t *iface)
{
    return uct_monarch_mlx5_next_half(iface, iface->doorbell_flip);
}

/* Tells the NIC to fetch up to a request: its first 8 bytes, in one store. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_ring(const struct mlx5_wqe_ctrl_seg *control, void *doorbell)
{
    uint64_t start;

    memcpy(&start, control, sizeof(start));
    *(volatile uint64_t *)doorbell = start;
    uct_monarch_barrier_register();
}

/*
 * Whole blocks, front to back, each byte once: memcpy promises none of it. What
 * follows the request's `segments` only fills the block.
 */
static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_copy_block(void *target, const void *source, unsigned segments)
{
    volatile uct_monarch_mlx5_vector_t *to = target;
    const uct_monarch_mlx5_vector_t *from  = source;
    uct_monarch_mlx5_vector_t a = from[0], b = from[1], c = from[2],
                              d = (segments > 3) ? from[3] : c;

    to[0] = a;
    to[1] = b;
    to[2] = c;
    to[3] = d;
}

/* Writes a request to the register, or rings for it if it is too long. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_blueflame(const uct_monarch_rc_wqe_t *wqe)
{
    size_t size =
            (size_t)uct_monarch_rc_wqe_units(wqe) * UCT_MONARCH_MLX5_BLOCK;
    char *half = uct_monarch_mlx5_next_half(wqe->iface, UCT_MONARCH_MLX5_HALF);
    const char *block = (const char *)wqe->control;
    const char *end   = half + size;

    if (ucs_unlikely(size > UCT_MONARCH_MLX5_HALF)) {
        uct_monarch_mlx5_ring(wqe->control, half);
        return;
    }

    uct_monarch_mlx5_copy_block(
            half, block, ucs_is_constant(wqe->segments) ? wqe->segments : 4);
    while ((size > UCT_MONARCH_MLX5_BLOCK) &&
           ((half += UCT_MONARCH_MLX5_BLOCK) != end)) {
        block += UCT_MONARCH_MLX5_BLOCK;
        block = (block == wqe->txq->ring_end) ? wqe->txq->ring : block;
        uct_monarch_mlx5_copy_block(half, block, 4);
    }
}

#endif
