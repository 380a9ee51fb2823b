/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/share.h"

#include <limits.h>
#include <sched.h>
#include <sys/resource.h>

/* A longer request keeps the wire busy for as long as a doorbell takes. */
#define UCT_MONARCH_SHARE_MAX_LENGTH 4095

/* The countdown at the end of a lead, and at the request after it. */
#define UCT_MONARCH_SHARE_LEAD_ENDS  (-1)
#define UCT_MONARCH_SHARE_AFTER_LEAD (-2)

/* Requests that ring alone after a lead that began no burst. */
#define UCT_MONARCH_SHARE_RETRY 128

/*
 * Seconds until the backstop looks. A stream pays for a wake-up in each tick.
 * They vary, so that a program that repeats itself is seen in all of its
 * phases.
 */
#define UCT_MONARCH_SHARE_MIN_TICK 50e-6
#define UCT_MONARCH_SHARE_MAX_TICK 750e-6
#define UCT_MONARCH_SHARE_GOLDEN   0.618034

/* In doorbells: about what arming it costs, and the most to have in hand. */
#define UCT_MONARCH_SHARE_ARM_COST  16
#define UCT_MONARCH_SHARE_MAX_SAVED (16 * UCT_MONARCH_SHARE_ARM_COST)

/* An owner that is busy this long after the backstop has left the burst. */
#define UCT_MONARCH_SHARE_LATE 20e-6

/* Seconds without bursts, where they do harm: least and most. */
#define UCT_MONARCH_SHARE_MIN_PAUSE 1e-3
#define UCT_MONARCH_SHARE_MAX_PAUSE 1.0

static void uct_monarch_share_set_limit(uct_monarch_share_t *share, int limit)
{
    __atomic_store_n(&share->limit, limit, __ATOMIC_RELAXED);
}

/* The two threads may well share a CPU. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_share_lock(uct_monarch_share_t *share)
{
    while (ucs_unlikely(!ucs_spin_try_lock(&share->lock))) {
        sched_yield();
    }
}

static UCT_MONARCH_COLD void uct_monarch_share_arm(uct_monarch_share_t *share)
{
    pthread_mutex_lock(&share->backstop_lock);
    share->phase = fmod(share->phase + UCT_MONARCH_SHARE_GOLDEN, 1);
    uct_monarch_alarm_set(
            &share->backstop,
            uct_monarch_now() + UCT_MONARCH_SHARE_MIN_TICK +
                    (share->phase * (UCT_MONARCH_SHARE_MAX_TICK -
                                     UCT_MONARCH_SHARE_MIN_TICK)));
    pthread_mutex_unlock(&share->backstop_lock);
    uct_monarch_alarm_program(&share->backstop);
}

/* Lets go of the lock, and has the backstop look within a tick. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_share_unlock_armed(uct_monarch_share_t *share)
{
    int was_armed = share->is_armed;

    share->is_armed = 1;
    ucs_spin_unlock(&share->lock);
    if (!was_armed) {
        uct_monarch_share_arm(share);
    }
}

/* Seconds of CPU time. A thread that has ended has none. */
static double uct_monarch_share_owner_time(const uct_monarch_share_t *share)
{
    struct timespec time = {0};

    clock_gettime(share->owner_clock, &time);
    return (double)time.tv_sec + (1e-9 * (double)time.tv_nsec);
}

/*
 * The owner adds a request, and then reads the limit, with no lock or barrier.
 * So one that it adds during a first look may miss both the new limit and this
 * doorbell. A second look finds it, and no timer is needed after that: any
 * later request meets the limit, and takes the owner to the lock.
 */
static void uct_monarch_share_on_tick(uct_monarch_alarm_t *backstop)
{
    uct_monarch_share_t *share =
            ucs_container_of(backstop, uct_monarch_share_t, backstop);

    uct_monarch_share_lock(share);
    share->is_armed = 0;
    if (share->is_watched) {
        uct_monarch_share_set_limit(share, 0);
        share->ring(share);
        if (share->rescued_at == 0) {
            share->owner_time = uct_monarch_share_owner_time(share);
            share->rescued_at = uct_monarch_now();
            uct_monarch_share_unlock_armed(share);
            return;
        }
    }

    ucs_spin_unlock(&share->lock);
}

ucs_status_t uct_monarch_share_start(uct_monarch_share_t *share)
{
    share->saved = UCT_MONARCH_SHARE_MAX_SAVED;
    ucs_spinlock_init(&share->lock, 0);
    pthread_mutex_init(&share->backstop_lock, NULL);
    return uct_monarch_alarm_init(&share->backstop, &share->backstop_lock,
                                  uct_monarch_share_on_tick);
}

void uct_monarch_share_stop(uct_monarch_share_t *share)
{
    if (share->mode == UCT_MONARCH_SHARE_BURST) {
        uct_monarch_share_end_burst(share);
    }

    uct_monarch_alarm_stop(&share->backstop);
    uct_monarch_alarm_cleanup(&share->backstop);
}

/* A program that keeps losing by bursts soon has the longest pause. */
static void uct_monarch_share_pause(uct_monarch_share_t *share, double from)
{
    int is_relapse = (from - share->pause_end < UCT_MONARCH_SHARE_MAX_PAUSE);

    share->pause     = fmin(fmax(is_relapse ? (share->pause * 8) : 0,
                                 UCT_MONARCH_SHARE_MIN_PAUSE),
                            UCT_MONARCH_SHARE_MAX_PAUSE);
    share->pause_end = from + share->pause;
    share->is_paused = 1;
}

static int uct_monarch_share_is_paused(uct_monarch_share_t *share)
{
    share->is_paused =
            share->is_paused && (uct_monarch_now() < share->pause_end);
    return share->is_paused;
}

/* With the lock. Returns whether this thread has slept since the last call. */
static int uct_monarch_share_note_owner(uct_monarch_share_t *share)
{
    clockid_t clock = share->owner_clock;
    long sleeps     = share->owner_sleeps;
    struct rusage usage;

    pthread_getcpuclockid(pthread_self(), &share->owner_clock);
    getrusage(RUSAGE_THREAD, &usage);
    share->owner_sleeps = usage.ru_nvcsw;
    return (share->owner_clock != clock) || (share->owner_sleeps != sleeps);
}

/*
 * With the lock, after the backstop has rung. Returns whether the owner was
 * still sending then: it has neither computed nor slept since. It may well have
 * been preempted, if only by the backstop.
 */
static UCT_MONARCH_COLD int uct_monarch_share_judge(uct_monarch_share_t *share)
{
    double now    = uct_monarch_now();
    int is_prompt = (now - share->rescued_at < UCT_MONARCH_SHARE_LATE) ||
                    (!uct_monarch_share_note_owner(share) &&
                     (uct_monarch_share_owner_time(share) - share->owner_time <
                      UCT_MONARCH_SHARE_LATE));

    share->rescued_at = 0;
    if (is_prompt) {
        share->pause /= 2;
    } else {
        uct_monarch_share_pause(share, now);
    }

    return is_prompt;
}

/* With the lock, before the backstop is armed: bursts have to pay for that. */
static UCT_MONARCH_COLD int
uct_monarch_share_is_worth_arming(uct_monarch_share_t *share)
{
    if (share->saved < UCT_MONARCH_SHARE_ARM_COST) {
        share->saved = UCT_MONARCH_SHARE_ARM_COST;
        uct_monarch_share_pause(share, share->armed_at);
        if (uct_monarch_share_is_paused(share)) {
            return 0;
        }
    }

    uct_monarch_share_note_owner(share);
    share->saved    = ucs_min(share->saved - UCT_MONARCH_SHARE_ARM_COST,
                              UCT_MONARCH_SHARE_MAX_SAVED);
    share->armed_at = uct_monarch_now();
    return 1;
}

/* With the lock, which it lets go of. */
static void uct_monarch_share_watch(uct_monarch_share_t *share)
{
    share->is_watched = 1;
    uct_monarch_share_set_limit(share, -UCT_MONARCH_SHARE_COUNT);
    uct_monarch_share_unlock_armed(share);
}

/* Rings for a burst, which goes on only if the owner wishes and is prompt. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_share_ring_burst(uct_monarch_share_t *share, int goes_on)
{
    int was_rescued;

    uct_monarch_share_lock(share);
    was_rescued = ucs_unlikely(share->rescued_at != 0);
    if (was_rescued && !uct_monarch_share_judge(share)) {
        goes_on = 0;
    }

    share->ring(share);
    share->saved += ucs_max(-share->countdown - 1, 0);
    share->countdown = 0;
    if (was_rescued && goes_on) {
        uct_monarch_share_watch(share);
        return;
    }

    if (!goes_on) {
        share->is_watched = 0;
        uct_monarch_share_set_mode(share, UCT_MONARCH_SHARE_NONE);
        uct_monarch_share_restart(share);
    }

    ucs_spin_unlock(&share->lock);
}

void uct_monarch_share_end_burst(uct_monarch_share_t *share)
{
    uct_monarch_share_ring_burst(share, 0);
}

/* A queue that had but one request gained nothing, and nor may the next. */
void uct_monarch_share_turn_to(uct_monarch_share_t *share, const void *queue)
{
    int others = -share->countdown - 1;

    uct_monarch_share_end_burst(share);
    share->queue     = (others != 1) ? queue : NULL;
    share->countdown = UCT_MONARCH_SHARE_AFTER_LEAD;
}

/* Returns 0 during a pause. */
static int uct_monarch_share_begin_burst(uct_monarch_share_t *share)
{
    if (uct_monarch_share_is_paused(share)) {
        return 0;
    }

    uct_monarch_share_lock(share);
    if (!share->is_armed && !uct_monarch_share_is_worth_arming(share)) {
        ucs_spin_unlock(&share->lock);
        return 0;
    }

    uct_monarch_share_set_mode(share, UCT_MONARCH_SHARE_BURST);
    share->countdown  = -1;
    share->max_length = UCT_MONARCH_SHARE_MAX_LENGTH;
    uct_monarch_share_watch(share);
    return 1;
}

static UCS_F_NOINLINE void
uct_monarch_share_end_lead(uct_monarch_share_t *share, const void *queue,
                           size_t length)
{
    if ((share->backstop.cb == NULL) ||
        (length > UCT_MONARCH_SHARE_MAX_LENGTH)) {
        share->countdown = UCT_MONARCH_SHARE_RETRY;
    } else if (share->countdown == UCT_MONARCH_SHARE_LEAD_ENDS) {
        share->queue = queue;
    } else if ((queue == share->queue) &&
               uct_monarch_share_begin_burst(share)) {
        return;
    } else {
        share->countdown = UCT_MONARCH_SHARE_RETRY;
    }

    share->ring(share);
}

static UCS_F_NOINLINE void uct_monarch_share_go_on(uct_monarch_share_t *share)
{
    uct_monarch_share_ring_burst(share, 1);
}

void uct_monarch_share_decide(uct_monarch_share_t *share, const void *queue,
                              size_t length)
{
    if (share->mode != UCT_MONARCH_SHARE_BURST) {
        uct_monarch_share_end_lead(share, queue, length);
    } else if (length <= UCT_MONARCH_SHARE_MAX_LENGTH) {
        uct_monarch_share_go_on(share);
    } else {
        uct_monarch_share_end_burst(share);
    }
}

void uct_monarch_share_begin_batch(uct_monarch_share_t *share)
{
    uct_monarch_share_set_mode(share, UCT_MONARCH_SHARE_BATCH);
    share->countdown  = 0;
    share->max_length = SIZE_MAX;
    uct_monarch_share_set_limit(share, INT_MIN);
}
