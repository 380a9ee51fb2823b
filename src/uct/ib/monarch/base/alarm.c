/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/alarm.h"

#include <sys/timerfd.h>

static void
uct_monarch_alarm_ring(int fd, ucs_event_set_types_t events, void *arg)
{
    uct_monarch_alarm_t *alarm = arg;
    double never               = INFINITY;
    uint64_t expirations;

    if (read(fd, &expirations, sizeof(expirations)) > 0) {
        pthread_mutex_lock(alarm->lock);
        __atomic_store(&alarm->when, &never, __ATOMIC_SEQ_CST);
        pthread_mutex_unlock(alarm->lock);
        alarm->cb(alarm);
    }
}

ucs_status_t uct_monarch_alarm_init(uct_monarch_alarm_t *alarm,
                                    pthread_mutex_t *lock,
                                    uct_monarch_alarm_cb_t cb)
{
    ucs_status_t status;

    alarm->fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (alarm->fd < 0) {
        ucs_error("timerfd_create failed: %m");
        return UCS_ERR_IO_ERROR;
    }

    alarm->cb   = cb;
    alarm->lock = lock;
    alarm->when = INFINITY;
    status = uct_monarch_async_add(alarm->fd, uct_monarch_alarm_ring, alarm);
    if (status != UCS_OK) {
        close(alarm->fd);
        alarm->cb = NULL;
    }

    return status;
}

void uct_monarch_alarm_stop(uct_monarch_alarm_t *alarm)
{
    if (alarm->cb != NULL) {
        uct_monarch_async_remove(alarm->fd, alarm->lock);
    }
}

void uct_monarch_alarm_cleanup(uct_monarch_alarm_t *alarm)
{
    if (alarm->cb != NULL) {
        close(alarm->fd);
    }
}

int uct_monarch_alarm_set(uct_monarch_alarm_t *alarm, double when)
{
    if (when >= alarm->when) {
        return 0;
    }

    __atomic_store(&alarm->when, &when, __ATOMIC_SEQ_CST);
    return 1;
}

void uct_monarch_alarm_program(uct_monarch_alarm_t *alarm)
{
    struct itimerspec spec = {.it_interval = {0}};
    double when, programmed = NAN;

    /* Of two threads that are here at once, the later may have an old value. */
    for (__atomic_load(&alarm->when, &when, __ATOMIC_SEQ_CST);
         (when != programmed) && !isinf(when);
         __atomic_load(&alarm->when, &when, __ATOMIC_SEQ_CST)) {
        programmed            = when;
        spec.it_value.tv_sec  = (time_t)when;
        spec.it_value.tv_nsec = (long)((when - floor(when)) * 1e9);
        timerfd_settime(alarm->fd, TFD_TIMER_ABSTIME, &spec, NULL);
    }
}
