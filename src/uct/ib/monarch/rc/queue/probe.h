/* SPDX-License-Identifier: BSD-3-Clause */

/* What a device can do is found by asking it to. */

#ifndef UCT_MONARCH_RC_QUEUE_PROBE_H_
#define UCT_MONARCH_RC_QUEUE_PROBE_H_

#include "rc/queue/types.h"

/* Whether an RC queue pair can be made on the device. */
int uct_monarch_rc_probe_device(uct_monarch_md_t *md);

/*
 * Finds the inline size and the SGE count that the device allows. Returns a
 * queue pair that has them, for the caller to destroy; or NULL, with errno.
 */
struct ibv_qp *
uct_monarch_rc_probe_queue(uct_monarch_rc_iface_t *iface, unsigned requests);

#endif
