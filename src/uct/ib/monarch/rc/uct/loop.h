/* SPDX-License-Identifier: BSD-3-Clause */

/* Atomics that are a loop of compare-swaps. */

#ifndef UCT_MONARCH_RC_LOOP_H_
#define UCT_MONARCH_RC_LOOP_H_

#include "rc/conn/types.h"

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

#endif
