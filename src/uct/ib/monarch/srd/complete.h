/* SPDX-License-Identifier: BSD-3-Clause */

/* The end of a request. */

#ifndef UCT_MONARCH_SRD_COMPLETE_H_
#define UCT_MONARCH_SRD_COMPLETE_H_

#include "srd/queues.h"

/* For all that uct_monarch_srd_complete does not do itself. */
void uct_monarch_srd_complete_slow(uct_monarch_srd_iface_t *iface,
                                   uct_monarch_srd_op_t *op, unsigned code);

/* Completes what was deferred: of `ep`, or with NULL of all. */
unsigned uct_monarch_srd_complete_deferred(uct_monarch_srd_iface_t *iface,
                                           const uct_monarch_srd_ep_t *ep);

/* Waits until the device is done with the memory of the endpoint's user. */
void uct_monarch_srd_await_user_ops(uct_monarch_srd_ep_t *ep);

/* Where a send buffer's bytes begin. */
static UCS_F_ALWAYS_INLINE void *
uct_monarch_srd_buffer_data(uct_monarch_buffer_t *buffer)
{
    return (char *)buffer + UCT_MONARCH_CACHE_LINE;
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_srd_retire(uct_monarch_srd_iface_t *iface, uct_monarch_srd_ep_t *ep,
                       uct_monarch_srd_op_t *op)
{
    ++ep->available;
    uct_monarch_srd_op_release(iface, op);
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_srd_complete(uct_monarch_srd_iface_t *iface,
                         uct_monarch_srd_op_t *op, unsigned code)
{
    uct_monarch_srd_ep_t *ep = op->ep;
    int is_usual             = ucs_likely(code == UCT_MONARCH_EFA_OK) &&
                   ucs_likely(!ep->has_waiters);

    if (is_usual && (op->kind == UCT_MONARCH_SRD_OP_PLAIN)) {
        uct_monarch_srd_retire(iface, ep, op);
    } else if (is_usual && (op->kind == UCT_MONARCH_SRD_OP_BUFFER)) {
        uct_monarch_srd_retire(iface, ep, op);
        uct_monarch_pool_put(op->buffer);
    } else if (is_usual && ucs_likely(op->kind == UCT_MONARCH_SRD_OP_ZCOPY)) {
        uct_monarch_srd_retire(iface, ep, op);
        if (op->comp != NULL) {
            uct_monarch_invoke_completion(op->comp, UCS_OK);
        }
    } else if (!iface->is_purged) {
        uct_monarch_srd_complete_slow(iface, op, code);
    }
}

#endif
