/* SPDX-License-Identifier: BSD-3-Clause */

/* The order of the CPU's accesses, as the NIC sees them. */

#ifndef UCT_MONARCH_DEVICE_BARRIER_H_
#define UCT_MONARCH_DEVICE_BARRIER_H_

#include "ucx/util.h"

#if defined(__x86_64__)
/* Ordinary loads, and ordinary stores, keep their order by themselves. */
#define UCT_MONARCH_BARRIER_STORES ""
#define UCT_MONARCH_BARRIER_LOADS  ""
#define UCT_MONARCH_BARRIER_REUSE  ""
#define UCT_MONARCH_BARRIER_FLUSH  "sfence"
#elif defined(__aarch64__)
#define UCT_MONARCH_BARRIER_STORES "dmb oshst"
#define UCT_MONARCH_BARRIER_LOADS  "dmb oshld"
#define UCT_MONARCH_BARRIER_REUSE  "dmb osh"
#define UCT_MONARCH_BARRIER_FLUSH  "dsb st"
#else
#error "there are barriers for x86-64 and aarch64; use --without-mlx5 --without-efa"
#endif

/* The NIC may fetch a WQE as soon as the doorbell record counts it. */
static UCS_F_ALWAYS_INLINE void uct_monarch_barrier_before_record(void)
{
    __asm__ volatile(UCT_MONARCH_BARRIER_STORES ::: "memory");
}

/* The rest of a CQE, and its message, are valid only after its owner bit. */
static UCS_F_ALWAYS_INLINE void uct_monarch_barrier_after_owner(void)
{
    __asm__ volatile(UCT_MONARCH_BARRIER_LOADS ::: "memory");
}

/* The NIC may overwrite a CQE or a buffer as soon as a record returns it. */
static UCS_F_ALWAYS_INLINE void uct_monarch_barrier_before_reuse(void)
{
    __asm__ volatile(UCT_MONARCH_BARRIER_REUSE ::: "memory");
}

/*
 * The register is write-combining. Before it is written, this keeps it from
 * overtaking the record; afterwards, it sends the write on its way.
 */
static UCS_F_ALWAYS_INLINE void uct_monarch_barrier_register(void)
{
    __asm__ volatile(UCT_MONARCH_BARRIER_FLUSH ::: "memory");
}

#endif
