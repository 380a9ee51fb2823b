/* SPDX-License-Identifier: BSD-3-Clause */

/* The part of progress that no completion starts, and sleeping until it does.
 */

#ifndef UCT_MONARCH_RC_UCT_PROGRESS_H_
#define UCT_MONARCH_RC_UCT_PROGRESS_H_

#include "rc/conn/complete.h"

/* For when there is attention to pay, or a pending request to run. */
unsigned uct_monarch_rc_serve(uct_monarch_rc_iface_t *iface);

ucs_status_t uct_monarch_rc_iface_event_arm(uct_iface_h iface, unsigned events);

/* Ends a progress call, which has entered the iface and polled `count` times.
 */
static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_rc_progress_end(uct_monarch_rc_iface_t *iface, unsigned count)
{
    uct_monarch_rc_invoke_all(iface);
    if (ucs_unlikely(uct_monarch_iface_needs_attention(&iface->super) ||
                     !ucs_list_is_empty(&iface->super.scheduler.ready))) {
        count += uct_monarch_rc_serve(iface);
    }

    uct_monarch_iface_leave_outermost(&iface->super);
    return count;
}

#endif
