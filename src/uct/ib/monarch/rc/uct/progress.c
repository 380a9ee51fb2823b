/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/uct/progress.h"
#include "rc/conn/gate.h"

unsigned uct_monarch_rc_serve(uct_monarch_rc_iface_t *iface)
{
    unsigned count = 0;
    int again      = 0;

    if (uct_monarch_iface_needs_attention(&iface->super)) {
        count = uct_monarch_iface_serve_conns(&iface->super);
    }

    if (!ucs_list_is_empty(&iface->super.scheduler.ready)) {
        uct_monarch_rc_end_burst(iface);
        uct_monarch_share_begin_batch(&iface->super.share);
        count += uct_monarch_pending_dispatch(
                &iface->super.scheduler, uct_monarch_rc_ep_verdict, &again);
    }

    count += (iface->batch.txq != NULL);
    uct_monarch_rc_batch_end(iface);
    if (!iface->settings.tx_batch) {
        uct_monarch_share_end_batch(&iface->super.share);
    }

    if (again || !uct_monarch_queue_is_empty(&iface->tx.completed)) {
        uct_monarch_iface_attend(&iface->super);
    }

    return count;
}

unsigned
uct_monarch_rc_progress_end_slow(uct_monarch_rc_iface_t *iface, unsigned count)
{
    return uct_monarch_rc_progress_end(iface, count);
}

/* The protocol has waits of its own. Errors wake a sleeper in any case. */
static ucs_status_t
uct_monarch_rc_arm_queues(uct_monarch_iface_t *base_iface, unsigned events)
{
    uct_monarch_rc_iface_t *iface =
            ucs_derived_of(base_iface, uct_monarch_rc_iface_t);
    int is_waiting = (base_iface->scheduler.num_waiting > 0);

    uct_monarch_rc_batch_end(iface);
    return iface->path->arm(iface,
                            (events & UCT_EVENT_SEND_COMP) || is_waiting ||
                                    (iface->num_holds > 0) ||
                                    !ucs_list_is_empty(&iface->blocked),
                            (events & (UCT_EVENT_RECV | UCT_EVENT_RECV_SIG)) ||
                                    is_waiting);
}

ucs_status_t uct_monarch_rc_iface_event_arm(uct_iface_h iface, unsigned events)
{
    return uct_monarch_iface_arm(uct_monarch_iface(iface), events,
                                 uct_monarch_rc_arm_queues);
}
