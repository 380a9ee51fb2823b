/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/channel.h"
#include "srd/complete.h"
#include "srd/gate.h"
#include "srd/iface.h"

static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_srd_poll_tx(uct_monarch_srd_iface_t *iface, int is_direct)
{
    uct_monarch_srd_cq_t *cq = &iface->tx.cq;
    unsigned left            = iface->settings.tx_max_poll;
    const uct_monarch_efa_cqe_t *cqe;

    if (!uct_monarch_srd_cq_take(cq, is_direct, &cqe)) {
        return 0;
    }

    do {
        uct_monarch_srd_complete(iface, iface->tx.ops[cqe->id], cqe->status);
    } while ((--left > 0) && uct_monarch_srd_cq_take(cq, is_direct, &cqe));

    uct_monarch_srd_cq_return(cq);
    return iface->settings.tx_max_poll - left;
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_srd_receive(uct_monarch_srd_iface_t *iface,
                        const uct_monarch_efa_cqe_t *cqe, int is_direct)
{
    uct_monarch_efa_receive_t *receive = &iface->rx.receives[cqe->id];
    uct_monarch_receiver_t *receiver   = &iface->super.receiver;
    uint64_t label                     = cqe->label;
    uct_monarch_srd_channel_t *channel =
            uct_monarch_srd_channel_find(iface, label >> 32);

    if (ucs_likely(uct_monarch_srd_is_packet(cqe) && (channel != NULL) &&
                   !uct_monarch_srd_mismatch(channel, label))) {
        channel->expected += UCS_BIT(UCT_MONARCH_SRD_LABEL_SEQUENCE);
        if (uct_monarch_receiver_deliver(
                    receiver,
                    &receiver->handlers[uct_monarch_srd_label_id(label)],
                    receive->message, cqe->length)) {
            uct_monarch_srd_receive_set(
                    iface, receive,
                    uct_monarch_receiver_replace(receiver, receive->message));
        }

        if (ucs_unlikely(--channel->countdown == 0)) {
            uct_monarch_srd_channel_catch_up(iface, channel);
        }
    } else if (!uct_monarch_srd_receive_slow(iface, receive, cqe)) {
        return;
    }

    uct_monarch_srd_post_receive(iface, receive, is_direct);
}

static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_srd_poll_rx(uct_monarch_srd_iface_t *iface, int is_direct)
{
    uct_monarch_srd_cq_t *cq = &iface->rx.cq;
    unsigned left            = iface->settings.rx_max_poll;
    const uct_monarch_efa_cqe_t *cqe;

    if (!uct_monarch_srd_cq_take(cq, is_direct, &cqe)) {
        return 0;
    }

    do {
        uct_monarch_srd_receive(iface, cqe, is_direct);
    } while ((--left > 0) && uct_monarch_srd_cq_take(cq, is_direct, &cqe));

    uct_monarch_srd_cq_return(cq);
    uct_monarch_srd_announce_receives(iface, is_direct);
    return iface->settings.rx_max_poll - left;
}

static unsigned uct_monarch_srd_attend(uct_monarch_srd_iface_t *iface)
{
    unsigned count = uct_monarch_iface_serve_conns(&iface->super);

    if (uct_monarch_iface_is_broken(&iface->super)) {
        uct_monarch_srd_iface_purge(iface);
    }

    uct_monarch_srd_add_receives(iface);
    return count + uct_monarch_srd_complete_deferred(iface, NULL);
}

/* The part of progress that no completion does by itself. */
static unsigned uct_monarch_srd_serve(uct_monarch_srd_iface_t *iface)
{
    unsigned count = 0;
    int again      = 0;

    if (uct_monarch_iface_needs_attention(&iface->super)) {
        count = uct_monarch_srd_attend(iface);
    }

    uct_monarch_srd_batch_begin(iface);
    uct_monarch_srd_send_grants(iface);
    count += uct_monarch_pending_dispatch(&iface->super.scheduler,
                                          uct_monarch_srd_ep_verdict, &again);
    uct_monarch_srd_batch_post(iface);
    uct_monarch_srd_batch_end(iface);
    if (again) {
        uct_monarch_iface_attend(&iface->super);
    }

    return count;
}

static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_srd_work(uct_monarch_srd_iface_t *iface, int is_direct)
{
    unsigned count = 0;

    if (!uct_monarch_iface_try_enter(&iface->super)) {
        return 0;
    }

    if (ucs_likely(uct_monarch_iface_may_receive(&iface->super))) {
        count = uct_monarch_srd_poll_rx(iface, is_direct);
    }

    count += uct_monarch_srd_poll_tx(iface, is_direct);
    if (uct_monarch_iface_needs_attention(&iface->super) ||
        (iface->tx.batch.head != NULL) ||
        !ucs_list_is_empty(&iface->granting) ||
        !ucs_list_is_empty(&iface->super.scheduler.ready)) {
        count += uct_monarch_srd_serve(iface);
    }

    uct_monarch_iface_leave_outermost(&iface->super);
    return count;
}

/* Apart, so that an idle call has no registers to save. */
static UCS_F_NOINLINE unsigned
uct_monarch_srd_work_direct(uct_monarch_srd_iface_t *iface)
{
    return uct_monarch_srd_work(iface, 1);
}

static UCS_F_NOINLINE unsigned
uct_monarch_srd_work_after_burst(uct_monarch_srd_iface_t *iface)
{
    uct_monarch_share_end_burst(&iface->super.share);
    return 1 + uct_monarch_srd_progress_direct(&iface->super.super.super);
}

unsigned uct_monarch_srd_progress_direct(uct_iface_h tl_iface)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_iface(tl_iface);

    if (ucs_unlikely(iface->super.share.mode == UCT_MONARCH_SHARE_BURST)) {
        return uct_monarch_srd_work_after_burst(iface);
    }

    uct_monarch_srd_end_burst(iface);
    return (uct_monarch_srd_cq_is_ready(&iface->rx.cq, 1) ||
            uct_monarch_srd_cq_is_ready(&iface->tx.cq, 1) ||
            (iface->tx.batch.head != NULL) ||
            uct_monarch_iface_needs_attention(&iface->super)) ?
                   uct_monarch_srd_work_direct(iface) :
                   0;
}

unsigned uct_monarch_srd_progress_verbs(uct_iface_h iface)
{
    return uct_monarch_srd_work(uct_monarch_srd_iface(iface), 0);
}

/*
 * Both queues, whatever is asked: a send may have to be repeated, and a grant
 * comes as a receive.
 */
static ucs_status_t
uct_monarch_srd_arm_queues(uct_monarch_iface_t *base_iface, unsigned events)
{
    uct_monarch_srd_iface_t *iface =
            ucs_derived_of(base_iface, uct_monarch_srd_iface_t);
    ucs_status_t status;

    uct_monarch_srd_batch_post(iface);
    uct_monarch_iface_drain_events(&iface->super,
                                   uct_monarch_srd_cq_count_event);
    status = uct_monarch_srd_cq_arm(&iface->tx.cq);
    if ((status == UCS_OK) && uct_monarch_iface_may_receive(&iface->super)) {
        status = uct_monarch_srd_cq_arm(&iface->rx.cq);
    }

    return status;
}

ucs_status_t uct_monarch_srd_iface_event_arm(uct_iface_h iface, unsigned events)
{
    return uct_monarch_srd_iface(iface)->has_events ?
                   uct_monarch_iface_arm(uct_monarch_iface(iface), events,
                                         uct_monarch_srd_arm_queues) :
                   UCS_ERR_UNSUPPORTED;
}
