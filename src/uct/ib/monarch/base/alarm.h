/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A one-shot timer on the async thread, which costs nothing while it is unset.
 * All alarms of a process share one descriptor.
 */

#ifndef UCT_MONARCH_BASE_ALARM_H_
#define UCT_MONARCH_BASE_ALARM_H_

#include "base/deadline.h"
#include "device/device.h"

typedef struct uct_monarch_alarm uct_monarch_alarm_t;

typedef void (*uct_monarch_alarm_cb_t)(uct_monarch_alarm_t *alarm);

struct uct_monarch_alarm {
    uct_monarch_alarm_cb_t cb; /* NULL unless the alarm is open */
    pthread_mutex_t *lock;     /* over `when`; not held around `cb` */
    double when;

    /* Under the lock that all alarms share */
    uct_monarch_deadline_t deadline;
    int is_started;
};

ucs_status_t uct_monarch_alarm_init(uct_monarch_alarm_t *alarm,
                                    pthread_mutex_t *lock,
                                    uct_monarch_alarm_cb_t cb);

/* Without the lock. Returns once `cb` has run for the last time. */
void uct_monarch_alarm_stop(uct_monarch_alarm_t *alarm);

/* After uct_monarch_alarm_stop, once no thread sets it any more. */
void uct_monarch_alarm_cleanup(uct_monarch_alarm_t *alarm);

/*
 * With the lock: makes it ring no later than `when`, by uct_monarch_now. If
 * this returns nonzero, uct_monarch_alarm_program must follow.
 */
int uct_monarch_alarm_set(uct_monarch_alarm_t *alarm, double when);

/* Tells the kernel. It needs no lock. */
void uct_monarch_alarm_program(uct_monarch_alarm_t *alarm);

#endif
