/* SPDX-License-Identifier: BSD-3-Clause */

#include "atomic.h"

#include <string.h>

static bool is_masked(const wqe_t *wqe)
{
    return wqe->opmod != 0;
}

bool atomic_is_supported(const config_t *config, const wqe_t *wqe)
{
    return config->atomics && (config->masked_atomics || !is_masked(wqe));
}

static uint64_t operand(const wqe_t *wqe, unsigned index)
{
    return (wqe->atomic_size == sizeof(uint32_t)) ?
                   be32toh(((const uint32_t *)wqe->operands)[index]) :
                   be64toh(((const uint64_t *)wqe->operands)[index]);
}

static uint64_t compute(const wqe_t *wqe, uint64_t old)
{
    uint64_t value = operand(wqe, 0), second = operand(wqe, 1), swap_mask;

    switch (wqe->opcode) {
    case MLX5_OPCODE_ATOMIC_FA:
        return old + value;
    case MLX5_OPCODE_ATOMIC_CS:
        return (old == second) ? value : old;
    case MLX5_OPCODE_ATOMIC_MASKED_FA:
        /* No carry leaves a bit that is set in the second operand. */
        return ((old & ~second) + (value & ~second)) ^ ((old ^ value) & second);
    default:
        swap_mask = ((old ^ second) & operand(wqe, 3)) ? 0 : operand(wqe, 2);
        return (old & ~swap_mask) | (value & swap_mask);
    }
}

static void store(const wqe_t *wqe, void *bytes, uint64_t value)
{
    uint32_t narrow = value;

    memcpy(bytes,
           (wqe->atomic_size == sizeof(narrow)) ? (void *)&narrow : &value,
           wqe->atomic_size);
}

bool atomic_apply(const config_t *requester, const wqe_t *wqe,
                  const span_t *target, void *reply)
{
    bool is_narrow = (wqe->atomic_size == sizeof(uint32_t));
    union {
        uint32_t narrow;
        uint64_t wide;
    } memory;
    uint64_t old, new;

    if (!dma_gather(&memory, wqe->atomic_size, target)) {
        return false;
    }

    old = is_narrow ? memory.narrow : memory.wide;
    new = compute(wqe, old);
    if (is_narrow) {
        store(wqe, reply, htobe32(old));
    } else if (is_masked(wqe) &&
               (requester->atomic_reply == REPLY_BIG_ENDIAN)) {
        store(wqe, reply, htobe64(old));
    } else {
        store(wqe, reply, old);
    }

    store(wqe, &memory, new);
    return (new == old) || dma_scatter(target, &memory, wqe->atomic_size);
}
