/* SPDX-License-Identifier: BSD-3-Clause */

/* An RC queue pair for requests that never leave the device. */

#ifndef UCT_MONARCH_DEVICE_LOOPBACK_H_
#define UCT_MONARCH_DEVICE_LOOPBACK_H_

#include "device/device.h"

/* Seconds after which a request to the device itself is given up. */
#define UCT_MONARCH_LOOPBACK_TIMEOUT 5.0

/* Connects a new queue pair to itself, on any port. Returns 0 or an errno. */
int uct_monarch_loopback_connect(uct_monarch_device_t *device,
                                 struct ibv_qp *qp);

/* Waits for one request's completion. Returns 0 or an errno. */
int uct_monarch_loopback_wait(const uct_monarch_device_t *device,
                              struct ibv_qp *qp);

#endif
