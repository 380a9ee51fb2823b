/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading a WQE from a send queue of this process, and checking its form. */

#ifndef NICSIM_MLX5_WQE_H_
#define NICSIM_MLX5_WQE_H_

#include "state.h"
#include "../core/dma.h"

typedef enum {
    WQE_UNKNOWN,
    WQE_NOP,
    WQE_SEND,
    WQE_WRITE,
    WQE_READ,
    WQE_ATOMIC,
    WQE_UMR,
    WQE_TAG
} wqe_class_t;

typedef struct {
    union {
        struct mlx5_wqe_ctrl_seg ctrl;
        _Alignas(16) char bytes[MAX_WQE_SIZE];
    };
    uint16_t index, blocks, size;
    uint8_t opcode, opmod;
    wqe_class_t class;

    /* What wqe_decode() finds. */
    const struct mlx5_wqe_av *av;
    const struct mlx5_wqe_raddr_seg *remote;
    const char *operands;
    unsigned atomic_size;
    bool has_inline_data;
    uint32_t length;
    uint32_t packets; /* the PSNs that it takes */
    span_t local;
} wqe_t;

/* In bytes, from the first eight bytes of a WQE. */
static inline unsigned wqe_size(const struct mlx5_wqe_ctrl_seg *ctrl)
{
    return (be32toh(ctrl->qpn_ds) & 0x3f) * SEGMENT_SIZE;
}

static inline unsigned wqe_blocks(unsigned size)
{
    return size ? ((size + MLX5_SEND_WQE_BB - 1) / MLX5_SEND_WQE_BB) : 1;
}

static inline bool wqe_fetches(const wqe_t *wqe)
{
    return (wqe->class == WQE_READ) || (wqe->class == WQE_ATOMIC);
}

/* The address in the ring of a byte of the WQE that starts at block `index`. */
const char *wqe_byte(const qp_t *qp, uint16_t index, unsigned offset);

/* Copy it out of the ring. It never reaches past what has been rung. */
void wqe_read(const qp_t *qp, uint16_t index, wqe_t *wqe);

outcome_t wqe_decode(const qp_t *qp, wqe_t *wqe);

/* Record that a WQE breaks a rule, and return the syndrome for that. */
outcome_t wqe_reject(const qp_t *qp, const wqe_t *wqe, const char *rule,
                     const char *reason);

/* Append the memory of a data segment, of any queue, to a span. */
bool wqe_translate(const qp_t *qp, uint32_t pd,
                   const struct mlx5_wqe_data_seg *segment, uint32_t access,
                   span_t *span);

#endif
