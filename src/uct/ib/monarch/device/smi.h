/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef UCT_MONARCH_DEVICE_SMI_H_
#define UCT_MONARCH_DEVICE_SMI_H_

#include <infiniband/verbs.h>

/* Whether the device only manages the planes of another, and carries no data.
 */
int uct_monarch_device_is_smi(const struct ibv_device *device);

#endif
