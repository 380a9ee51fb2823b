/* SPDX-License-Identifier: BSD-3-Clause */

#include "operations.h"

/* clang-format off */
#define ATOMICS_OF(_bits) \
    {"add" #_bits,   _bits, 0, UCT_ATOMIC_OP_ADD}, \
    {"and" #_bits,   _bits, 0, UCT_ATOMIC_OP_AND}, \
    {"or" #_bits,    _bits, 0, UCT_ATOMIC_OP_OR}, \
    {"xor" #_bits,   _bits, 0, UCT_ATOMIC_OP_XOR}, \
    {"fadd" #_bits,  _bits, 1, UCT_ATOMIC_OP_ADD}, \
    {"fand" #_bits,  _bits, 1, UCT_ATOMIC_OP_AND}, \
    {"for" #_bits,   _bits, 1, UCT_ATOMIC_OP_OR}, \
    {"fxor" #_bits,  _bits, 1, UCT_ATOMIC_OP_XOR}, \
    {"swap" #_bits,  _bits, 1, UCT_ATOMIC_OP_SWAP}, \
    {"cswap" #_bits, _bits, 1, UCT_ATOMIC_OP_CSWAP}
/* clang-format on */

const atomic_t atomics[] = {ATOMICS_OF(32), ATOMICS_OF(64), {0}};

int atomic_is_advertised(const atomic_t *atomic, const uct_iface_attr_t *attr)
{
    const uint64_t flags[2][2] = {
            {attr->cap.atomic32.op_flags, attr->cap.atomic32.fop_flags},
            {attr->cap.atomic64.op_flags, attr->cap.atomic64.fop_flags}};

    return !!(flags[atomic->bits == 64][atomic->is_fetching] &
              UCS_BIT(atomic->opcode));
}

/* Words are eight bytes apart at either width. */
static uint64_t
atomic_load(const atomic_t *atomic, const uint8_t *words, unsigned index)
{
    const void *word = words + (index * sizeof(uint64_t));

    return (atomic->bits == 64) ? *(const uint64_t *)word :
                                  *(const uint32_t *)word;
}

static void atomic_store(const atomic_t *atomic, uint8_t *words, unsigned index,
                         uint64_t value)
{
    void *word = words + (index * sizeof(uint64_t));

    if (atomic->bits == 64) {
        *(uint64_t *)word = value;
    } else {
        *(uint32_t *)word = value;
    }
}

/*
 * Applies `atomics[trial->variant]` to the start of `target`. The operand, and
 * the value to compare with, are the first two words of `source`; what is
 * fetched goes to the second word of `target`.
 */
static ucs_status_t atomic_post(trial_t *trial)
{
    const atomic_t *atomic = &atomics[trial->variant];
    uint64_t value         = atomic_load(atomic, trial->source, 0);
    uint64_t compare       = atomic_load(atomic, trial->source, 1);
    uint64_t address       = trial_remote(trial, trial->target);
    void *result           = trial->target + sizeof(uint64_t);
    uct_ep_h ep            = trial->loop->ep;
    int is_64              = (atomic->bits == 64);

    if (atomic->opcode == UCT_ATOMIC_OP_CSWAP) {
        return is_64 ? uct_ep_atomic_cswap64(ep, compare, value, address,
                                             trial->rkey.rkey, result,
                                             &trial->comp) :
                       uct_ep_atomic_cswap32(ep, compare, value, address,
                                             trial->rkey.rkey, result,
                                             &trial->comp);
    } else if (atomic->is_fetching) {
        return is_64 ? uct_ep_atomic64_fetch(ep, atomic->opcode, value, result,
                                             address, trial->rkey.rkey,
                                             &trial->comp) :
                       uct_ep_atomic32_fetch(ep, atomic->opcode, value, result,
                                             address, trial->rkey.rkey,
                                             &trial->comp);
    }

    return is_64 ? uct_ep_atomic64_post(ep, atomic->opcode, value, address,
                                        trial->rkey.rkey) :
                   uct_ep_atomic32_post(ep, atomic->opcode, value, address,
                                        trial->rkey.rkey);
}

/* Does the same to `target` on the processor. */
static void atomic_emulate(const trial_t *trial, uint8_t *target)
{
    const atomic_t *atomic   = &atomics[trial->variant];
    uint64_t value           = atomic_load(atomic, trial->source, 0);
    uint64_t compare         = atomic_load(atomic, trial->source, 1);
    uint64_t old             = atomic_load(atomic, target, 0);
    const uint64_t results[] = {[UCT_ATOMIC_OP_ADD]  = old + value,
                                [UCT_ATOMIC_OP_AND]  = old & value,
                                [UCT_ATOMIC_OP_OR]   = old | value,
                                [UCT_ATOMIC_OP_XOR]  = old ^ value,
                                [UCT_ATOMIC_OP_SWAP] = value,
                                [UCT_ATOMIC_OP_CSWAP] =
                                        (old == compare) ? value : old};

    atomic_store(atomic, target, 0, results[atomic->opcode]);
    if (atomic->is_fetching) {
        atomic_store(atomic, target, 1, old);
    }
}

/* Twice, so that a compare-swap both fails and succeeds. */
int atomic_try(trial_t *trial, const atomic_t *atomic)
{
    int is_equal;

    trial->variant = atomic - atomics;
    for (is_equal = 0; is_equal <= 1; ++is_equal) {
        trial_prepare(trial, 2 * sizeof(uint64_t), is_equal);
        atomic_emulate(trial, trial->expected + TRIAL_GUARD);
        if (!trial_run(trial, atomic_post)) {
            return 0;
        }
    }

    return 1;
}
