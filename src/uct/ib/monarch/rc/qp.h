/* SPDX-License-Identifier: BSD-3-Clause */

/* A queue pair's life: created, connected, stopped, destroyed. */

#ifndef UCT_MONARCH_RC_QP_H_
#define UCT_MONARCH_RC_QP_H_

#include "rc/table.h"

/* Units of each send queue that operations leave to the protocol. */
#define UCT_MONARCH_RC_QP_RESERVE 2

/* Receives that a queue pair without an SRQ has beyond its peer's credits. */
#define UCT_MONARCH_RC_QP_SPARE_RECEIVES 2
#define UCT_MONARCH_RC_QP_MAX_RECEIVES   64

#define UCT_MONARCH_RC_TAGS_DIFFER \
    "only one side matches tags (see UCX_MONARCH_TM_ENABLE)"

/* qp.c. These four are for any thread, with the iface's lock. */

/*
 * Returns NULL only if memory is short. If the device refuses, the result has
 * no `verbs`, and its failure is in the mail. For an active one, which only the
 * user's thread makes, it lets go of the lock meanwhile.
 */
uct_monarch_rc_qp_t *uct_monarch_rc_qp_create(uct_monarch_rc_iface_t *iface,
                                              uct_monarch_rc_role_t role,
                                              unsigned path_index);

void uct_monarch_rc_qp_offer(const uct_monarch_rc_qp_t *qp,
                             uct_monarch_rc_offer_t *offer);

/* Connects to `qp->peer`. The outcome also goes into the mail. */
ucs_status_t uct_monarch_rc_qp_connect(uct_monarch_rc_qp_t *qp,
                                       const uct_monarch_rc_offer_t *offer);

ucs_status_t uct_monarch_rc_qp_mail_failure(uct_monarch_rc_qp_t *qp,
                                            ucs_status_t status,
                                            const char *cause, int error);

/* Returns NULL if both sides match tags, or neither. */
const char *uct_monarch_rc_check_tags(const uct_monarch_rc_iface_t *iface,
                                      const uct_monarch_rc_offer_t *offer);

/* Asks the device for an RC queue pair. Returns NULL and sets errno. */
struct ibv_qp *uct_monarch_rc_qp_make(uct_monarch_rc_iface_t *iface,
                                      struct ibv_qp_cap *cap, void *context);

/* Never on the async thread. */
void uct_monarch_rc_qp_destroy(uct_monarch_rc_qp_t *qp);

/* failure.c */

/* Stops sending. The first cause stands; progress does the rest. */
void uct_monarch_rc_qp_fail(uct_monarch_rc_qp_t *qp,
                            const uct_monarch_rc_failure_t *failure);

/* Fails it for a completion with an error. */
void uct_monarch_rc_qp_blame(uct_monarch_rc_qp_t *qp, const char *operation,
                             enum ibv_wc_status status, unsigned vendor_code);

/* The provider would not post a request. */
void uct_monarch_rc_qp_refused(uct_monarch_rc_qp_t *qp, int error);

/* Fails it, and puts it into the error state at once. */
void uct_monarch_rc_qp_cancel(uct_monarch_rc_qp_t *qp);

/* Its endpoint is going: ends every operation, and leaves it to progress. */
void uct_monarch_rc_qp_release(uct_monarch_rc_qp_t *qp);

/* The one line that tells a person about a failure. */
void uct_monarch_rc_qp_describe(const uct_monarch_rc_qp_t *qp,
                                const uct_monarch_rc_failure_t *failure,
                                ucs_string_buffer_t *strb);

/* Takes stopped queue pairs as far as they can go. Returns nonzero if any. */
unsigned uct_monarch_rc_settle(uct_monarch_rc_iface_t *iface, int is_broken);

/* control.c */

/* Posts requests of the protocol's own, now or when there is room. */
void uct_monarch_rc_qp_owe(uct_monarch_rc_qp_t *qp, unsigned what);

void uct_monarch_rc_pay_debts(uct_monarch_rc_iface_t *iface);

/* Makes every unsignalled request complete, to get its resources back. */
void uct_monarch_rc_kick(uct_monarch_rc_iface_t *iface);

static inline int uct_monarch_rc_qp_is_connected(const uct_monarch_rc_qp_t *qp)
{
    return __atomic_load_n(&qp->is_connected, __ATOMIC_ACQUIRE);
}

static inline int uct_monarch_rc_qp_has_failed(const uct_monarch_rc_qp_t *qp)
{
    return qp->failure.status != UCS_OK;
}

static inline enum ibv_mtu uct_monarch_rc_qp_mtu(const uct_monarch_rc_qp_t *qp)
{
    return ucs_min(qp->iface->super.port.address.mtu, qp->peer.port.mtu);
}

/* Whether an operation that was accepted may need further requests. */
static inline int uct_monarch_rc_qp_has_unposted(const uct_monarch_rc_qp_t *qp)
{
    return (qp->loop != NULL) || (qp->split != NULL);
}

/* Whether an operation fits even after `units` more. */
static inline int
uct_monarch_rc_qp_has_room(const uct_monarch_rc_qp_t *qp, int32_t units)
{
    return (qp->room >= units) && (qp->iface->tx.cq_room >= units);
}

/* Units that are going to complete. */
static inline unsigned
uct_monarch_rc_qp_in_flight(const uct_monarch_rc_qp_t *qp)
{
    return qp->is_written_off ? 0 : (uint16_t)(qp->pi - qp->ci - qp->lost);
}

/* Whether its last request would complete without a word. */
static inline int uct_monarch_rc_qp_is_silent(const uct_monarch_rc_qp_t *qp)
{
    return (qp->pi != qp->ci) && (qp->quiet != qp->iface->tx.quiet_max);
}

#endif
