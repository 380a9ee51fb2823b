/* SPDX-License-Identifier: BSD-3-Clause */

/* The descriptors that all ifaces of a device share. The first opens them. */

#ifndef UCT_MONARCH_DEVICE_NOTIFIER_H_
#define UCT_MONARCH_DEVICE_NOTIFIER_H_

#include "device/device.h"

/* The context of a completion queue on the notifier's channel. */
typedef struct uct_monarch_cq_listener uct_monarch_cq_listener_t;

struct uct_monarch_cq_listener {
    uct_monarch_listener_t errors;

    /* On the async thread. Destroying the queue waits for it. */
    void (*on_completion)(uct_monarch_cq_listener_t *listener);
};

/* Sets `device->notifier`, unless that has been done. */
ucs_status_t uct_monarch_notifier_open(uct_monarch_device_t *device);

/* Before the device is closed. */
void uct_monarch_notifier_close(uct_monarch_device_t *device);

#endif
