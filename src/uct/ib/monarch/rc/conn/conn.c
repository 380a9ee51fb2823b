/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/conn/conn.h"
#include "rc/conn/close.h"
#include "rc/conn/connect.h"
#include "rc/conn/credits.h"
#include "rc/conn/evict.h"
#include "rc/conn/gate.h"
#include "rc/conn/resume.h"

static uct_monarch_conn_t *
uct_monarch_rc_conn_create_for(uct_monarch_ep_t *base_ep)
{
    const uct_monarch_rc_ep_t *ep =
            ucs_derived_of(base_ep, uct_monarch_rc_ep_t);
    uct_monarch_rc_conn_t *conn = uct_monarch_rc_conn_create(
            uct_monarch_rc_ep_iface(ep),
            (ep->peer.control_qpn != 0) ? UCT_MONARCH_CONN_ACTIVE :
                                          UCT_MONARCH_CONN_PAIRED,
            &ep->peer, base_ep->path_index);

    if (conn == NULL) {
        return NULL;
    }

    conn->super.ep = base_ep;
    return &conn->super;
}

/* uct_ep_connect_to_ep has connected a paired one by now. */
static int uct_monarch_rc_conn_on_reply(uct_monarch_conn_t *conn)
{
    return (conn->role == UCT_MONARCH_CONN_PAIRED) ||
           uct_monarch_rc_conn_connect(uct_monarch_rc_conn(conn));
}

/*
 * Seconds between probes. One that meets an outage ends the connection, so only
 * a user who has asked to hear of a dead peer gets any. UCP sends no keepalive
 * of its own to an iface before its wire-up is answered.
 */
static double
uct_monarch_rc_conn_probe_interval(const uct_monarch_rc_conn_t *conn)
{
    if (!conn->super.is_watched) {
        return INFINITY;
    } else if (conn->fc.is_starved) {
        return UCT_MONARCH_CONN_STARVED_INTERVAL;
    }

    return (conn->super.role == UCT_MONARCH_CONN_ACTIVE) ?
                   conn->super.iface->keepalive_interval :
                   INFINITY;
}

static void
uct_monarch_rc_conn_serve(uct_monarch_conn_t *base_conn, unsigned events)
{
    uct_monarch_rc_conn_t *conn = uct_monarch_rc_conn(base_conn);
    unsigned requests           = 0;
    double interval;

    if ((events & UCT_MONARCH_CONN_EVENT_READY) &&
        (base_conn->resume.count == 0)) {
        uct_monarch_rc_credits_on_ready(conn);
    }

    /* A peer that has closed its iface has not failed. */
    if (__atomic_load_n(&base_conn->peer_has_left, __ATOMIC_RELAXED) &&
        (events &
         (UCT_MONARCH_CONN_EVENT_GOODBYE | UCT_MONARCH_CONN_EVENT_READY)) &&
        !conn->fc.is_starved) {
        base_conn->is_watched = 0;
    }

    /* A signaled request that is outstanding is as good as a probe. */
    interval = uct_monarch_rc_conn_probe_interval(conn);
    if (((events & UCT_MONARCH_CONN_EVENT_SILENCE) ||
         ((events & UCT_MONARCH_CONN_EVENT_TIMER) && !isinf(interval))) &&
        ((uct_monarch_rc_txq_used(&conn->txq) == 0) ||
         uct_monarch_rc_conn_is_unsignaled(conn))) {
        requests = UCT_MONARCH_RC_CTRL_PROBE;
    }

    uct_monarch_rc_ctrl_post(conn, requests);
    if (!isinf(interval)) {
        uct_monarch_conn_set_timer(base_conn, interval);
    }
}

static void uct_monarch_rc_conn_get_load(const uct_monarch_conn_t *base_conn,
                                         uct_monarch_conn_load_t *load)
{
    const uct_monarch_rc_conn_t *conn = (const void *)base_conn;

    load->outstanding = uct_monarch_rc_conn_outstanding(conn);
    load->unsignaled  = uct_monarch_rc_conn_iface(conn)->tx.max_unsignaled -
                       conn->txq.unsignaled;
    load->credits =
            conn->fc.is_unlimited ? -1 : uct_monarch_rc_fc_credits(&conn->fc);
    load->mark = ((uint32_t)conn->txq.pi << 16) | conn->txq.ci;
}

static void uct_monarch_rc_conn_free(uct_monarch_conn_t *conn)
{
    uct_monarch_rc_credits_close(uct_monarch_rc_conn(conn));
    uct_monarch_rc_conn_destroy(conn);
}

const uct_monarch_conn_ops_t uct_monarch_rc_conn_ops = {
        .create      = uct_monarch_rc_conn_create_for,
        .open        = uct_monarch_rc_conn_take_seat,
        .connect     = uct_monarch_rc_conn_on_reply,
        .serve       = uct_monarch_rc_conn_serve,
        .why_final   = uct_monarch_rc_conn_why_final,
        .resume      = uct_monarch_rc_conn_resume,
        .leave       = uct_monarch_rc_conn_leave,
        .drain       = uct_monarch_rc_conn_drain,
        .complete    = uct_monarch_rc_conn_complete,
        .release     = uct_monarch_rc_conn_release,
        .destroy     = uct_monarch_rc_conn_free,
        .can_borrow  = uct_monarch_rc_conn_can_borrow,
        .update_gate = uct_monarch_rc_update_gate,
        .get_load    = uct_monarch_rc_conn_get_load,
        .verdict     = uct_monarch_rc_ep_verdict};
