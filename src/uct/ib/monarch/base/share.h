/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * When an iface's requests share a doorbell.
 *
 * A request that was accepted must leave even if the user never calls again. So
 * it is held only while something is certain to ring: the end of a batch, or in
 * a burst the backstop, a timer on the async thread.
 *
 * A transport asks uct_monarch_share_rings_alone for each request. If not, it
 * adds the request to those that `ring` would hand to the NIC, with a release
 * store, and then calls uct_monarch_share_decide unless the request may wait.
 */

#ifndef UCT_MONARCH_BASE_SHARE_H_
#define UCT_MONARCH_BASE_SHARE_H_

#include "base/alarm.h"

#include <ucs/type/spinlock.h>

/* Requests that ring alone after a progress call, before one may be held. */
#define UCT_MONARCH_SHARE_LEAD 8

/* Requests of a burst for one doorbell. */
#define UCT_MONARCH_SHARE_COUNT 16

typedef struct uct_monarch_share uct_monarch_share_t;

/* Rings for what is held, if anything. In a burst either thread calls it. */
typedef void (*uct_monarch_share_ring_t)(uct_monarch_share_t *share);

typedef enum {
    UCT_MONARCH_SHARE_NONE,
    UCT_MONARCH_SHARE_BURST,
    UCT_MONARCH_SHARE_BATCH
} uct_monarch_share_mode_t;

/* Unless a field says otherwise, it belongs to the iface's owner. */
struct uct_monarch_share {
    uct_monarch_share_mode_t mode;
    unsigned
            is_clear; /* 1 if the mode is NONE, for an idle poll to mask with */
    int countdown; /* of the lead; below zero, of requests since a doorbell */
    int limit;     /* atomic: where that calls for a doorbell */
    size_t max_length; /* of a request's buffers, for it to wait */
    uct_monarch_share_ring_t ring;
    const void *queue; /* of the request that ended the lead */
    size_t saved;      /* doorbells, less what arming the backstop has cost */
    double armed_at;
    double pause; /* the latest, in seconds, and its end */
    double pause_end;
    int is_paused;
    long owner_sleeps; /* its voluntary context switches, when last read */

    /* Under the lock, as are the NIC's record and register in a burst */
    ucs_spinlock_t lock;
    int is_watched;        /* the backstop may ring */
    int is_armed;          /* it is going to look */
    clockid_t owner_clock; /* of the CPU time of the thread that armed it */

    /* When it rang, or 0 if the owner has since; and that CPU time then */
    double rescued_at;
    double owner_time;

    uct_monarch_alarm_t backstop;
    pthread_mutex_t backstop_lock;
    double phase; /* under that: from 0 to 1, for the length of a tick */
};

/* Allows bursts. `share` is zeroed, but for its `ring`. */
ucs_status_t uct_monarch_share_start(uct_monarch_share_t *share);

/* Rings for a burst, and returns once the backstop has run for the last time.
 */
void uct_monarch_share_stop(uct_monarch_share_t *share);

/*
 * Outside a batch: rings now, or leaves the request that was just added to a
 * burst. `queue` tells send queues apart; `length` is of the request's buffers.
 */
void uct_monarch_share_decide(uct_monarch_share_t *share, const void *queue,
                              size_t length);

/* Rings for a burst, and ends it. */
void uct_monarch_share_end_burst(uct_monarch_share_t *share);

/* The same, before a request for another queue, which may begin a new one. */
void uct_monarch_share_turn_to(uct_monarch_share_t *share, const void *queue);

/* Outside a burst: all requests wait, until the transport rings by itself. */
void uct_monarch_share_begin_batch(uct_monarch_share_t *share);

/* With nothing held: the next request is the first of a new lead. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_share_restart(uct_monarch_share_t *share)
{
    share->countdown = UCT_MONARCH_SHARE_LEAD - 1;
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_share_set_mode(uct_monarch_share_t *share,
                           uct_monarch_share_mode_t mode)
{
    share->mode     = mode;
    share->is_clear = (mode == UCT_MONARCH_SHARE_NONE);
}

/* Once the transport has rung, and when an iface opens. */
static inline void uct_monarch_share_end_batch(uct_monarch_share_t *share)
{
    uct_monarch_share_set_mode(share, UCT_MONARCH_SHARE_NONE);
    uct_monarch_share_restart(share);
}

/* Counts a request. One that rings alone needs no lock: nothing is held. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_share_rings_alone(uct_monarch_share_t *share)
{
    return ucs_likely(--share->countdown >= 0);
}

/* After the request has been added, to others that are held. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_share_may_wait(const uct_monarch_share_t *share, int has_buffers,
                           size_t length)
{
    ucs_compiler_fence();
    return (!has_buffers || ucs_likely(length <= share->max_length)) &&
           ucs_likely(share->countdown >
                      __atomic_load_n(&share->limit, __ATOMIC_RELAXED));
}

#endif
