/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading requests back from the send ring. */

#include "rc/mlx5/mlx5.h"

const void *
uct_monarch_mlx5_unit(const uct_monarch_rc_txq_t *txq, uint16_t index)
{
    return uct_monarch_mlx5_block((const uct_monarch_mlx5_txq_t *)txq, index);
}

uct_monarch_rc_entry_t
uct_monarch_mlx5_identify(const struct mlx5_wqe_ctrl_seg *control)
{
    static const uint8_t opcodes[UINT8_MAX + 1] = {
            [MLX5_OPCODE_SEND_IMM]         = UCT_MONARCH_RC_OPCODE_SEND,
            [MLX5_OPCODE_RDMA_WRITE]       = UCT_MONARCH_RC_OPCODE_WRITE,
            [MLX5_OPCODE_RDMA_READ]        = UCT_MONARCH_RC_OPCODE_READ,
            [MLX5_OPCODE_ATOMIC_FA]        = UCT_MONARCH_RC_OPCODE_ADD,
            [MLX5_OPCODE_ATOMIC_CS]        = UCT_MONARCH_RC_OPCODE_CSWAP,
            [MLX5_OPCODE_ATOMIC_MASKED_FA] = UCT_MONARCH_RC_OPCODE_ADD,
            [MLX5_OPCODE_ATOMIC_MASKED_CS] = UCT_MONARCH_RC_OPCODE_CSWAP};

    return (uct_monarch_rc_entry_t){
            .opcode = opcodes[(uint8_t)be32toh(control->opmod_idx_opcode)],
            .word   = le32toh(control->imm),
            .units =
                    uct_monarch_mlx5_blocks((uint8_t)be32toh(control->qpn_ds))};
}

uct_monarch_rc_entry_t uct_monarch_mlx5_describe(const void *copy)
{
    const struct mlx5_wqe_ctrl_seg *control  = copy;
    const struct mlx5_wqe_data_seg *segments = copy;
    uct_monarch_rc_entry_t entry = uct_monarch_mlx5_identify(control);
    unsigned next = (entry.opcode == UCT_MONARCH_RC_OPCODE_SEND) ? 1 : 2;
    uint32_t count, length;

    while ((entry.opcode < UCT_MONARCH_RC_OPCODE_ADD) &&
           (next < (uint8_t)be32toh(control->qpn_ds))) {
        count  = be32toh(segments[next].byte_count);
        length = count & ~MLX5_INLINE_SEG;
        next += (count == length) ? 1 :
                                    uct_monarch_mlx5_inline_segments(length);
        entry.length += length;
    }

    return entry;
}
