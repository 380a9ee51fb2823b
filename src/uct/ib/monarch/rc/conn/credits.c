/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/conn/credits.h"
#include "device/error.h"
#include "rc/conn/complete.h"

/* Receives of the SRQ beyond all windows. */
#define UCT_MONARCH_RC_BASE_RECEIVES 64

/* Receives that a queue pair without an SRQ has beyond its peer's credits. */
#define UCT_MONARCH_RC_QP_SPARE_RECEIVES 2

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
static void uct_monarch_rc_own_queue_grow(uct_monarch_rc_conn_t *conn,
                                          unsigned wanted, unsigned max_total)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    unsigned count, posted = 0;

    wanted = ucs_min(wanted, UCT_MONARCH_RC_QP_MAX_RECEIVES);
    if (wanted <= conn->txq.qp->receives) {
        return;
    }

    count = wanted - conn->txq.qp->receives;
    if (__atomic_add_fetch(&iface->rx.posted, count, __ATOMIC_RELAXED) <=
        max_total) {
        posted = iface->path->post_receives(iface, conn->txq.qp, count);
    }

    __atomic_sub_fetch(&iface->rx.posted, count - posted, __ATOMIC_RELAXED);
    conn->txq.qp->receives += posted;
}

static unsigned uct_monarch_rc_count_senders(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);

    if (iface->rx.asks++ % UCT_MONARCH_RC_EPOCH_ASKS == 0) {
        iface->rx.last_senders = iface->rx.senders;
        iface->rx.senders      = 0;
        ++iface->rx.epoch;
    }

    if (conn->fc.epoch != iface->rx.epoch) {
        conn->fc.epoch = iface->rx.epoch;
        ++iface->rx.senders;
    }

    return ucs_max(iface->rx.senders, iface->rx.last_senders);
}

/* Posts the receives for a sender's next window, and returns its size. */
static unsigned uct_monarch_rc_credits_provide(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    unsigned window = ucs_min(2u * conn->fc.share, iface->settings.fc_wnd_size);
    unsigned senders, usable;

    if (iface->rx.srq == NULL) {
        uct_monarch_rc_own_queue_grow(
                conn, window + UCT_MONARCH_RC_QP_SPARE_RECEIVES, iface->rx.max);
        return ucs_max(
                ucs_min((int)window, (int)conn->txq.qp->receives -
                                             UCT_MONARCH_RC_QP_SPARE_RECEIVES),
                1);
    }

    senders = uct_monarch_rc_count_senders(conn);
    uct_monarch_rc_srq_grow(iface,
                            UCT_MONARCH_RC_BASE_RECEIVES + (senders * window));
    usable = iface->rx.posted -
             ucs_min(iface->rx.posted / 2, UCT_MONARCH_RC_BASE_RECEIVES);
    return ucs_min(window,
                   ucs_max(usable / ucs_min(senders, UCT_MONARCH_RC_MAX_SHARES),
                           uct_monarch_rc_credits_initial(iface)));
}

static void uct_monarch_rc_credits_grant(uct_monarch_rc_conn_t *conn,
                                         uint16_t received, int is_urgent)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);

    ++iface->super.counters.grants;
    conn->fc.share = uct_monarch_rc_credits_provide(conn);
    uct_monarch_rc_fc_grant(&conn->fc, &iface->settings, received, !is_urgent);
    if (is_urgent) {
        uct_monarch_rc_ctrl_post(conn, UCT_MONARCH_RC_CTRL_GRANT);
    }
}

int uct_monarch_rc_credits_init(uct_monarch_rc_conn_t *conn, unsigned offered)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    unsigned ours                 = uct_monarch_rc_credits_initial(iface);
    unsigned receives             = UCT_MONARCH_RC_QP_SPARE_RECEIVES;

    uct_monarch_rc_fc_init(&conn->fc, &iface->settings, offered, ours,
                           conn->super.role == UCT_MONARCH_CONN_PAIRED);
    if (iface->rx.srq != NULL) {
        return 1;
    }

    if (conn->super.role != UCT_MONARCH_CONN_ACTIVE) {
        receives += (ours != 0) ? ours : UCT_MONARCH_RC_FIRST_OWN_WINDOW;
    }

    uct_monarch_rc_own_queue_grow(conn, receives, iface->rx.cq_size);
    return conn->txq.qp->receives == receives;
}

void uct_monarch_rc_credits_welcome(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    int is_flooded                = conn->fc.is_unlimited &&
                     (conn->super.role != UCT_MONARCH_CONN_ACTIVE);

    if (iface->rx.srq != NULL) {
        uct_monarch_rc_srq_grow(
                iface,
                is_flooded ?
                        iface->rx.max :
                        (UCT_MONARCH_RC_BASE_RECEIVES +
                         (__atomic_load_n(&iface->num_qps, __ATOMIC_RELAXED) /
                          2)));
    } else if (is_flooded) {
        uct_monarch_rc_own_queue_grow(conn, UCT_MONARCH_RC_QP_MAX_RECEIVES,
                                      iface->rx.max);
    }
}

int uct_monarch_rc_credits_receive(uct_monarch_rc_iface_t *iface, uint32_t qpn,
                                   uint32_t word, size_t length)
{
    uct_monarch_rc_conn_t *conn = uct_monarch_rc_conn_find(iface, qpn);
    uint16_t value              = word >> UCT_MONARCH_RC_WORD_VALUE_SHIFT;
    unsigned kind               = uct_monarch_rc_word_kind(word);

    if ((kind == UCT_MONARCH_RC_AM) || (kind > UCT_MONARCH_RC_EMPTY)) {
        uct_monarch_rc_drop(iface, qpn, "its id is unknown");
        return 0;
    }

    if ((kind >= UCT_MONARCH_RC_GRANT) && (length != 0)) {
        uct_monarch_rc_drop(iface, qpn, "its length is impossible");
        return 0;
    }

    if ((conn != NULL) && !uct_monarch_conn_has_stopped(&conn->super) &&
        !conn->fc.is_unlimited) {
        if (kind <= UCT_MONARCH_RC_AM_ASK) {
            uct_monarch_rc_credits_grant(conn, value,
                                         (kind == UCT_MONARCH_RC_AM_ASK) ||
                                                 !conn->fc.is_two_way);
        } else if ((kind <= UCT_MONARCH_RC_GRANT) &&
                   uct_monarch_rc_fc_gain(&conn->fc, &iface->settings, value)) {
            uct_monarch_rc_conn_schedule(conn);
        }
    }

    return kind < UCT_MONARCH_RC_GRANT;
}

void uct_monarch_rc_drop(uct_monarch_rc_iface_t *iface, uint32_t qpn,
                         const char *why)
{
    /* The first few, and then ever fewer. */
    ++iface->super.counters.dropped;
    if ((iface->super.counters.dropped < 16) ||
        ucs_is_pow2(iface->super.counters.dropped)) {
        ucs_warn("%s: dropped a message on QP 0x%x: %s", iface->super.port.name,
                 qpn, why);
    }
}

void uct_monarch_rc_receive_failed(uct_monarch_rc_iface_t *iface, uint32_t qpn,
                                   enum ibv_wc_status status,
                                   unsigned vendor_code)
{
    uct_monarch_rc_conn_t *conn = uct_monarch_rc_conn_find(iface, qpn);

    if (status == IBV_WC_LOC_LEN_ERR) {
        uct_monarch_rc_drop(iface, qpn, "its length is beyond SEG_SIZE");
    }

    if (conn == NULL) {
        return;
    }

    /* The async thread may still be making a passive one, which has no gate. */
    if (conn->super.role == UCT_MONARCH_CONN_PASSIVE) {
        uct_monarch_conn_fail(&conn->super, UCS_ERR_IO_ERROR,
                              uct_monarch_wc_cause(status), 0);
    } else {
        uct_monarch_rc_handle_failure(conn, "receive", status, vendor_code);
    }
}
