/* SPDX-License-Identifier: BSD-3-Clause */

/* The part of progress that no completion starts, and sleeping until it does.
 */

#ifndef UCT_MONARCH_RC_UCT_PROGRESS_H_
#define UCT_MONARCH_RC_UCT_PROGRESS_H_

#include "rc/conn/complete.h"
#include "rc/queue/batch.h"

/* For when there is attention to pay, or a pending request to run. */
unsigned uct_monarch_rc_serve(uct_monarch_rc_iface_t *iface);

ucs_status_t uct_monarch_rc_iface_event_arm(uct_iface_h iface, unsigned events);

/* uct_monarch_rc_progress_end, out of line. */
unsigned
uct_monarch_rc_progress_end_slow(uct_monarch_rc_iface_t *iface, unsigned count);

static UCS_F_ALWAYS_INLINE int
uct_monarch_rc_must_serve(const uct_monarch_rc_iface_t *iface)
{
    return uct_monarch_iface_needs_attention(&iface->super) ||
           !ucs_list_is_empty(&iface->super.scheduler.ready);
}

/* Ends a progress call, which has entered the iface and polled `count` times.
 */
static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_rc_progress_end(uct_monarch_rc_iface_t *iface, unsigned count)
{
    uct_monarch_rc_invoke_all(iface);
    if (ucs_unlikely(uct_monarch_rc_must_serve(iface))) {
        count += uct_monarch_rc_serve(iface);
    }

    uct_monarch_iface_leave_outermost(&iface->super);
    return count;
}

/* The same, after one message or one completion. */
static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_rc_progress_end_lone(uct_monarch_rc_iface_t *iface)
{
    /* A callback that leaves others due has asked for attention as well. */
    if (ucs_unlikely(uct_monarch_rc_must_serve(iface)) ||
        ucs_unlikely(iface->super.destroy != NULL)) {
        return uct_monarch_rc_progress_end_slow(iface, 1);
    }

    uct_monarch_iface_leave_outermost(&iface->super);
    return 1;
}

/* With no callback before it, it need not go through the `completed` queue. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_invoke_lone(uct_monarch_rc_conn_t *conn, uct_monarch_rc_op_t *op)
{
    if (ucs_likely((op->kind == UCT_MONARCH_RC_OP_NOTIFY) &&
                   (op->status == UCS_OK))) {
        uct_monarch_rc_invoke(op);
    } else if (op->kind == UCT_MONARCH_RC_OP_BUFFER) {
        uct_monarch_pool_put(&op->super);
    } else {
        op->conn = conn;
        uct_monarch_rc_invoke_slow(op);
    }
}

#endif
