/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Masked atomics: every operation of UCT, on 32 or 64 bits, in one request. A
 * sender includes this in place of rc/template.h.
 */

#ifndef UCT_MONARCH_RC_MLX5_MASKED_H_
#define UCT_MONARCH_RC_MLX5_MASKED_H_

#include "rc/mlx5/wqe.h"
#include "rc/uct/template.h"

/* The opcode's modifier gives the width. */
#define UCT_MONARCH_MLX5_OPMOD_32 0x08
#define UCT_MONARCH_MLX5_OPMOD_64 0x09

/*
 * An addition has two operands: the value, and the bits that pass on no carry.
 * A compare-swap has four: the new value, the expected one, and which bits of
 * each count.
 */
typedef struct {
    uint8_t opcode;
    uint64_t operands[4];
} uct_monarch_mlx5_masked_t;

/* Its opcode is 0 if UCT has no such operation. */
static UCS_F_ALWAYS_INLINE uct_monarch_mlx5_masked_t
uct_monarch_mlx5_masked(unsigned opcode, uint64_t value)
{
    const uint8_t add  = MLX5_OPCODE_ATOMIC_MASKED_FA;
    const uint8_t swap = MLX5_OPCODE_ATOMIC_MASKED_CS;

    switch (opcode) {
    case UCT_ATOMIC_OP_ADD:
        return (uct_monarch_mlx5_masked_t){add, {value, 0}};
    case UCT_ATOMIC_OP_XOR:
        return (uct_monarch_mlx5_masked_t){add, {value, UINT64_MAX}};
    case UCT_ATOMIC_OP_AND:
        return (uct_monarch_mlx5_masked_t){swap, {value, 0, ~value, 0}};
    case UCT_ATOMIC_OP_OR:
        return (uct_monarch_mlx5_masked_t){swap, {value, 0, value, 0}};
    case UCT_ATOMIC_OP_SWAP:
        return (uct_monarch_mlx5_masked_t){swap, {value, 0, UINT64_MAX, 0}};
    default:
        return (uct_monarch_mlx5_masked_t){0};
    }
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_add_operands(uct_monarch_rc_wqe_t *wqe,
                              const uct_monarch_mlx5_masked_t *masked,
                              size_t width)
{
    __be32 *narrow;
    __be64 *wide;

    if (width == sizeof(*narrow)) {
        narrow    = uct_monarch_mlx5_segment(wqe);
        narrow[0] = htobe32(masked->operands[0]);
        narrow[1] = htobe32(masked->operands[1]);
        narrow[2] = htobe32(masked->operands[2]);
        narrow[3] = htobe32(masked->operands[3]);
        return;
    }

    wide    = uct_monarch_mlx5_segment(wqe);
    wide[0] = htobe64(masked->operands[0]);
    wide[1] = htobe64(masked->operands[1]);
    if (masked->opcode == MLX5_OPCODE_ATOMIC_MASKED_CS) {
        wide    = uct_monarch_mlx5_segment(wqe);
        wide[0] = htobe64(masked->operands[2]);
        wide[1] = htobe64(masked->operands[3]);
    }
}

/* A posted atomic has no `result`. UCS_ERR_UNSUPPORTED has had no effect. */
static UCS_F_ALWAYS_INLINE ucs_status_t uct_monarch_mlx5_masked_atomic(
        uct_ep_h ep, uct_monarch_mlx5_masked_t masked, size_t width,
        uint64_t remote_addr, uct_rkey_t rkey, int is_fetch, void *result,
        uct_completion_t *comp)
{
    uct_monarch_rc_tx_t tx  = uct_monarch_rc_tx(ep);
    uct_monarch_rc_op_t *op = tx.iface->tx.sink;
    int is_wide             = (width == sizeof(uint64_t));
    uct_monarch_rc_wqe_t wqe;
    ucs_status_t status;

    status = uct_monarch_rc_enter(&tx, &tx.iface->tx.ops, is_fetch);
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    } else if (ucs_unlikely(!(tx.conn->offer.credits &
                              UCT_MONARCH_RC_OFFER_MASKED) ||
                            (masked.opcode == 0))) {
        return UCS_ERR_UNSUPPORTED;
    }

    if (is_fetch) {
        op         = uct_monarch_rc_op_take(&tx.iface->tx.ops);
        op->comp   = comp;
        op->arg    = result;
        op->length = width;
        op->unpack = uct_monarch_mlx5_iface(tx.iface)->take_reply[is_wide];
    }

    /* It begins as a read does, and orders as one; but it also writes. */
    tx.conn->is_dirty = 1;
    uct_monarch_rc_begin_rma(&wqe, &tx, UCT_MONARCH_RC_OPCODE_READ, remote_addr,
                             rkey);
    uct_monarch_mlx5_set_opcode(&wqe, masked.opcode,
                                is_wide ? UCT_MONARCH_MLX5_OPMOD_64 :
                                          UCT_MONARCH_MLX5_OPMOD_32);
    uct_monarch_mlx5_add_operands(&wqe, &masked, width);
    uct_monarch_rc_add_op(&wqe, op, width);
    if (!is_fetch) {
        uct_monarch_rc_post(&wqe, &tx, 0);
        return UCS_OK;
    }

    uct_monarch_rc_post_op(&wqe, &tx, op, UCT_MONARCH_RC_OP_UNPACK);
    return UCS_INPROGRESS;
}

/* A peer without masked atomics takes a loop of compare-swaps. */
static UCS_F_ALWAYS_INLINE ucs_status_t uct_monarch_mlx5_atomic32(
        uct_ep_h ep, unsigned opcode, uint32_t value, uint64_t remote_addr,
        uct_rkey_t rkey, int is_fetch, uint32_t *result, uct_completion_t *comp)
{
    ucs_status_t status = uct_monarch_mlx5_masked_atomic(
            ep, uct_monarch_mlx5_masked(opcode, value), sizeof(value),
            remote_addr, rkey, is_fetch, result, comp);

    return ucs_likely(status != UCS_ERR_UNSUPPORTED) ?
                   status :
                   uct_monarch_rc_loop32(ep, opcode, value, result, remote_addr,
                                         rkey, comp);
}

static ucs_status_t
uct_monarch_mlx5_atomic32_post(uct_ep_h ep, unsigned opcode, uint32_t value,
                               uint64_t remote_addr, uct_rkey_t rkey)
{
    return uct_monarch_mlx5_atomic32(ep, opcode, value, remote_addr, rkey, 0,
                                     NULL, NULL);
}

static ucs_status_t
uct_monarch_mlx5_atomic32_fetch(uct_ep_h ep, unsigned opcode, uint32_t value,
                                uint32_t *result, uint64_t remote_addr,
                                uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_monarch_mlx5_atomic32(ep, opcode, value, remote_addr, rkey, 1,
                                     result, comp);
}

static ucs_status_t
uct_monarch_mlx5_atomic_cswap32(uct_ep_h ep, uint32_t compare, uint32_t swap,
                                uint64_t remote_addr, uct_rkey_t rkey,
                                uint32_t *result, uct_completion_t *comp)
{
    uct_monarch_mlx5_masked_t masked = {
            MLX5_OPCODE_ATOMIC_MASKED_CS,
            {swap, compare, UINT32_MAX, UINT32_MAX}};
    ucs_status_t status = uct_monarch_mlx5_masked_atomic(
            ep, masked, sizeof(swap), remote_addr, rkey, 1, result, comp);

    return ucs_likely(status != UCS_ERR_UNSUPPORTED) ?
                   status :
                   uct_monarch_rc_loop32_cswap(ep, compare, swap, remote_addr,
                                               rkey, result, comp);
}
static UCS_F_ALWAYS_INLINE ucs_status_t uct_monarch_mlx5_atomic64(
        uct_ep_h ep, unsigned opcode, uint64_t value, uint64_t remote_addr,
        uct_rkey_t rkey, int is_fetch, uint64_t *result, uct_completion_t *comp)
{
    ucs_status_t status = uct_monarch_mlx5_masked_atomic(
            ep, uct_monarch_mlx5_masked(opcode, value), sizeof(value),
            remote_addr, rkey, is_fetch, result, comp);

    return ucs_likely(status != UCS_ERR_UNSUPPORTED) ?
                   status :
                   uct_monarch_rc_loop64(ep, opcode, value, result, remote_addr,
                                         rkey, comp);
}

/* These two are apart, so that an addition saves no registers for them. */
static UCS_F_NOINLINE ucs_status_t
uct_monarch_mlx5_masked64_post(uct_ep_h ep, unsigned opcode, uint64_t value,
                               uint64_t remote_addr, uct_rkey_t rkey)
{
    return uct_monarch_mlx5_atomic64(ep, opcode, value, remote_addr, rkey, 0,
                                     NULL, NULL);
}

static UCS_F_NOINLINE ucs_status_t uct_monarch_mlx5_masked64_fetch(
        uct_ep_h ep, unsigned opcode, uint64_t value, uint64_t *result,
        uint64_t remote_addr, uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_monarch_mlx5_atomic64(ep, opcode, value, remote_addr, rkey, 1,
                                     result, comp);
}

static ucs_status_t
uct_monarch_mlx5_atomic64_post(uct_ep_h ep, unsigned opcode, uint64_t value,
                               uint64_t remote_addr, uct_rkey_t rkey)
{
    return (opcode == UCT_ATOMIC_OP_ADD) ?
                   uct_monarch_rc_atomic64(ep, opcode, value, remote_addr, rkey,
                                           0, NULL, NULL) :
                   uct_monarch_mlx5_masked64_post(ep, opcode, value,
                                                  remote_addr, rkey);
}

static ucs_status_t
uct_monarch_mlx5_atomic64_fetch(uct_ep_h ep, unsigned opcode, uint64_t value,
                                uint64_t *result, uint64_t remote_addr,
                                uct_rkey_t rkey, uct_completion_t *comp)
{
    return (opcode == UCT_ATOMIC_OP_ADD) ?
                   uct_monarch_rc_atomic64(ep, opcode, value, remote_addr, rkey,
                                           1, result, comp) :
                   uct_monarch_mlx5_masked64_fetch(ep, opcode, value, result,
                                                   remote_addr, rkey, comp);
}

void UCT_MONARCH_RC_MASKED(uct_iface_ops_t *ops)
{
    ops->ep_atomic32_post  = uct_monarch_mlx5_atomic32_post;
    ops->ep_atomic32_fetch = uct_monarch_mlx5_atomic32_fetch;
    ops->ep_atomic_cswap32 = uct_monarch_mlx5_atomic_cswap32;
    ops->ep_atomic64_post  = uct_monarch_mlx5_atomic64_post;
    ops->ep_atomic64_fetch = uct_monarch_mlx5_atomic64_fetch;
}

#endif
