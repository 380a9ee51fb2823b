/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How an endpoint ends, by failure or by its user's wish. Its gate closes; its
 * requests run out, since the shared queue pair cannot be stopped for them; and
 * then the user and the peer hear of it.
 */

#ifndef UCT_MONARCH_SRD_FAILURE_H_
#define UCT_MONARCH_SRD_FAILURE_H_

#include "srd/types.h"

/* What it means that a request ended with this code. */
uct_monarch_srd_failure_t
uct_monarch_srd_failure_of(const char *operation, unsigned code);

/* Only the first failure counts. None of these runs a callback. */
void uct_monarch_srd_ep_fail(uct_monarch_srd_ep_t *ep,
                             const uct_monarch_srd_failure_t *failure);
void uct_monarch_srd_ep_cancel(uct_monarch_srd_ep_t *ep);
void uct_monarch_srd_ep_enlist_if_drained(uct_monarch_srd_ep_t *ep);

/* From any thread, without the lock: a queue pair or the device has failed. */
UCT_MONARCH_COLD void
uct_monarch_srd_iface_break(uct_monarch_srd_iface_t *iface);

/* Stops the queue pair, and ends all that is in flight without its help. */
void uct_monarch_srd_iface_write_off(uct_monarch_srd_iface_t *iface);

/* Tells of the endpoints that have drained, and frees the destroyed ones. */
unsigned uct_monarch_srd_settle(uct_monarch_srd_iface_t *iface);

extern const uct_monarch_srd_failure_t uct_monarch_srd_broken;

#endif
