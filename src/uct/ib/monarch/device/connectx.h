/* SPDX-License-Identifier: BSD-3-Clause */

/* What only a ConnectX has. On any other device these find and do nothing. */

#ifndef UCT_MONARCH_DEVICE_CONNECTX_H_
#define UCT_MONARCH_DEVICE_CONNECTX_H_

#include "device/device.h"

/* Sets device->features. */
void uct_monarch_connectx_query(uct_monarch_device_t *device);

/*
 * Whether the firmware claims masked atomics on 32 and 64 bits. A reply of 32
 * bits is big-endian; *is_wide_be_p says whether one of 64 bits is.
 */
int uct_monarch_connectx_has_masked(const uct_monarch_device_t *device,
                                    int *is_wide_be_p);

/* Has a queue pair in RTS send on a link of the bond, from 0. Returns an errno.
 */
int uct_monarch_connectx_set_link(struct ibv_qp *qp, unsigned link);

#endif
