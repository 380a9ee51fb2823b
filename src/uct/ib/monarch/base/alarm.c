/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/alarm.h"

#include <sys/timerfd.h>

static struct {
    pthread_mutex_t setup; /* over the next three; never taken for a callback */
    pid_t owner;
    unsigned refcount;
    int fd;

    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t has_rung;
    uct_monarch_deadline_t *heap;
    const uct_monarch_alarm_t *ringing;
} uct_monarch_alarms = {.setup = PTHREAD_MUTEX_INITIALIZER};

static void uct_monarch_alarms_program(void)
{
    struct itimerspec spec = {.it_interval = {0}};
    double when;

    if (uct_monarch_alarms.heap != NULL) {
        when                  = uct_monarch_alarms.heap->when;
        spec.it_value.tv_sec  = (time_t)when;
        spec.it_value.tv_nsec = (long)((when - floor(when)) * 1e9);
        timerfd_settime(uct_monarch_alarms.fd, TFD_TIMER_ABSTIME, &spec, NULL);
    }
}

static void uct_monarch_alarm_ring(uct_monarch_alarm_t *alarm)
{
    double never = INFINITY;

    pthread_mutex_lock(alarm->lock);
    __atomic_store(&alarm->when, &never, __ATOMIC_SEQ_CST);
    pthread_mutex_unlock(alarm->lock);
    alarm->cb(alarm);
}

/* One alarm at a time, so that the thread's other descriptors get a turn. */
static void
uct_monarch_alarms_on_timer(int fd, ucs_event_set_types_t events, void *arg)
{
    uct_monarch_alarm_t *alarm;
    uint64_t expirations;

    if (read(fd, &expirations, sizeof(expirations)) <= 0) {
        return;
    }

    pthread_mutex_lock(&uct_monarch_alarms.lock);
    if ((uct_monarch_alarms.heap != NULL) &&
        (uct_monarch_alarms.heap->when <= uct_monarch_now())) {
        alarm = ucs_container_of(uct_monarch_alarms.heap, uct_monarch_alarm_t,
                                 deadline);
        uct_monarch_deadline_set(&uct_monarch_alarms.heap, &alarm->deadline,
                                 INFINITY);
        uct_monarch_alarms.ringing = alarm;
        pthread_mutex_unlock(&uct_monarch_alarms.lock);

        uct_monarch_alarm_ring(alarm);

        pthread_mutex_lock(&uct_monarch_alarms.lock);
        uct_monarch_alarms.ringing = NULL;
        pthread_cond_broadcast(&uct_monarch_alarms.has_rung);
    }

    uct_monarch_alarms_program();
    pthread_mutex_unlock(&uct_monarch_alarms.lock);
}

static ucs_status_t uct_monarch_alarms_open(void)
{
    ucs_status_t status;

    pthread_mutex_init(&uct_monarch_alarms.lock, NULL);
    pthread_cond_init(&uct_monarch_alarms.has_rung, NULL);
    uct_monarch_alarms.heap    = NULL;
    uct_monarch_alarms.ringing = NULL;
    uct_monarch_alarms.fd      = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (uct_monarch_alarms.fd < 0) {
        ucs_error("timerfd_create failed: %m");
        return UCS_ERR_IO_ERROR;
    }

    status = uct_monarch_async_add(uct_monarch_alarms.fd,
                                   uct_monarch_alarms_on_timer, NULL);
    if (status != UCS_OK) {
        close(uct_monarch_alarms.fd);
    }

    return status;
}

ucs_status_t uct_monarch_alarm_init(uct_monarch_alarm_t *alarm,
                                    pthread_mutex_t *lock,
                                    uct_monarch_alarm_cb_t cb)
{
    ucs_status_t status = UCS_OK;

    pthread_mutex_lock(&uct_monarch_alarms.setup);

    /* What a child has inherited stays its parent's. */
    if (uct_monarch_alarms.owner != getpid()) {
        uct_monarch_alarms.owner    = getpid();
        uct_monarch_alarms.refcount = 0;
    }

    if (uct_monarch_alarms.refcount == 0) {
        status = uct_monarch_alarms_open();
    }

    if (status == UCS_OK) {
        ++uct_monarch_alarms.refcount;
        *alarm = (uct_monarch_alarm_t){.cb            = cb,
                                       .lock          = lock,
                                       .when          = INFINITY,
                                       .deadline.when = INFINITY,
                                       .is_started    = 1};
    }

    pthread_mutex_unlock(&uct_monarch_alarms.setup);
    return status;
}

void uct_monarch_alarm_stop(uct_monarch_alarm_t *alarm)
{
    if (alarm->cb == NULL) {
        return;
    }

    pthread_mutex_lock(&uct_monarch_alarms.lock);
    alarm->is_started = 0;
    uct_monarch_deadline_set(&uct_monarch_alarms.heap, &alarm->deadline,
                             INFINITY);
    while (uct_monarch_alarms.ringing == alarm) {
        pthread_cond_wait(&uct_monarch_alarms.has_rung,
                          &uct_monarch_alarms.lock);
    }

    pthread_mutex_unlock(&uct_monarch_alarms.lock);
}

void uct_monarch_alarm_cleanup(uct_monarch_alarm_t *alarm)
{
    pthread_mutex_lock(&uct_monarch_alarms.setup);
    if ((alarm->cb != NULL) && (--uct_monarch_alarms.refcount == 0)) {
        uct_monarch_async_remove(uct_monarch_alarms.fd,
                                 &uct_monarch_alarms.lock);
        close(uct_monarch_alarms.fd);
    }

    pthread_mutex_unlock(&uct_monarch_alarms.setup);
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
    double when;

    pthread_mutex_lock(&uct_monarch_alarms.lock);
    __atomic_load(&alarm->when, &when, __ATOMIC_SEQ_CST);
    if (alarm->is_started && (when < alarm->deadline.when)) {
        uct_monarch_deadline_set(&uct_monarch_alarms.heap, &alarm->deadline,
                                 when);
        if ((uct_monarch_alarms.heap == &alarm->deadline) &&
            (uct_monarch_alarms.ringing == NULL)) {
            uct_monarch_alarms_program();
        }
    }

    pthread_mutex_unlock(&uct_monarch_alarms.lock);
}
