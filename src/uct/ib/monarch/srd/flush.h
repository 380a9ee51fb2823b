/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Flush, fence and check. Operations complete in any order, so a flush counts
 * those that were posted since the flush before it: its epoch. A write
 * completes once it is in the peer's memory, so a remote flush is like a local
 * one.
 */

#ifndef UCT_MONARCH_SRD_FLUSH_H_
#define UCT_MONARCH_SRD_FLUSH_H_

#include "srd/types.h"

ucs_status_t
uct_monarch_srd_ep_flush(uct_ep_h ep, unsigned flags, uct_completion_t *comp);
ucs_status_t uct_monarch_srd_iface_flush(uct_iface_h iface, unsigned flags,
                                         uct_completion_t *comp);
ucs_status_t uct_monarch_srd_ep_fence(uct_ep_h ep, unsigned flags);
ucs_status_t uct_monarch_srd_iface_fence(uct_iface_h iface, unsigned flags);
ucs_status_t
uct_monarch_srd_ep_check(uct_ep_h ep, unsigned flags, uct_completion_t *comp);

/* Notes that an operation of this epoch has ended. */
void uct_monarch_srd_flushes_count(uct_monarch_srd_ep_t *ep, uint32_t epoch);

/* Completes the flushes whose operations have ended. */
void uct_monarch_srd_flushes_run(uct_monarch_srd_ep_t *ep);

/* Completes those in one of its queues, but none that their callbacks add. */
void uct_monarch_srd_complete_all(uct_monarch_srd_ep_t *ep,
                                  ucs_queue_head_t *queue);

#endif
