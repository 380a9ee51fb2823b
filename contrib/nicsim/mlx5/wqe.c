/* SPDX-License-Identifier: BSD-3-Clause */

#include "wqe.h"
#include "../core/memory.h"
#include "../core/port.h"

#include <string.h>
#include <sys/param.h>

/* The opmod of a masked atomic is this, plus log2 of its size, less 2. */
#define OPMOD_EXTENDED_ATOMIC 0x08

const char *wqe_byte(const qp_t *qp, uint16_t index, unsigned offset)
{
    return POINTER(mlx5_qp(qp)->sq + (((index * MLX5_SEND_WQE_BB) + offset) %
                                      (qp->sq_size * MLX5_SEND_WQE_BB)));
}

static wqe_class_t classify(uint8_t opcode)
{
    switch (opcode) {
    case MLX5_OPCODE_NOP:
        return WQE_NOP;
    case MLX5_OPCODE_SEND:
    case MLX5_OPCODE_SEND_IMM:
        return WQE_SEND;
    case MLX5_OPCODE_RDMA_WRITE:
    case MLX5_OPCODE_RDMA_WRITE_IMM:
        return WQE_WRITE;
    case MLX5_OPCODE_RDMA_READ:
        return WQE_READ;
    case MLX5_OPCODE_ATOMIC_CS:
    case MLX5_OPCODE_ATOMIC_FA:
    case MLX5_OPCODE_ATOMIC_MASKED_CS:
    case MLX5_OPCODE_ATOMIC_MASKED_FA:
        return WQE_ATOMIC;
    case MLX5_OPCODE_UMR:
        return WQE_UMR;
    case MLX5_OPCODE_TAG_MATCHING:
        return WQE_TAG;
    default:
        return WQE_UNKNOWN;
    }
}

void wqe_read(const qp_t *qp, uint16_t index, wqe_t *wqe)
{
    uint16_t available = mlx5_qp(qp)->rung - index;

    memcpy(wqe->bytes, wqe_byte(qp, index, 0), MLX5_SEND_WQE_BB);
    wqe->index           = index;
    wqe->size            = wqe_size(&wqe->ctrl);
    wqe->blocks          = MIN(wqe_blocks(wqe->size), available);
    wqe->opcode          = be32toh(wqe->ctrl.opmod_idx_opcode);
    wqe->opmod           = be32toh(wqe->ctrl.opmod_idx_opcode) >> 24;
    wqe->class           = classify(wqe->opcode);
    wqe->has_inline_data = false;
    wqe->length = wqe->packets = 0;
    span_init(&wqe->local, &qp->object);

    for (unsigned i = 1; i < wqe->blocks; ++i) {
        memcpy(wqe->bytes + (i * MLX5_SEND_WQE_BB), wqe_byte(qp, index + i, 0),
               MLX5_SEND_WQE_BB);
    }
}

outcome_t wqe_reject(const qp_t *qp, const wqe_t *wqe, const char *rule,
                     const char *reason)
{
    const uint32_t *word = (const uint32_t *)wqe->bytes;

    violation(&qp->object, rule, "WQE 0x%x (%08x %08x %08x %08x) %s",
              wqe->index, be32toh(word[0]), be32toh(word[1]), be32toh(word[2]),
              be32toh(word[3]), reason);
    return SYNDROME(LOCAL_QP_OP);
}

bool wqe_translate(const qp_t *qp, uint32_t pd,
                   const struct mlx5_wqe_data_seg *segment, uint32_t access,
                   span_t *span)
{
    if (segment->byte_count == 0) {
        violation(&qp->object, "zero-length-segment",
                  "a data segment has length 0, which means 2 GiB");
        return false;
    }

    return mr_translate(span, pd, be32toh(segment->lkey),
                        be64toh(segment->addr), be32toh(segment->byte_count),
                        access);
}

static outcome_t decode_data(const qp_t *qp, wqe_t *wqe, unsigned offset)
{
    bool fetches      = wqe_fetches(wqe);
    unsigned pointers = 0, inline_bytes = 0;

    while (offset < wqe->size) {
        const struct mlx5_wqe_data_seg *segment = (void *)(wqe->bytes + offset);
        uint32_t length                         = be32toh(segment->byte_count);

        if (length & MLX5_INLINE_SEG) {
            length &= ~MLX5_INLINE_SEG;
            offset += sizeof(segment->byte_count);
            if (fetches) {
                return wqe_reject(qp, wqe, "wqe-inline",
                                  "fetches into inline data");
            } else if (length > wqe->size - offset) {
                return wqe_reject(qp, wqe, "wqe-inline",
                                  "ends before its inline data does");
            } else if (!span_append(&wqe->local, wqe->bytes + offset, length)) {
                return SYNDROME(LOCAL_LENGTH);
            }

            wqe->has_inline_data = true;
            inline_bytes += length;
            offset = roundup(offset + length, SEGMENT_SIZE);
        } else if (wqe_translate(qp, qp->pd, segment,
                                 fetches ? IBV_ACCESS_LOCAL_WRITE : 0,
                                 &wqe->local)) {
            ++pointers;
            offset += SEGMENT_SIZE;
        } else {
            return SYNDROME(LOCAL_PROT);
        }
    }

    if ((pointers > CONFIG(qp)->sge) ||
        (inline_bytes > CONFIG(qp)->max_inline)) {
        return wqe_reject(qp, wqe, "wqe-limit",
                          "has more SGEs or inline data than the device takes");
    }
    return (wqe->local.length > MAX_MESSAGE_SIZE) ? SYNDROME(LOCAL_LENGTH) :
                                                    SUCCESS;
}

/* Returns the size of its operands, or 0 if the opmod names no width. */
static unsigned decode_atomic(wqe_t *wqe)
{
    bool is_masked = (wqe->opcode == MLX5_OPCODE_ATOMIC_MASKED_CS) ||
                     (wqe->opcode == MLX5_OPCODE_ATOMIC_MASKED_FA);

    if (is_masked ? ((wqe->opmod & ~1) != OPMOD_EXTENDED_ATOMIC) :
                    (wqe->opmod != 0)) {
        return 0;
    }

    wqe->atomic_size = (wqe->opmod == OPMOD_EXTENDED_ATOMIC) ? 4 : 8;
    return (wqe->opcode == MLX5_OPCODE_ATOMIC_MASKED_CS) ?
                   (4 * wqe->atomic_size) :
                   SEGMENT_SIZE;
}

static outcome_t check_control(const qp_t *qp, const wqe_t *wqe)
{
    if ((uint16_t)(be32toh(wqe->ctrl.opmod_idx_opcode) >> 8) != wqe->index) {
        return wqe_reject(qp, wqe, "wqe-index", "carries another index");
    } else if ((be32toh(wqe->ctrl.qpn_ds) >> 8) != qp->qpn) {
        return wqe_reject(qp, wqe, "wqe-qpn", "carries another QP's number");
    } else if ((wqe->size == 0) || (wqe_blocks(wqe->size) > wqe->blocks)) {
        return wqe_reject(qp, wqe, "wqe-size",
                          "is empty, or ends after the doorbell record");
    } else if ((wqe->class == WQE_UNKNOWN) ||
               ((qp->type == IBV_QPT_UD) && (wqe->class != WQE_SEND) &&
                (wqe->class != WQE_NOP))) {
        return wqe_reject(qp, wqe, "wqe-opcode", "has no opcode of this QP's");
    } else if ((wqe->class != WQE_ATOMIC) && (wqe->opmod != 0)) {
        return wqe_reject(qp, wqe, "wqe-opcode", "has an opmod");
    }
    return SUCCESS;
}

outcome_t wqe_decode(const qp_t *qp, wqe_t *wqe)
{
    outcome_t outcome = check_control(qp, wqe);
    unsigned offset   = sizeof(wqe->ctrl), operand_size;

    if ((outcome != SUCCESS) || (wqe->class == WQE_NOP) ||
        (wqe->class == WQE_UMR) || (wqe->class == WQE_TAG)) {
        return outcome;
    }

    if (qp->type == IBV_QPT_UD) {
        wqe->av = (void *)(wqe->bytes + offset);
        offset += (wqe->av->dqp_dct & htobe32(MLX5_EXTENDED_UD_AV)) ?
                          sizeof(*wqe->av) :
                          SEGMENT_SIZE;
    } else if (wqe->class != WQE_SEND) {
        wqe->remote = (void *)(wqe->bytes + offset);
        offset += sizeof(*wqe->remote);
    }

    if (wqe->class == WQE_ATOMIC) {
        operand_size = decode_atomic(wqe);
        if (operand_size == 0) {
            return wqe_reject(qp, wqe, "wqe-opcode", "has no atomic's opmod");
        }
        wqe->operands = wqe->bytes + offset;
        offset += operand_size;
    }

    if (offset > wqe->size) {
        return wqe_reject(qp, wqe, "wqe-size", "is too short for its opcode");
    }

    outcome     = decode_data(qp, wqe, offset);
    wqe->length = wqe->local.length;
    wqe->packets =
            (wqe->length > MIN_MTU) ? howmany(wqe->length, qp_mtu(qp)) : 1;
    if ((outcome == SUCCESS) && (wqe->class == WQE_ATOMIC) &&
        (wqe->local.length != wqe->atomic_size)) {
        return wqe_reject(
                qp, wqe, "atomic-size",
                "has a reply buffer of another size than its operand");
    }
    return outcome;
}
