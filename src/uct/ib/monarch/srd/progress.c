/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/channel.h"
#include "srd/complete.h"
#include "srd/ep.h"
#include "srd/handshake.h"
#include "srd/iface.h"

UCT_MONARCH_INLINE unsigned
uct_monarch_srd_poll_tx(uct_monarch_srd_iface_t *iface, int is_direct)
{
    uct_monarch_srd_cq_t *cq = &iface->tx.cq;
    const uct_monarch_efa_cqe_t *cqe;
    unsigned count = 0;

    while ((count < iface->settings.tx_max_poll) &&
           ((cqe = uct_monarch_srd_cq_peek(cq, is_direct)) != NULL)) {
        ++count;
        uct_monarch_srd_cq_pop(cq, is_direct);
        uct_monarch_srd_complete(iface, iface->tx.ops[cqe->id], cqe->status);
    }

    if (count > 0) {
        uct_monarch_srd_cq_return(cq);
    }

    return count;
}

UCT_MONARCH_INLINE void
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

UCT_MONARCH_INLINE unsigned
uct_monarch_srd_poll_rx(uct_monarch_srd_iface_t *iface, int is_direct)
{
    uct_monarch_srd_cq_t *cq = &iface->rx.cq;
    const uct_monarch_efa_cqe_t *cqe;
    unsigned count = 0;

    while ((count < iface->settings.rx_max_poll) &&
           ((cqe = uct_monarch_srd_cq_peek(cq, is_direct)) != NULL)) {
        ++count;
        uct_monarch_srd_cq_pop(cq, is_direct);
        uct_monarch_srd_receive(iface, cqe, is_direct);
    }

    if (count > 0) {
        uct_monarch_srd_cq_return(cq);
        uct_monarch_srd_announce_receives(iface, is_direct);
    }

    return count;
}

/* Not inlined twice over, where speed does not matter. */
static UCS_F_NOINLINE unsigned
uct_monarch_srd_drain_rx(uct_monarch_srd_iface_t *iface)
{
    unsigned count, total = 0;

    do {
        count = uct_monarch_srd_poll_rx(iface,
                                        uct_monarch_srd_is_direct(iface));
        total += count;
    } while ((count > 0) && (total < iface->rx.posted));

    return total;
}

static uct_monarch_srd_channel_t *
uct_monarch_srd_oldest_closed(uct_monarch_srd_iface_t *iface)
{
    return ucs_list_is_empty(&iface->closed_channels) ?
                   NULL :
                   ucs_list_head(&iface->closed_channels,
                                 uct_monarch_srd_channel_t, list);
}

/* Frees closed channels, after the messages that they still have queued. */
static unsigned uct_monarch_srd_bury(uct_monarch_srd_iface_t *iface, double now)
{
    const double retry = 0.1;
    int may_receive    = uct_monarch_iface_may_receive(&iface->super);
    unsigned count     = may_receive ? uct_monarch_srd_drain_rx(iface) : 0;
    uct_monarch_srd_channel_t *channel, *next;

    pthread_mutex_lock(&iface->super.lock);
    ucs_list_for_each_safe(channel, next, &iface->closed_channels, list) {
        if (now < channel->deadline) {
            uct_monarch_srd_wake_at(iface, channel->deadline);
            break;
        } else if (may_receive && (channel->num_grants == 0)) {
            uct_monarch_srd_channel_free(iface, channel);
        } else {
            uct_monarch_srd_wake_at(iface, now + retry);
        }
    }

    pthread_mutex_unlock(&iface->super.lock);
    return count;
}

/* One at a time, since an endpoint's callbacks run without the lock. */
static unsigned uct_monarch_srd_read_mail(uct_monarch_srd_iface_t *iface)
{
    uct_monarch_srd_mail_t mail;
    uct_monarch_srd_ep_t *ep;
    unsigned count;

    for (count = 0; !ucs_list_is_empty(&iface->mailbox); ++count) {
        ep   = ucs_list_head(&iface->mailbox, uct_monarch_srd_ep_t, mail.list);
        mail = ep->mail;
        uct_monarch_unlink(&ep->mail.list);
        pthread_mutex_unlock(&iface->super.lock);
        uct_monarch_srd_ep_read_mail(ep, &mail);
        pthread_mutex_lock(&iface->super.lock);
    }

    return count;
}

static unsigned uct_monarch_srd_attend(uct_monarch_srd_iface_t *iface)
{
    const uct_monarch_srd_channel_t *closed;
    unsigned count;
    int has_due;
    double now;

    /* The async thread holds it for as long as a new address handle takes. */
    if (pthread_mutex_trylock(&iface->super.lock) != 0) {
        return 0;
    }

    __atomic_store_n(&iface->super.attention, 0, __ATOMIC_SEQ_CST);
    count   = uct_monarch_srd_read_mail(iface);
    now     = uct_monarch_now();
    closed  = uct_monarch_srd_oldest_closed(iface);
    has_due = (closed != NULL) && (now >= closed->deadline);
    if ((closed != NULL) && !has_due) {
        uct_monarch_srd_wake_at(iface, closed->deadline);
    }

    if (now < iface->starved_probe_at) {
        uct_monarch_srd_wake_at(iface, iface->starved_probe_at);
    }

    pthread_mutex_unlock(&iface->super.lock);

    if (__atomic_load_n(&iface->is_broken, __ATOMIC_SEQ_CST)) {
        uct_monarch_srd_iface_write_off(iface);
    }

    uct_monarch_srd_add_receives(iface);
    uct_monarch_srd_probe_starved(iface, now);
    count += uct_monarch_srd_complete_put_off(iface, NULL);
    count += uct_monarch_srd_settle(iface);
    return count + (has_due ? uct_monarch_srd_bury(iface, now) : 0);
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
    uct_monarch_srd_pay_grants(iface);
    count += uct_monarch_pending_dispatch(&iface->super.scheduler,
                                          uct_monarch_srd_ep_verdict, &again);
    uct_monarch_srd_batch_post(iface);
    uct_monarch_srd_batch_end(iface);
    if (again) {
        uct_monarch_iface_attend(&iface->super);
    }

    return count;
}

UCT_MONARCH_INLINE unsigned
uct_monarch_srd_work(uct_monarch_srd_iface_t *iface, int is_direct)
{
    unsigned count = 0;

    uct_monarch_iface_enter(&iface->super);
    if (ucs_likely(uct_monarch_iface_may_receive(&iface->super))) {
        count = uct_monarch_srd_poll_rx(iface, is_direct);
    }

    count += uct_monarch_srd_poll_tx(iface, is_direct);
    if (uct_monarch_iface_needs_attention(&iface->super) ||
        (iface->tx.batch.head != NULL) || !ucs_list_is_empty(&iface->owing) ||
        !ucs_list_is_empty(&iface->super.scheduler.ready)) {
        count += uct_monarch_srd_serve(iface);
    }

    uct_monarch_iface_leave(&iface->super);
    return count;
}

/* Apart, so that an idle call has no registers to save. */
static UCS_F_NOINLINE unsigned
uct_monarch_srd_work_direct(uct_monarch_srd_iface_t *iface)
{
    return uct_monarch_srd_work(iface, 1);
}

unsigned uct_monarch_srd_progress_direct(uct_iface_h tl_iface)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_iface(tl_iface);

    return (uct_monarch_srd_cq_peek(&iface->rx.cq, 1) ||
            uct_monarch_srd_cq_peek(&iface->tx.cq, 1) ||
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
ucs_status_t
uct_monarch_srd_iface_event_arm(uct_iface_h tl_iface, unsigned events)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_iface(tl_iface);
    ucs_status_t status;

    if (!iface->has_events) {
        return UCS_ERR_UNSUPPORTED;
    }

    uct_monarch_srd_batch_post(iface);
    uct_monarch_iface_drain_events(&iface->super,
                                   uct_monarch_srd_cq_count_event);
    status = uct_monarch_srd_cq_arm(&iface->tx.cq);
    if ((status == UCS_OK) && uct_monarch_iface_may_receive(&iface->super)) {
        status = uct_monarch_srd_cq_arm(&iface->rx.cq);
    }

    return ((status == UCS_OK) &&
            uct_monarch_iface_needs_attention(&iface->super)) ?
                   UCS_ERR_BUSY :
                   status;
}
