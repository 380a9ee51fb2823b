/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A clock for short timers that the tools do not slow down.
 *
 * callgrind, a trapped doorbell and a step of the model each take far longer
 * than a real operation. A transport's short timer would then expire all the
 * time, and it would take the benchmark for a program that has stopped sending.
 * So this file stands in front of timerfd_settime. Between cost_timers_start
 * and cost_timers_stop, a short timer expires when cost_timers_advance says so,
 * and its handler runs on UCS's async thread as ever.
 */

#include "cost.h"

#include <ucs/async/async_fwd.h>

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define COST_SECOND      1000000000l
#define COST_SHORT_TIMER (COST_SECOND / 100)
#define COST_MAX_FD      1024

typedef struct {
    int64_t due; /* on this file's clock; 0 if the kernel has the timer */
    int64_t interval;
} cost_timer_t;

static struct {
    __typeof__(clock_gettime) *gettime;
    __typeof__(timerfd_settime) *settime;
    pthread_mutex_t lock; /* of the next five */
    int64_t now;          /* 0 while the clock is stopped */
    cost_timer_t timers[COST_MAX_FD];
    int end_fd;
    pthread_t sender;
    int is_ticking; /* it waits for the handlers of short timers */
    int marker;     /* a timer whose handler runs after those that were due */
    sem_t has_run;
    clockid_t async_clock;
    int64_t ticks;
} cost = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* What a thread computes an absolute expiry from. */
static __thread struct timespec cost_last_reading;

static int64_t cost_nanoseconds(struct timespec time)
{
    return (time.tv_sec * COST_SECOND) + time.tv_nsec;
}

/* Libraries may call either function before this program's constructors run. */
static void cost_find_libc(void)
{
    if (cost.gettime == NULL) {
        cost.settime = dlsym(RTLD_NEXT, "timerfd_settime");
        cost.gettime = dlsym(RTLD_NEXT, "clock_gettime");
    }
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    int result;

    cost_find_libc();
    result = cost.gettime(clock, time);
    if (clock == CLOCK_MONOTONIC) {
        cost_last_reading = *time;
    }

    return result;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int timerfd_settime(int fd, int flags, const struct itimerspec *value,
                    struct itimerspec *old)
{
    /* The system call is still made, since it is part of the host's time. */
    static const struct itimerspec far = {.it_value.tv_sec = 3600};
    int64_t delay                      = cost_nanoseconds(value->it_value);
    int is_arming                      = (delay != 0);
    int result;

    cost_find_libc();
    if (flags & TFD_TIMER_ABSTIME) {
        delay -= cost_nanoseconds(cost_last_reading);
    }

    pthread_mutex_lock(&cost.lock);
    if ((fd >= 0) && (fd < cost.end_fd)) {
        cost.timers[fd].due = 0;
    }

    /* The rest of a long timer, which the async thread sets anew, is not short.
     */
    if ((cost.now != 0) && is_arming && (delay < COST_SHORT_TIMER) &&
        (cost.is_ticking || pthread_equal(pthread_self(), cost.sender))) {
        if ((fd < 0) || (fd >= COST_MAX_FD)) {
            cost_fail("there is no room for timer %d", fd);
        }

        cost.timers[fd].due      = cost.now + ((delay > 0) ? delay : 0);
        cost.timers[fd].interval = cost_nanoseconds(value->it_interval);
        cost.end_fd              = (fd < cost.end_fd) ? cost.end_fd : (fd + 1);
        result                   = cost.settime(fd, 0, &far, old);
    } else {
        result = cost.settime(fd, flags, value, old);
    }

    pthread_mutex_unlock(&cost.lock);
    return result;
}

static int64_t cost_read_clock(clockid_t clock)
{
    struct timespec time;

    cost_find_libc();
    cost.gettime(clock, &time);
    return cost_nanoseconds(time);
}

int64_t cost_now(void)
{
    return cost_read_clock(CLOCK_MONOTONIC);
}

static void cost_expire(int fd, int64_t interval)
{
    struct itimerspec now = {.it_value.tv_nsec    = 1,
                             .it_interval.tv_sec  = interval / COST_SECOND,
                             .it_interval.tv_nsec = interval % COST_SECOND};

    if (cost.settime(fd, 0, &now, NULL) != 0) {
        cost_fail("cannot set timer %d: %m", fd);
    }
}

static COST_WHOLE void
callback_marker(int fd, ucs_event_set_types_t events, void *arg)
{
    uint64_t count;

    if (read(fd, &count, sizeof(count)) > 0) {
        pthread_getcpuclockid(pthread_self(), &cost.async_clock);
        sem_post(&cost.has_run);
    }
}

static void cost_await_async_thread(void)
{
    cost_expire(cost.marker, 0);
    while (sem_wait(&cost.has_run) != 0) {
    }
}

void cost_timers_start(void)
{
    cost_find_libc();
    sem_init(&cost.has_run, 0, 0);
    cost.marker = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
    COST_CHECK(ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD_SPINLOCK,
                                           cost.marker, UCS_EVENT_SET_EVREAD,
                                           callback_marker, NULL, NULL));
    cost_await_async_thread();

    pthread_mutex_lock(&cost.lock);
    cost.now    = 1;
    cost.sender = pthread_self();
    pthread_mutex_unlock(&cost.lock);
}

void cost_timers_advance(int64_t nanoseconds)
{
    int64_t before = cost.ticks;
    cost_timer_t *timer;
    int fd;

    pthread_mutex_lock(&cost.lock);
    cost.now += (cost.now != 0) ? nanoseconds : 0;
    for (fd = 0; fd < cost.end_fd; ++fd) {
        timer = &cost.timers[fd];
        if ((timer->due != 0) && (timer->due <= cost.now)) {
            timer->due = timer->interval ? (cost.now + timer->interval) : 0;
            cost_expire(fd, 0);
            ++cost.ticks;
        }
    }

    cost.is_ticking = (cost.ticks != before);
    pthread_mutex_unlock(&cost.lock);
    if (cost.ticks != before) {
        cost_await_async_thread();
        pthread_mutex_lock(&cost.lock);
        cost.is_ticking = 0;
        pthread_mutex_unlock(&cost.lock);
    }
}

void cost_timers_stop(void)
{
    int fd;

    pthread_mutex_lock(&cost.lock);
    for (fd = 0; fd < cost.end_fd; ++fd) {
        if (cost.timers[fd].due != 0) {
            cost_expire(fd, cost.timers[fd].interval);
            cost.timers[fd].due = 0;
        }
    }

    cost.now = 0;
    pthread_mutex_unlock(&cost.lock);
    COST_CHECK(ucs_async_remove_handler(cost.marker, 1));
    close(cost.marker);
    sem_destroy(&cost.has_run);
}

int64_t cost_timers_ticks(void)
{
    return cost.ticks;
}

int64_t cost_async_time(void)
{
    return cost_read_clock(cost.async_clock);
}
