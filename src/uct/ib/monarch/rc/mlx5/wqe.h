/* SPDX-License-Identifier: BSD-3-Clause */

/* A work request for rc/uct/template.h, written straight into the send ring. */

#ifndef UCT_MONARCH_RC_MLX5_WQE_H_
#define UCT_MONARCH_RC_MLX5_WQE_H_

#include "base/copy.h"
#include "rc/mlx5/mlx5.h"

#define UCT_MONARCH_RC_WQE_SIGNAL MLX5_WQE_CTRL_CQ_UPDATE
#define UCT_MONARCH_RC_WQE_MIXES  1
#define UCT_MONARCH_RC_NOW        UCS_F_NOINLINE

/* A block, less the control segment, an address or a header, and a length. */
#define UCT_MONARCH_RC_WQE_SMALL 28

/* The bytes of a control segment, whose words are big-endian. */
enum {
    UCT_MONARCH_MLX5_AT_MODIFIER = 0,
    UCT_MONARCH_MLX5_AT_INDEX    = 1,
    UCT_MONARCH_MLX5_AT_OPCODE   = 3,
    UCT_MONARCH_MLX5_AT_SIZE     = 7,
    UCT_MONARCH_MLX5_AT_FLAGS    = offsetof(struct mlx5_wqe_ctrl_seg, fm_ce_se)
};

typedef struct {
    uct_monarch_mlx5_iface_t *iface;
    uct_monarch_mlx5_txq_t *txq;
    struct mlx5_wqe_ctrl_seg *control;
    unsigned segments; /* so far */
    size_t index;      /* the queue's counter before it */
    size_t length;     /* of its data so far */
    uint8_t opcode;    /* these three for its control segment */
    uint8_t modifier;
    uint32_t word;
    int has_buffers;
    int is_straight; /* it is known not to wrap */
} uct_monarch_rc_wqe_t;

/* Claims the next segment. Only one beyond the first block can wrap. */
static UCS_F_ALWAYS_INLINE void *
uct_monarch_mlx5_segment(uct_monarch_rc_wqe_t *wqe)
{
    size_t offset = (size_t)wqe->segments++ * UCT_MONARCH_MLX5_SEGMENT;
    char *segment = (char *)wqe->control + offset;

    if (!wqe->is_straight &&
        !(ucs_is_constant(offset) && (offset < UCT_MONARCH_MLX5_BLOCK)) &&
        ucs_unlikely(segment >= wqe->txq->ring_end)) {
        segment -= wqe->txq->ring_end - wqe->txq->ring;
    }

    return segment;
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_mlx5_set_opcode(uct_monarch_rc_wqe_t *wqe, uint8_t opcode,
                            uint8_t modifier)
{
    wqe->opcode   = opcode;
    wqe->modifier = modifier;
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_begin(uct_monarch_rc_wqe_t *wqe,
                         uct_monarch_rc_iface_t *iface,
                         uct_monarch_rc_txq_t *txq,
                         const uct_monarch_rc_request_t *request)
{
    static const uint8_t opcodes[] = {
            [UCT_MONARCH_RC_OPCODE_NOP]   = MLX5_OPCODE_NOP,
            [UCT_MONARCH_RC_OPCODE_SEND]  = MLX5_OPCODE_SEND_IMM,
            [UCT_MONARCH_RC_OPCODE_WRITE] = MLX5_OPCODE_RDMA_WRITE,
            [UCT_MONARCH_RC_OPCODE_READ]  = MLX5_OPCODE_RDMA_READ,
            [UCT_MONARCH_RC_OPCODE_ADD]   = MLX5_OPCODE_ATOMIC_FA,
            [UCT_MONARCH_RC_OPCODE_CSWAP] = MLX5_OPCODE_ATOMIC_CS};
    struct mlx5_wqe_atomic_seg *atomic;
    struct mlx5_wqe_raddr_seg *remote;

    wqe->iface       = uct_monarch_mlx5_iface(iface);
    wqe->txq         = uct_monarch_mlx5_txq(txq);
    wqe->index       = txq->pi;
    wqe->control     = uct_monarch_mlx5_block(wqe->txq, wqe->index);
    wqe->segments    = 1;
    wqe->length      = 0;
    wqe->has_buffers = 0;
    wqe->is_straight = 0;

    uct_monarch_mlx5_set_opcode(wqe, opcodes[request->opcode], 0);
    wqe->word =
            (request->opcode == UCT_MONARCH_RC_OPCODE_SEND) ? request->word : 0;
    if (request->opcode >= UCT_MONARCH_RC_OPCODE_WRITE) {
        remote           = uct_monarch_mlx5_segment(wqe);
        remote->raddr    = htobe64(request->remote_addr);
        remote->rkey     = htobe32(request->rkey);
        remote->reserved = 0;
    }

    if (request->opcode >= UCT_MONARCH_RC_OPCODE_ADD) {
        atomic           = uct_monarch_mlx5_segment(wqe);
        atomic->swap_add = htobe64(request->value);
        atomic->compare  = htobe64(request->compare);
    }
}

/* Whether the next request, however long, ends before the ring does. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_rc_txq_is_straight(const uct_monarch_rc_iface_t *iface,
                               uct_monarch_rc_txq_t *txq)
{
    return ucs_likely((uint32_t)(~txq->pi & uct_monarch_mlx5_txq(txq)->mask) >=
                      iface->tx.max_units);
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_set_straight(uct_monarch_rc_wqe_t *wqe)
{
    wqe->is_straight = 1;
}

/* The head has at most 8 bytes, and so ends in the first block. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_inline(uct_monarch_rc_wqe_t *wqe, const void *head,
                          size_t head_length, const char *tail,
                          size_t tail_length)
{
    size_t length = head_length + tail_length;
    __be32 *start = uct_monarch_mlx5_segment(wqe);
    char *data    = (char *)(start + 1) + head_length;
    size_t part;

    *start = htobe32(length | MLX5_INLINE_SEG);
    wqe->length += length;
    wqe->segments += uct_monarch_mlx5_inline_segments(length) - 1;
    uct_monarch_copy(start + 1, head, head_length);

    if (!wqe->is_straight && (uct_monarch_mlx5_blocks(wqe->segments) > 1) &&
        ucs_unlikely(data + tail_length > wqe->txq->ring_end)) {
        part = wqe->txq->ring_end - data;
        uct_monarch_copy(data, tail, part);
        data = wqe->txq->ring;
        tail += part;
        tail_length -= part;
    }

    uct_monarch_copy(data, tail, tail_length);
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_buffer(uct_monarch_rc_wqe_t *wqe, uint64_t address,
                          size_t length, uint32_t lkey)
{
    struct mlx5_wqe_data_seg *data = uct_monarch_mlx5_segment(wqe);

    data->byte_count = htobe32(length);
    data->lkey       = htobe32(lkey);
    data->addr       = htobe64(address);
    wqe->length += length;
    wqe->has_buffers = 1;
}

/* Begins a request as the copy of an earlier one. Returns that one's fence. */
static inline uint8_t uct_monarch_rc_wqe_restore(uct_monarch_rc_wqe_t *wqe,
                                                 uct_monarch_rc_iface_t *iface,
                                                 uct_monarch_rc_txq_t *txq,
                                                 const void *copy)
{
    const struct mlx5_wqe_ctrl_seg *old = copy;
    uint32_t opcode                     = be32toh(old->opmod_idx_opcode);
    uint8_t segments                    = be32toh(old->qpn_ds);

    uct_monarch_rc_wqe_begin(wqe, iface, txq, &(uct_monarch_rc_request_t){0});
    uct_monarch_mlx5_set_opcode(wqe, opcode, opcode >> 24);
    wqe->word = le32toh(old->imm);
    while (wqe->segments < segments) {
        memcpy(uct_monarch_mlx5_segment(wqe), ++old, UCT_MONARCH_MLX5_SEGMENT);
    }

    return ((const struct mlx5_wqe_ctrl_seg *)copy)->fm_ce_se &
           ~UCT_MONARCH_RC_WQE_SIGNAL;
}

static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_rc_wqe_units(const uct_monarch_rc_wqe_t *wqe)
{
    return uct_monarch_mlx5_blocks(wqe->segments);
}

static UCS_F_ALWAYS_INLINE uint16_t
uct_monarch_rc_wqe_end(const uct_monarch_rc_wqe_t *wqe)
{
    return wqe->index + uct_monarch_rc_wqe_units(wqe);
}

/* Writes the control segment: what the compiler knows in one store, then the
 * rest. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_finish(uct_monarch_rc_wqe_t *wqe, unsigned flags)
{
    int knows_kind = ucs_is_constant(wqe->opcode) &&
                     ucs_is_constant(wqe->modifier) && ucs_is_constant(flags);
    int knows_size                 = ucs_is_constant(wqe->segments);
    uct_monarch_mlx5_bytes_t known = {0};
    uint8_t *bytes                 = (uint8_t *)wqe->control;
    __be16 index                   = htobe16(wqe->index);

    if (knows_kind) {
        known[UCT_MONARCH_MLX5_AT_MODIFIER] = wqe->modifier;
        known[UCT_MONARCH_MLX5_AT_OPCODE]   = wqe->opcode;
        known[UCT_MONARCH_MLX5_AT_FLAGS]    = flags;
    }

    if (knows_size) {
        known[UCT_MONARCH_MLX5_AT_SIZE] = wqe->segments;
    }

    *(uct_monarch_mlx5_bytes_t *)bytes = wqe->txq->control | known;
    memcpy(&bytes[UCT_MONARCH_MLX5_AT_INDEX], &index, sizeof(index));
    if (!knows_kind) {
        bytes[UCT_MONARCH_MLX5_AT_MODIFIER] = wqe->modifier;
        bytes[UCT_MONARCH_MLX5_AT_OPCODE]   = wqe->opcode;
        bytes[UCT_MONARCH_MLX5_AT_FLAGS]    = flags;
    }

    if (!knows_size) {
        bytes[UCT_MONARCH_MLX5_AT_SIZE] = wqe->segments;
    }

    if (!ucs_is_constant(wqe->word) || (wqe->word != 0)) {
        wqe->control->imm = htole32(wqe->word);
    }

    uct_monarch_rc_txq_count(&wqe->txq->super, wqe->has_buffers, wqe->length);
    wqe->txq->super.pi = uct_monarch_rc_wqe_end(wqe);
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_flag(uct_monarch_rc_wqe_t *wqe, unsigned flag)
{
    ucs_compiler_fence(); /* or the whole segment is kept at hand for this */
    wqe->control->fm_ce_se |= flag;
}

#endif
