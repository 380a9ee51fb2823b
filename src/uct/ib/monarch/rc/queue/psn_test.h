/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Resume rests on two things that verbs does not promise: a responder takes the
 * packets of a requester that was reset for retransmissions, and a stopped one
 * still tells which packet it expects. This tries both, in loopback.
 */

#ifndef UCT_MONARCH_RC_QUEUE_PSN_TEST_H_
#define UCT_MONARCH_RC_QUEUE_PSN_TEST_H_

#include "rc/queue/types.h"

/*
 * For the async thread, without the lock. Returns whether the iface has a
 * result; a port that is down, or a device out of queue pairs, gives none.
 */
int uct_monarch_rc_psn_test(uct_monarch_rc_iface_t *iface);

#endif
