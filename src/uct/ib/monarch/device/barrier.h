/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The order of the CPU's accesses, as the NIC sees them. A ConnectX gets the
 * barriers of stock's uct_ib_mlx5_post_send, and an EFA those of efa_post_send.
 */

#ifndef UCT_MONARCH_DEVICE_BARRIER_H_
#define UCT_MONARCH_DEVICE_BARRIER_H_

#include "ucx/util.h"

/*
 * On x86-64 ordinary loads, and ordinary stores, keep their order by
 * themselves. On aarch64 a dmb orders stores to any kind of memory, so that
 * stock has no dsb, which also waits for them.
 */
#if defined(__x86_64__)
#define UCT_MONARCH_BARRIER(_x86_64, _aarch64) \
    __asm__ volatile(_x86_64 ::: "memory")
#elif defined(__aarch64__)
#define UCT_MONARCH_BARRIER(_x86_64, _aarch64) \
    __asm__ volatile(_aarch64 ::: "memory")
#else
#error "there are barriers for x86-64 and aarch64; use --without-mlx5 --without-efa"
#endif

/* The rest of a CQE, and its message, are valid only after its owner bit. */
static UCS_F_ALWAYS_INLINE void uct_monarch_barrier_after_owner(void)
{
    UCT_MONARCH_BARRIER("", "dmb oshld");
}

/* The NIC may overwrite a CQE or a buffer as soon as a record returns it. */
static UCS_F_ALWAYS_INLINE void uct_monarch_barrier_before_reuse(void)
{
    UCT_MONARCH_BARRIER("", "dmb osh");
}

/*
 * The NIC may fetch a WQE as soon as the doorbell record counts it. Both are
 * ordinary memory, for which stock too takes the barrier between CPUs.
 */
static UCS_F_ALWAYS_INLINE void uct_monarch_barrier_before_record(void)
{
    UCT_MONARCH_BARRIER("", "dmb ishst");
}

/*
 * A ConnectX's register is write-combining. Before it is written, this keeps
 * the write behind the record and the last doorbell. Afterwards, it sends off a
 * part of a block, or a write that another thread's must not overtake.
 */
static UCS_F_ALWAYS_INLINE void uct_monarch_barrier_register(void)
{
    UCT_MONARCH_BARRIER("sfence", "dmb oshst");
}

/*
 * Whole blocks leave a write-combining buffer by themselves. So on a worker of
 * one thread, stock follows BlueFlame with no barrier, only with the hint dgh.
 */
static UCS_F_ALWAYS_INLINE void uct_monarch_barrier_after_blueflame(void)
{
    UCT_MONARCH_BARRIER("", "hint #6");
}

/*
 * An EFA's send ring is write-combining, and must not overtake the last
 * doorbell. That is uncached, and on x86-64 no store passes an uncached one.
 * libefa has no fence there either when it locks the queue, as under stock.
 */
static UCS_F_ALWAYS_INLINE void uct_monarch_barrier_before_ring(void)
{
    UCT_MONARCH_BARRIER("", "dsb st");
}

/* The doorbell lets the EFA read its ring, and the buffers named there. */
static UCS_F_ALWAYS_INLINE void uct_monarch_barrier_after_ring(void)
{
    UCT_MONARCH_BARRIER("sfence", "dsb st");
}

#endif
