/* SPDX-License-Identifier: BSD-3-Clause */

/* Atomics that are a loop of compare-swaps. */

#ifndef UCT_MONARCH_RC_LOOP_H_
#define UCT_MONARCH_RC_LOOP_H_

#include "rc/types.h"

/* All but compare-swap. `result` and `comp` are NULL for a posted one. */
ucs_status_t uct_monarch_rc_loop64(uct_ep_h ep, unsigned opcode, uint64_t value,
                                   uint64_t *result, uint64_t remote_addr,
                                   uct_rkey_t rkey, uct_completion_t *comp);

ucs_status_t uct_monarch_rc_loop32(uct_ep_h ep, unsigned opcode, uint32_t value,
                                   uint32_t *result, uint64_t remote_addr,
                                   uct_rkey_t rkey, uct_completion_t *comp);

ucs_status_t uct_monarch_rc_loop32_post(uct_ep_h ep, unsigned opcode,
                                        uint32_t value, uint64_t remote_addr,
                                        uct_rkey_t rkey);

ucs_status_t uct_monarch_rc_loop32_cswap(uct_ep_h ep, uint32_t compare,
                                         uint32_t swap, uint64_t remote_addr,
                                         uct_rkey_t rkey, uint32_t *result,
                                         uct_completion_t *comp);

/* The answer of a device that has no atomics at all. */
ucs_status_t uct_monarch_rc_refuse_atomic(uct_monarch_rc_iface_t *iface);

void uct_monarch_rc_loop_post(uct_monarch_rc_qp_t *qp);

/* A round has completed: starts the next, or finishes and returns nonzero. */
int uct_monarch_rc_loop_is_over(uct_monarch_rc_op_t *op);

/* Hands a round that waits for room to the end of a failed queue pair. */
void uct_monarch_rc_loop_abort(uct_monarch_rc_qp_t *qp);

#endif
