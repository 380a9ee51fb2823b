/* SPDX-License-Identifier: BSD-3-Clause */

/* Why an operation cannot go, and what lets it. */

#ifndef UCT_MONARCH_SRD_GATE_H_
#define UCT_MONARCH_SRD_GATE_H_

#include "srd/types.h"

enum {
    UCT_MONARCH_SRD_NEEDS_CREDIT = UCS_BIT(0),
    UCT_MONARCH_SRD_NEEDS_BUFFER = UCS_BIT(1)
};

/* After any change to what holds its operations back. */
void uct_monarch_srd_ep_update_gate(uct_monarch_srd_ep_t *ep);

/* Opens the gate for an operation that found it closed, or says why not. */
UCT_MONARCH_COLD ucs_status_t uct_monarch_srd_ep_admit(uct_monarch_srd_ep_t *ep,
                                                       unsigned needs);

void uct_monarch_srd_ep_take_grant(uct_monarch_srd_ep_t *ep, uint32_t limit);

uct_monarch_verdict_t
uct_monarch_srd_ep_verdict(uct_monarch_ep_t *ep, int was_refused);

#endif
