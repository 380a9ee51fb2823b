/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/credits.h"
#include "device/error.h"
#include "rc/ep.h"
#include "rc/iface.h"

/* A sender's first window, and the least that it is ever given. */
#define UCT_MONARCH_RC_FIRST_WINDOW     32
#define UCT_MONARCH_RC_FIRST_OWN_WINDOW 4

/*
 * Receives are divided among at most this many senders. With more, grants for
 * ever smaller windows would cost more than a rare retry does.
 */
#define UCT_MONARCH_RC_MAX_SHARES 32

/* Senders are counted anew after this many requests for credits. */
#define UCT_MONARCH_RC_EPOCH_ASKS 256

unsigned uct_monarch_rc_credits_initial(const uct_monarch_rc_iface_t *iface)
{
    unsigned first = (iface->rx.srq != NULL) ? UCT_MONARCH_RC_FIRST_WINDOW :
                                               UCT_MONARCH_RC_FIRST_OWN_WINDOW;

    return iface->settings.fc_enable ? ucs_min(ucs_min(first, iface->rx.max),
                                               iface->settings.fc_wnd_size) :
                                       0;
}

/* The count of credits left at which the next request goes out, or -1. */
static int uct_monarch_rc_credits_mark(const uct_monarch_rc_qp_t *qp,
                                       uct_monarch_rc_kind_t kind)
{
    const uct_monarch_rc_settings_t *settings = &qp->iface->settings;

    if ((qp->credits.asked >= kind) || ((kind == UCT_MONARCH_RC_AM_WISH) &&
                                        (qp->role != UCT_MONARCH_RC_PAIRED))) {
        return -1;
    }

    return qp->credits.window * ((kind == UCT_MONARCH_RC_AM_WISH) ?
                                         settings->fc_soft_thresh :
                                         settings->fc_hard_thresh);
}

/*
 * Lets the fast path have the credits up to the next message that is special.
 */
static void uct_monarch_rc_credits_deal(uct_monarch_rc_qp_t *qp, int left)
{
    int wish = uct_monarch_rc_credits_mark(qp, UCT_MONARCH_RC_AM_WISH);
    int ask  = uct_monarch_rc_credits_mark(qp, UCT_MONARCH_RC_AM_ASK);
    int fast = qp->credits.owes ? 0 : ucs_max(left - 1 - ucs_max(wish, ask), 0);

    qp->credits.held = left - fast;
    qp->am_room      = fast - 1;
}

int64_t uct_monarch_rc_credits_take(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_credits_t *credits = &qp->credits;
    int left                          = uct_monarch_rc_credits_left(qp) - 1;
    uint16_t sent                     = credits->limit - left;
    uint32_t word                     = 0;

    if (credits->is_unlimited) {
        qp->am_room = INT32_MAX;
        return 0;
    }

    if (left < 0) {
        uct_monarch_rc_iface_watch_starved(qp->iface);
        return UCS_ERR_NO_RESOURCE;
    }

    if (left <= uct_monarch_rc_credits_mark(qp, UCT_MONARCH_RC_AM_ASK)) {
        credits->asked = UCT_MONARCH_RC_AM_ASK;
        word           = uct_monarch_rc_word(UCT_MONARCH_RC_AM_ASK, sent);
    } else if (credits->owes) {
        credits->owes = 0;
        word = uct_monarch_rc_word(UCT_MONARCH_RC_AM_GRANT, credits->granted);
    } else if (left <=
               uct_monarch_rc_credits_mark(qp, UCT_MONARCH_RC_AM_WISH)) {
        credits->asked = UCT_MONARCH_RC_AM_WISH;
        word           = uct_monarch_rc_word(UCT_MONARCH_RC_AM_WISH, sent);
    }

    uct_monarch_rc_credits_deal(qp, left);
    ++qp->am_room; /* which the message is about to take */
    return word;
}

static void uct_monarch_rc_credits_gain(uct_monarch_rc_qp_t *qp, uint16_t limit)
{
    int gain = (int16_t)(limit - qp->credits.limit);

    if (gain > 0) {
        qp->credits.window = uct_monarch_rc_credits_left(qp) + gain;
        qp->credits.limit  = limit;
        qp->credits.asked  = UCT_MONARCH_RC_AM;
        uct_monarch_rc_credits_deal(qp, qp->credits.window);
        uct_monarch_rc_qp_wake(qp);
    }
}

static void
uct_monarch_rc_srq_grow(uct_monarch_rc_iface_t *iface, unsigned wanted)
{
    wanted = ucs_min(wanted, iface->rx.max);
    if (wanted > iface->rx.posted) {
        iface->rx.posted += iface->path->post_receives(
                iface, NULL, wanted - iface->rx.posted);
    }
}

/* Gives a queue pair's own queue `wanted` receives, if the total stays low. */
static void uct_monarch_rc_own_queue_grow(uct_monarch_rc_qp_t *qp,
                                          unsigned wanted, unsigned max_total)
{
    uct_monarch_rc_iface_t *iface = qp->iface;
    unsigned count, posted = 0;

    wanted = ucs_min(wanted, UCT_MONARCH_RC_QP_MAX_RECEIVES);
    if (wanted <= qp->receives) {
        return;
    }

    count = wanted - qp->receives;
    if (__atomic_add_fetch(&iface->rx.posted, count, __ATOMIC_RELAXED) <=
        max_total) {
        posted = iface->path->post_receives(iface, qp, count);
    }

    __atomic_sub_fetch(&iface->rx.posted, count - posted, __ATOMIC_RELAXED);
    qp->receives += posted;
}

static unsigned uct_monarch_rc_count_senders(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_iface_t *iface = qp->iface;

    if (iface->rx.asks++ % UCT_MONARCH_RC_EPOCH_ASKS == 0) {
        iface->rx.last_senders = iface->rx.senders;
        iface->rx.senders      = 0;
        ++iface->rx.epoch;
    }

    if (qp->credits.epoch != iface->rx.epoch) {
        qp->credits.epoch = iface->rx.epoch;
        ++iface->rx.senders;
    }

    return ucs_max(iface->rx.senders, iface->rx.last_senders);
}

/* Posts the receives for a sender's next window, and returns its size. */
static unsigned uct_monarch_rc_credits_provide(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_iface_t *iface = qp->iface;
    unsigned window =
            ucs_min(2u * qp->credits.share, iface->settings.fc_wnd_size);
    unsigned senders, usable;

    if (iface->rx.srq == NULL) {
        uct_monarch_rc_own_queue_grow(
                qp, window + UCT_MONARCH_RC_QP_SPARE_RECEIVES, iface->rx.max);
        return ucs_max(
                ucs_min((int)window,
                        (int)qp->receives - UCT_MONARCH_RC_QP_SPARE_RECEIVES),
                1);
    }

    senders = uct_monarch_rc_count_senders(qp);
    uct_monarch_rc_srq_grow(iface,
                            UCT_MONARCH_RC_BASE_RECEIVES + (senders * window));
    usable = iface->rx.posted -
             ucs_min(iface->rx.posted / 2, UCT_MONARCH_RC_BASE_RECEIVES);
    return ucs_min(window,
                   ucs_max(usable / ucs_min(senders, UCT_MONARCH_RC_MAX_SHARES),
                           uct_monarch_rc_credits_initial(iface)));
}

static void uct_monarch_rc_credits_grant(uct_monarch_rc_qp_t *qp,
                                         uint16_t received, int is_urgent)
{
    uct_monarch_rc_credits_t *credits = &qp->credits;
    uint16_t limit;

    credits->share = uct_monarch_rc_credits_provide(qp);
    limit          = received + credits->share;

    /* A grant that adds nothing would leave no message to ask again with. */
    credits->granted = ((int16_t)(limit - credits->granted) > 0) ?
                               limit :
                               (credits->granted + 1);
    credits->owes    = !is_urgent;
    ++qp->iface->counters.grants;
    uct_monarch_rc_credits_deal(qp, uct_monarch_rc_credits_left(qp));
    if (is_urgent) {
        uct_monarch_rc_qp_owe(qp, UCT_MONARCH_RC_OWES_GRANT);
    }
}

int uct_monarch_rc_credits_init(uct_monarch_rc_qp_t *qp, unsigned offered)
{
    uct_monarch_rc_iface_t *iface = qp->iface;
    unsigned ours                 = uct_monarch_rc_credits_initial(iface);
    unsigned receives             = UCT_MONARCH_RC_QP_SPARE_RECEIVES;

    qp->credits = (uct_monarch_rc_credits_t){.is_unlimited = (offered == 0) ||
                                                             (ours == 0),
                                             .window  = offered,
                                             .limit   = offered,
                                             .granted = ours,
                                             .share   = ours};
    uct_monarch_rc_credits_deal(qp, offered);
    if (iface->rx.srq != NULL) {
        return 1;
    }

    if (qp->role != UCT_MONARCH_RC_ACTIVE) {
        receives += (ours != 0) ? ours : UCT_MONARCH_RC_FIRST_OWN_WINDOW;
    }

    uct_monarch_rc_own_queue_grow(qp, receives, iface->rx.cq_size);
    return qp->receives == receives;
}

void uct_monarch_rc_credits_welcome(uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_iface_t *iface = qp->iface;
    int is_flooded =
            qp->credits.is_unlimited && (qp->role != UCT_MONARCH_RC_ACTIVE);

    if (iface->rx.srq != NULL) {
        uct_monarch_rc_srq_grow(iface, is_flooded ?
                                               iface->rx.max :
                                               (UCT_MONARCH_RC_BASE_RECEIVES +
                                                (iface->num_qps / 2)));
    } else if (is_flooded) {
        uct_monarch_rc_own_queue_grow(qp, UCT_MONARCH_RC_QP_MAX_RECEIVES,
                                      iface->rx.max);
    }
}

int uct_monarch_rc_credits_receive(uct_monarch_rc_iface_t *iface, uint32_t qpn,
                                   uint32_t word, size_t length)
{
    uct_monarch_rc_qp_t *qp = uct_monarch_rc_qp_find(iface, qpn);
    uint16_t value          = word >> UCT_MONARCH_RC_WORD_VALUE_SHIFT;
    unsigned kind           = (word >> UCT_MONARCH_RC_WORD_KIND_SHIFT) &
                    UCT_MONARCH_RC_WORD_KIND_MASK;

    if ((kind == UCT_MONARCH_RC_AM) || (kind > UCT_MONARCH_RC_EMPTY)) {
        uct_monarch_rc_drop(iface, qpn, "its id is unknown");
        return 0;
    }

    if ((kind >= UCT_MONARCH_RC_GRANT) && (length != 0)) {
        uct_monarch_rc_drop(iface, qpn, "its length is impossible");
        return 0;
    }

    if ((qp != NULL) && !uct_monarch_rc_qp_has_failed(qp) &&
        !qp->credits.is_unlimited) {
        if (kind <= UCT_MONARCH_RC_AM_ASK) {
            uct_monarch_rc_credits_grant(
                    qp, value,
                    (kind == UCT_MONARCH_RC_AM_ASK) ||
                            (qp->role != UCT_MONARCH_RC_PAIRED));
        } else if (kind <= UCT_MONARCH_RC_GRANT) {
            uct_monarch_rc_credits_gain(qp, value);
        }
    }

    return kind < UCT_MONARCH_RC_GRANT;
}

void uct_monarch_rc_drop(uct_monarch_rc_iface_t *iface, uint32_t qpn,
                         const char *why)
{
    /* The first few, and then ever fewer. */
    ++iface->counters.dropped;
    if ((iface->counters.dropped < 16) ||
        ucs_is_pow2(iface->counters.dropped)) {
        ucs_warn("%s: dropped a message on QP 0x%x: %s", iface->super.port.name,
                 qpn, why);
    }
}

void uct_monarch_rc_receive_failed(uct_monarch_rc_iface_t *iface, uint32_t qpn,
                                   enum ibv_wc_status status,
                                   unsigned vendor_code)
{
    uct_monarch_rc_qp_t *qp = uct_monarch_rc_qp_find(iface, qpn);

    if (status == IBV_WC_LOC_LEN_ERR) {
        uct_monarch_rc_drop(iface, qpn, "its length is beyond SEG_SIZE");
    }

    if (qp != NULL) {
        uct_monarch_rc_qp_blame(qp, "receive", status, vendor_code);
    }
}
