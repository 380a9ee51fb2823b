/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The part of progress that no completion starts, and sleeping until it does.
 */

#include "rc/batch.h"
#include "rc/complete.h"
#include "rc/credits.h"
#include "rc/handshake.h"
#include "rc/iface.h"

/* Seconds between probes of a peer that owes credits. */
#define UCT_MONARCH_RC_STARVED_INTERVAL 1.0

void uct_monarch_rc_iface_on_alarm(uct_monarch_alarm_t *alarm, double now)
{
    uct_monarch_rc_iface_t *iface =
            ucs_container_of(alarm, uct_monarch_rc_iface_t, alarm);

    uct_monarch_rc_handshake_tick(iface, now);
    if (now >= iface->wake_at) {
        iface->wake_at = INFINITY;
        uct_monarch_iface_wake(&iface->super);
    }

    uct_monarch_alarm_set(alarm, iface->wake_at);
}

void uct_monarch_rc_iface_wake_at(uct_monarch_rc_iface_t *iface, double when)
{
    pthread_mutex_lock(&iface->super.lock);
    iface->wake_at = ucs_min(iface->wake_at, when);
    uct_monarch_alarm_set(&iface->alarm, iface->wake_at);
    pthread_mutex_unlock(&iface->super.lock);
}

void uct_monarch_rc_iface_watch_starved(uct_monarch_rc_iface_t *iface)
{
    if (isinf(iface->starved_at)) {
        iface->starved_at = uct_monarch_now() + UCT_MONARCH_RC_STARVED_INTERVAL;
        uct_monarch_rc_iface_wake_at(iface, iface->starved_at);
    }
}

void uct_monarch_rc_ep_watch(uct_monarch_rc_ep_t *ep)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);

    ep->is_watched = 1;
    if (isinf(iface->watch_at)) {
        iface->watch_at = uct_monarch_now() + iface->watch_interval;
        uct_monarch_rc_iface_wake_at(iface, iface->watch_at);
    }
}

/* One at a time: each post restarts Soft-RoCE's retry timer. */
static void uct_monarch_rc_probe(uct_monarch_rc_qp_t *qp)
{
    if ((qp->pi == qp->ci) || uct_monarch_rc_qp_is_silent(qp)) {
        uct_monarch_rc_qp_owe(qp, UCT_MONARCH_RC_OWES_PROBE);
    }
}

static void uct_monarch_rc_on_connected(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_iface_t *iface = qp->iface;

    ++iface->counters.connections;
    uct_monarch_rc_credits_welcome(qp);
    uct_monarch_rc_qp_owe(qp, 0);
    uct_monarch_rc_qp_wake(qp);
    if ((qp->role == UCT_MONARCH_RC_PASSIVE) && isinf(iface->probe_at)) {
        iface->probe_at =
                uct_monarch_now() + iface->settings.passive_probe_interval;
    }
}

/* With the lock. */
static unsigned uct_monarch_rc_read_mail(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_qp_t *qp;
    unsigned count = 0;

    for (; !ucs_list_is_empty(&iface->mailbox); ++count) {
        qp = ucs_list_extract_head(&iface->mailbox, uct_monarch_rc_qp_t,
                                   mailbox);
        if (qp->mail & UCT_MONARCH_RC_MAIL_FAILED) {
            uct_monarch_rc_qp_fail(qp, &qp->mail_failure);
        }

        if ((qp->mail & UCT_MONARCH_RC_MAIL_CONNECTED) &&
            !uct_monarch_rc_qp_has_failed(qp)) {
            uct_monarch_rc_on_connected(qp);
        }

        qp->seen_mail |= qp->mail;
        qp->mail = 0;
    }

    return count;
}

/* With the lock. A probe fails if the initiator is gone. */
static void uct_monarch_rc_probe_passives(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_qp_t *qp;

    iface->probe_at = INFINITY;
    ucs_list_for_each(qp, &iface->qps, list) {
        if (qp->role == UCT_MONARCH_RC_PASSIVE) {
            iface->probe_at =
                    uct_monarch_now() + iface->settings.passive_probe_interval;
            uct_monarch_rc_probe(qp);
        }
    }
}

/*
 * With the lock. A sender without credits has nothing in flight that could
 * fail, and UCP's keepalive is a message, which needs a credit too.
 */
static void uct_monarch_rc_probe_starved(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_qp_t *qp;

    iface->starved_at = INFINITY;
    ucs_list_for_each(qp, &iface->qps, list) {
        if ((qp->ep != NULL) && uct_monarch_rc_qp_is_connected(qp) &&
            !uct_monarch_rc_qp_has_failed(qp) &&
            (uct_monarch_rc_credits_left(qp) == 0)) {
            iface->starved_at =
                    uct_monarch_now() + UCT_MONARCH_RC_STARVED_INTERVAL;
            uct_monarch_rc_probe(qp);
        }
    }
}

/* With the lock. A peer that has closed its iface has not failed. */
static void uct_monarch_rc_probe_watched(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_qp_t *qp;

    iface->watch_at = INFINITY;
    ucs_list_for_each(qp, &iface->qps, list) {
        if ((qp->ep != NULL) && qp->ep->is_watched &&
            (qp->role == UCT_MONARCH_RC_ACTIVE) &&
            !qp->handshake.heard_goodbye) {
            iface->watch_at = uct_monarch_now() + iface->watch_interval;
            uct_monarch_rc_probe(qp);
        }
    }
}

/* With the lock. */
static void uct_monarch_rc_send_probes(uct_monarch_rc_iface_t *iface)
{
    double now = uct_monarch_now();

    if (now >= iface->probe_at) {
        uct_monarch_rc_probe_passives(iface);
    }

    if (now >= iface->starved_at) {
        uct_monarch_rc_probe_starved(iface);
    }

    if (now >= iface->watch_at) {
        uct_monarch_rc_probe_watched(iface);
    }

    iface->wake_at = fmin(fmin(iface->wake_at, iface->probe_at),
                          fmin(iface->starved_at, iface->watch_at));
    uct_monarch_alarm_set(&iface->alarm, iface->wake_at);
}

static unsigned uct_monarch_rc_attend(uct_monarch_rc_iface_t *iface)
{
    static const uct_monarch_rc_failure_t broken = {
            .status = UCS_ERR_IO_ERROR,
            .cause  = "the device has failed (see dmesg)"};
    uct_monarch_rc_qp_t *qp;
    unsigned count;
    int is_broken;

    /*
     * Whoever writes mail sets the flag under the lock. The async thread can
     * hold that for as long as the kernel takes to connect a queue pair.
     */
    if (pthread_mutex_trylock(&iface->super.lock) != 0) {
        return 0;
    }

    __atomic_store_n(&iface->super.attention, 0, __ATOMIC_RELAXED);
    is_broken = iface->is_broken;
    if (is_broken) {
        ucs_list_for_each(qp, &iface->qps, list) {
            uct_monarch_rc_qp_fail(qp, &broken);
        }
    } else {
        uct_monarch_rc_handshake_attend(iface);
    }

    count = uct_monarch_rc_read_mail(iface);
    uct_monarch_rc_send_probes(iface);

    pthread_mutex_unlock(&iface->super.lock);

    if (!ucs_list_is_empty(&iface->stopping)) {
        count += uct_monarch_rc_settle(iface, is_broken);
        uct_monarch_rc_pay_debts(iface);
    }

    return count;
}

unsigned uct_monarch_rc_serve(uct_monarch_rc_iface_t *iface)
{
    unsigned count = 0;
    int again      = 0;

    if (uct_monarch_iface_needs_attention(&iface->super)) {
        count = uct_monarch_rc_attend(iface);
    }

    if (!ucs_list_is_empty(&iface->super.scheduler.ready)) {
        count += uct_monarch_rc_batch_dispatch(iface, &again);
    }

    count += (iface->batch.qp != NULL);
    uct_monarch_rc_batch_end(iface);
    if (again || (iface->tx.done != NULL)) {
        uct_monarch_iface_attend(&iface->super);
    }

    return count;
}

ucs_status_t
uct_monarch_rc_iface_event_arm(uct_iface_h tl_iface, unsigned events)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_iface(tl_iface);
    int is_waiting                = (iface->super.scheduler.num_waiting > 0);
    int is_stopping               = !ucs_list_is_empty(&iface->stopping);
    ucs_status_t status;

    uct_monarch_rc_batch_end(iface);

    /* The protocol has waits of its own. Errors wake a sleeper in any case. */
    status = iface->path->arm(
            iface,
            (events & UCT_EVENT_SEND_COMP) || is_waiting || is_stopping ||
                    (iface->num_loops > 0) || !ucs_list_is_empty(&iface->owing),
            (events & (UCT_EVENT_RECV | UCT_EVENT_RECV_SIG)) || is_waiting ||
                    is_stopping);
    return ((status == UCS_OK) &&
            uct_monarch_iface_needs_attention(&iface->super)) ?
                   UCS_ERR_BUSY :
                   status;
}
