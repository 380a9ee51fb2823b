/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Flow control of active messages. A sender that runs low says how many it has
 * sent; the receiver posts receives, then answers with how many it may have
 * sent. So a plain message needs no bookkeeping at the receiver.
 */

#ifndef UCT_MONARCH_RC_CREDITS_H_
#define UCT_MONARCH_RC_CREDITS_H_

#include "rc/types.h"

/* Receives of the SRQ at open, and beyond all windows later. */
#define UCT_MONARCH_RC_FIRST_RECEIVES 48
#define UCT_MONARCH_RC_BASE_RECEIVES  64

/* What a peer may send before its first grant; 0 if there is no limit. */
unsigned uct_monarch_rc_credits_initial(const uct_monarch_rc_iface_t *iface);

/* For any thread. Returns 0 if the queue pair cannot have its receives. */
int uct_monarch_rc_credits_init(uct_monarch_rc_qp_t *qp, unsigned offered);

/* With the lock: posts receives for a new connection. */
void uct_monarch_rc_credits_welcome(uct_monarch_rc_qp_t *qp);

/*
 * For a message that is certain to be sent, when am_room is negative. Returns
 * the bits to add to its word, or UCS_ERR_NO_RESOURCE.
 */
int64_t uct_monarch_rc_credits_take(uct_monarch_rc_qp_t *qp);

/*
 * Acts on a word that is more than an id. Returns whether there is a message
 * to deliver.
 */
int uct_monarch_rc_credits_receive(uct_monarch_rc_iface_t *iface, uint32_t qpn,
                                   uint32_t word, size_t length);

/* A receive that the protocol cannot have sent, or that has failed. */
void uct_monarch_rc_drop(uct_monarch_rc_iface_t *iface, uint32_t qpn,
                         const char *why);

void uct_monarch_rc_receive_failed(uct_monarch_rc_iface_t *iface, uint32_t qpn,
                                   enum ibv_wc_status status,
                                   unsigned vendor_code);

static inline int uct_monarch_rc_credits_left(const uct_monarch_rc_qp_t *qp)
{
    return qp->credits.is_unlimited ? INT32_MAX :
                                      (qp->credits.held + qp->am_room + 1);
}

#endif
