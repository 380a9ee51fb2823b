/* SPDX-License-Identifier: BSD-3-Clause */

/* How the user's thread and the async thread share an iface. */

#ifndef UCT_MONARCH_BASE_SYNC_H_
#define UCT_MONARCH_BASE_SYNC_H_

#include "base/types.h"

static inline void uct_monarch_iface_lock(uct_monarch_iface_t *iface)
{
    pthread_mutex_lock(&iface->lock);
}

/* Then makes the system calls that the next two have asked for. */
void uct_monarch_iface_unlock(uct_monarch_iface_t *iface);

/* Sets the event descriptor's state, apart from completions. */
void uct_monarch_iface_set_readable(uct_monarch_iface_t *iface,
                                    int is_readable);

/* With the lock: asks for a progress call, and wakes a sleeping user. */
void uct_monarch_iface_wake(uct_monarch_iface_t *iface);

/* With the lock: has the async thread look at the iface no later than `when`.
 */
void uct_monarch_iface_set_alarm(uct_monarch_iface_t *iface, double when);

/* Lets the user sleep, if `arm_queues` agrees and progress has no work. */
ucs_status_t
uct_monarch_iface_arm(uct_monarch_iface_t *iface, unsigned events,
                      ucs_status_t (*arm_queues)(uct_monarch_iface_t *iface,
                                                 unsigned events));

/*
 * Makes the async thread the owner of the completion queues, the receive queue
 * and the passive connections, unless the user's thread has entered the iface.
 * Sends go on.
 */
int uct_monarch_iface_borrow(uct_monarch_iface_t *iface);
void uct_monarch_iface_give_back(uct_monarch_iface_t *iface);

/* Like uct_monarch_iface_try_enter, but it nests, and waits for a borrower. */
void uct_monarch_iface_enter(uct_monarch_iface_t *iface);

/* Asks for a progress call. A user that is awake needs no more. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_iface_attend(uct_monarch_iface_t *iface)
{
    __atomic_store_n(&iface->attention, 1, __ATOMIC_RELAXED);
}

static UCS_F_ALWAYS_INLINE int
uct_monarch_iface_needs_attention(const uct_monarch_iface_t *iface)
{
    return __atomic_load_n(&iface->attention, __ATOMIC_RELAXED);
}

static UCS_F_ALWAYS_INLINE int
uct_monarch_iface_is_borrowed(const uct_monarch_iface_t *iface)
{
    return __atomic_load_n(&iface->is_borrowed, __ATOMIC_ACQUIRE);
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_iface_set_depth(uct_monarch_iface_t *iface, unsigned depth)
{
    __atomic_store_n(&iface->depth, depth, __ATOMIC_RELEASE);
}

/*
 * Comes before a completion queue is polled or a callback is run. Fails inside
 * a callback, and while the iface is borrowed. The borrower pays for the memory
 * barrier between this store and this load.
 */
static UCS_F_ALWAYS_INLINE int
uct_monarch_iface_try_enter(uct_monarch_iface_t *iface)
{
    if (ucs_unlikely(iface->depth > 0)) {
        return 0;
    }

    uct_monarch_iface_set_depth(iface, 1);
    ucs_compiler_fence();
    if (ucs_unlikely(uct_monarch_iface_is_borrowed(iface))) {
        uct_monarch_iface_set_depth(iface, 0);
        return 0;
    }

    return 1;
}

/* After uct_monarch_iface_try_enter. The iface may be gone afterwards. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_iface_leave_outermost(uct_monarch_iface_t *iface)
{
    if (ucs_unlikely(iface->destroy != NULL)) {
        iface->destroy(iface);
    } else {
        uct_monarch_iface_set_depth(iface, 0);
    }
}

/* After uct_monarch_iface_enter. The iface may be gone afterwards. */
static inline void uct_monarch_iface_leave(uct_monarch_iface_t *iface)
{
    if (iface->depth > 1) {
        uct_monarch_iface_set_depth(iface, iface->depth - 1);
    } else {
        uct_monarch_iface_leave_outermost(iface);
    }
}

#endif
