/* SPDX-License-Identifier: BSD-3-Clause */

/* Endpoints: their life (ep.c), their gate (gate.c) and flushes (flush.c). */

#ifndef UCT_MONARCH_SRD_EP_H_
#define UCT_MONARCH_SRD_EP_H_

#include "srd/types.h"

ucs_status_t
uct_monarch_srd_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p);
void uct_monarch_srd_ep_destroy(uct_ep_h ep);
int uct_monarch_srd_ep_is_connected(uct_ep_h ep,
                                    const uct_ep_is_connected_params_t *params);
ucs_status_t
uct_monarch_srd_ep_invalidate(uct_ep_h ep, uct_monarch_invalidate_arg_t arg);

/* Starts the handshake, unless that has been done. */
void uct_monarch_srd_ep_start(uct_monarch_srd_ep_t *ep);

/* Acts on what the async thread has heard. */
void uct_monarch_srd_ep_read_mail(uct_monarch_srd_ep_t *ep,
                                  const uct_monarch_srd_mail_t *mail);

/* Of one that is destroyed, and has nothing in flight. */
void uct_monarch_srd_ep_free(uct_monarch_srd_ep_t *ep);

/* After any change to what holds its operations back. */
void uct_monarch_srd_ep_update_gate(uct_monarch_srd_ep_t *ep);

enum {
    UCT_MONARCH_SRD_NEEDS_CREDIT = UCS_BIT(0),
    UCT_MONARCH_SRD_NEEDS_BUFFER = UCS_BIT(1)
};

/* Opens the gate for an operation that found it closed, or says why not. */
UCT_MONARCH_COLD ucs_status_t uct_monarch_srd_ep_admit(uct_monarch_srd_ep_t *ep,
                                                       unsigned needs);

void uct_monarch_srd_ep_take_grant(uct_monarch_srd_ep_t *ep, uint32_t limit);

/* Asks the peers of endpoints that have no credits whether they live. */
void uct_monarch_srd_probe_starved(uct_monarch_srd_iface_t *iface, double now);

uct_monarch_verdict_t
uct_monarch_srd_ep_verdict(uct_monarch_ep_t *ep, int was_refused);
ucs_status_t uct_monarch_srd_ep_pending_add(uct_ep_h ep, uct_pending_req_t *req,
                                            unsigned flags);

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

/* Completes the flushes that are due: all, once the endpoint is destroyed. */
void uct_monarch_srd_flushes_run(uct_monarch_srd_ep_t *ep);
void uct_monarch_srd_checks_run(uct_monarch_srd_ep_t *ep);
void uct_monarch_srd_flushes_cleanup(uct_monarch_srd_iface_t *iface);

#endif
