/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/conn/credits.h"
#include "device/error.h"
#include "rc/conn/complete.h"

/* Receives that a queue pair without an SRQ has beyond its peer's credits. */
#define UCT_MONARCH_RC_QP_SPARE_RECEIVES 2

/* A sender's first window without an SRQ. */
#define UCT_MONARCH_RC_FIRST_OWN_WINDOW 4

static uct_monarch_ledger_t *
uct_monarch_rc_ledger(uct_monarch_rc_iface_t *iface)
{
    return &iface->super.receiver.ledger;
}

/* A paired connection may always have a grant coming. */
static void
uct_monarch_rc_credits_promise(uct_monarch_rc_conn_t *conn, unsigned receives)
{
    uct_monarch_ledger_promise(
            uct_monarch_rc_ledger(uct_monarch_rc_conn_iface(conn)),
            &conn->fc.promise,
            receives + (conn->super.role == UCT_MONARCH_CONN_PAIRED));
}

void uct_monarch_rc_credits_open(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    unsigned most = ucs_min(iface->rx.max, iface->settings.fc_wnd_size);

    if (!iface->settings.fc_enable) {
        return;
    }

    if ((iface->rx.srq == NULL) ||
        (conn->super.role == UCT_MONARCH_CONN_ACTIVE)) {
        conn->fc.first = ucs_min(most, UCT_MONARCH_RC_FIRST_OWN_WINDOW);
        return;
    }

    uct_monarch_ledger_open(uct_monarch_rc_ledger(iface), &conn->fc.promise,
                            most);
    conn->fc.first = conn->fc.promise.window;
    uct_monarch_rc_credits_promise(conn, conn->fc.first);
}

void uct_monarch_rc_credits_close(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_receiver_t *receiver = &conn->super.iface->receiver;

    uct_monarch_ledger_close(&receiver->ledger, &conn->fc.promise,
                             receiver->is_lent);
}

static void
uct_monarch_rc_srq_grow(uct_monarch_rc_iface_t *iface, unsigned wanted)
{
    wanted = ucs_min(wanted, iface->rx.max);
    if (wanted > iface->rx.posted) {
        __atomic_add_fetch(&iface->rx.posted,
                           iface->path->post_receives(
                                   iface, NULL, wanted - iface->rx.posted),
                           __ATOMIC_RELAXED);
    }
}

static void uct_monarch_rc_srq_restock(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_rc_srq_grow(
            iface, uct_monarch_ledger_wanted(uct_monarch_rc_ledger(iface)));
}

/* For any thread: whether promises have used up the SRQ's slack. */
static int uct_monarch_rc_srq_is_short(uct_monarch_rc_iface_t *iface)
{
    return __atomic_load_n(&iface->rx.posted, __ATOMIC_RELAXED) <
           ucs_min(uct_monarch_ledger_promised(uct_monarch_rc_ledger(iface)),
                   iface->rx.max);
}

/* After one message with a window of one, a sender may stay quiet for good. */
static void uct_monarch_rc_credits_expect_grant(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    const uct_monarch_ep_t *ep    = conn->super.ep;

    if ((conn->super.role == UCT_MONARCH_CONN_ACTIVE) && (ep != NULL) &&
        (iface->rx.srq != NULL)) {
        uct_monarch_rc_credits_promise(
                conn, (conn->fc.limit != 2) || uct_monarch_ep_has_pending(ep));
        uct_monarch_rc_srq_restock(iface);
    }
}

/* Gives a queue pair's own queue `wanted` receives, if the total stays low. */
static void uct_monarch_rc_own_queue_grow(uct_monarch_rc_conn_t *conn,
                                          unsigned wanted, unsigned max_total)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    unsigned count, posted = 0;

    wanted = ucs_min(wanted, UCT_MONARCH_RC_QP_MAX_RECEIVES);
    if ((wanted <= conn->txq.qp->receives) || conn->txq.qp->is_stopped) {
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

/* Without an SRQ: posts the receives for the next window, and returns that. */
static unsigned uct_monarch_rc_own_queue_renew(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    const unsigned spare          = UCT_MONARCH_RC_QP_SPARE_RECEIVES;
    const unsigned most           = iface->settings.fc_wnd_size;
    const uct_monarch_rc_qp_t *qp = conn->txq.qp;

    uct_monarch_rc_own_queue_grow(
            conn, ucs_min(2 * (qp->receives - spare), most) + spare,
            iface->rx.max);
    return ucs_max(ucs_min((int)most, (int)(qp->receives - spare)), 1);
}

static void uct_monarch_rc_credits_grant(uct_monarch_rc_conn_t *conn,
                                         uint16_t received, int is_urgent)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    uct_monarch_rc_fc_t *fc       = &conn->fc;

    ++iface->super.counters.grants;
    if (iface->rx.srq == NULL) {
        uct_monarch_rc_fc_grant(fc, &iface->settings, received,
                                uct_monarch_rc_own_queue_renew(conn),
                                !is_urgent);
    } else if (conn->super.role != UCT_MONARCH_CONN_ACTIVE) {
        uct_monarch_ledger_renew(uct_monarch_rc_ledger(iface), &fc->promise,
                                 iface->rx.max, iface->settings.fc_wnd_size);
        uct_monarch_rc_fc_grant(fc, &iface->settings, received,
                                fc->promise.window, !is_urgent);
        uct_monarch_rc_credits_promise(
                conn, ucs_min((uint16_t)(fc->granted - received),
                              iface->settings.fc_wnd_size));
        uct_monarch_rc_srq_restock(iface);
    }

    if (is_urgent) {
        uct_monarch_rc_ctrl_post(conn, UCT_MONARCH_RC_CTRL_GRANT);
    }
}

int uct_monarch_rc_credits_init(uct_monarch_rc_conn_t *conn, unsigned offered)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    unsigned receives             = UCT_MONARCH_RC_QP_SPARE_RECEIVES;

    uct_monarch_rc_fc_init(&conn->fc, &iface->settings, offered,
                           conn->super.role == UCT_MONARCH_CONN_PAIRED);
    if (iface->rx.srq != NULL) {
        /* A user that cannot be borrowed from is in progress, and welcomes it.
         */
        if ((conn->super.role == UCT_MONARCH_CONN_PASSIVE) &&
            uct_monarch_rc_srq_is_short(iface) &&
            uct_monarch_iface_borrow(&iface->super)) {
            uct_monarch_rc_srq_restock(iface);
            uct_monarch_iface_give_back(&iface->super);
        }

        return 1;
    }

    if (conn->super.role != UCT_MONARCH_CONN_ACTIVE) {
        receives += (conn->fc.first != 0) ? conn->fc.first :
                                            UCT_MONARCH_RC_FIRST_OWN_WINDOW;
    }

    uct_monarch_rc_own_queue_grow(conn, receives, iface->rx.cq_size);
    return conn->txq.qp->receives == receives;
}

int uct_monarch_rc_credits_restore(uct_monarch_rc_conn_t *conn,
                                   unsigned receives)
{
    uct_monarch_rc_own_queue_grow(conn, receives,
                                  uct_monarch_rc_conn_iface(conn)->rx.cq_size);
    return conn->txq.qp->receives >= receives;
}

void uct_monarch_rc_credits_on_ready(uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    int is_flooded                = conn->fc.is_unlimited &&
                     (conn->super.role != UCT_MONARCH_CONN_ACTIVE);

    if (iface->rx.srq != NULL) {
        uct_monarch_rc_credits_expect_grant(conn);
        uct_monarch_ledger_wake(uct_monarch_rc_ledger(iface));
        uct_monarch_rc_srq_grow(iface, is_flooded ? iface->rx.max : 0);
        uct_monarch_rc_srq_restock(iface);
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
            uct_monarch_rc_credits_expect_grant(conn);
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

    /* A flushed entry of the SRQ may be from before a resume; an event tells.
     */
    if ((status == IBV_WC_WR_FLUSH_ERR) && (iface->rx.srq != NULL) &&
        (conn->resume.attempt > 0)) {
        return;
    }

    /* The async thread may still be making a passive one, which has no gate. */
    if ((conn->super.role == UCT_MONARCH_CONN_PASSIVE) &&
        (status == IBV_WC_WR_FLUSH_ERR)) {
        uct_monarch_iface_lock(&iface->super);
        uct_monarch_conn_post_interruption(
                &conn->super, &(uct_monarch_failure_t){
                                      .status = UCS_ERR_IO_ERROR,
                                      .cause  = uct_monarch_wc_cause(status)});
        uct_monarch_iface_unlock(&iface->super);
    } else if (conn->super.role == UCT_MONARCH_CONN_PASSIVE) {
        uct_monarch_conn_fail(&conn->super, UCS_ERR_IO_ERROR,
                              uct_monarch_wc_cause(status), 0);
    } else {
        uct_monarch_rc_handle_failure(conn, "receive", status, vendor_code);
    }
}
