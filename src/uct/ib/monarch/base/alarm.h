/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A one-shot timer on the async thread, which costs nothing while it is unset.
 */

#ifndef UCT_MONARCH_BASE_ALARM_H_
#define UCT_MONARCH_BASE_ALARM_H_

#include "device/device.h"

#include <math.h>

typedef struct uct_monarch_alarm uct_monarch_alarm_t;

struct uct_monarch_alarm {
    void (*cb)(uct_monarch_alarm_t *alarm, double now);
    pthread_mutex_t *lock; /* held around `cb`, and by callers of set */
    double when;
    int fd;
};

ucs_status_t uct_monarch_alarm_init(uct_monarch_alarm_t *alarm,
                                    pthread_mutex_t *lock,
                                    void (*cb)(uct_monarch_alarm_t *, double));

/* Without the lock. A zeroed alarm is left alone. */
void uct_monarch_alarm_cleanup(uct_monarch_alarm_t *alarm);

/* Makes it ring no later than `when`, by uct_monarch_now. */
void uct_monarch_alarm_set(uct_monarch_alarm_t *alarm, double when);

#endif
