/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/conn.h"
#include "srd/channel.h"
#include "srd/flush.h"
#include "srd/gate.h"
#include "srd/resume.h"

/*
 * Seconds for which a closed channel stays. The device has acknowledged its
 * last messages, but the goodbye comes by another queue pair, and may overtake
 * them.
 */
#define UCT_MONARCH_SRD_LINGER 0.2

static uct_monarch_conn_t *
uct_monarch_srd_conn_create(uct_monarch_ep_t *base_ep)
{
    uct_monarch_srd_ep_t *ep = ucs_derived_of(base_ep, uct_monarch_srd_ep_t);
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);

    ep->conn.ep       = base_ep;
    ep->conn.qpn      = iface->qpn;
    ep->conn.peer_qpn = ep->conn.peer.control_qpn;
    uct_monarch_conn_init(&ep->conn, &iface->super, UCT_MONARCH_CONN_ACTIVE);
    return &ep->conn;
}

/* All connections share the iface's queue pair. */
static int uct_monarch_srd_conn_open(uct_monarch_conn_t *conn)
{
    return !uct_monarch_iface_is_broken(conn->iface);
}

static void uct_monarch_srd_take_answer(uct_monarch_srd_ep_t *ep)
{
    uct_monarch_srd_ep_take_grant(
            ep, __atomic_load_n(&ep->answer_limit, __ATOMIC_RELAXED));
}

static int uct_monarch_srd_conn_connect(uct_monarch_conn_t *conn)
{
    uct_monarch_srd_ep_t *ep = uct_monarch_srd_conn_ep(conn);

    conn->peer_qpn = ep->path.qpn;
    ep->immediate =
            (UCT_MONARCH_SRD_FIRST_COUNT << UCT_MONARCH_SRD_SEQUENCE_SHIFT) |
            ep->channel;
    uct_monarch_srd_take_answer(ep);
    if (!ep->began_with_rdma) {
        uct_monarch_srd_expect_grant(ep);
    }

    return 1;
}

/* A probe's answer makes up for a lost grant, and its silence harms nobody. */
static double uct_monarch_srd_probe_interval(const uct_monarch_srd_ep_t *ep)
{
    const uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);

    return fmin(ep->is_starved ? UCT_MONARCH_CONN_STARVED_INTERVAL : INFINITY,
                ep->conn.is_watched ? fmin(iface->super.keepalive_interval,
                                           iface->settings.probe_interval) :
                                      INFINITY);
}

static void uct_monarch_srd_ep_serve(uct_monarch_srd_ep_t *ep, unsigned events)
{
    static const uct_monarch_failure_t silence = {
            .status = UCS_ERR_ENDPOINT_TIMEOUT,
            .cause =
                    "a probe was not answered: the peer's host or the network is down "
                    "(see UCX_MONARCH_E_PROBE_TIMEOUT)"};
    double interval;

    if (events &
        (UCT_MONARCH_CONN_EVENT_READY | UCT_MONARCH_CONN_EVENT_ALIVE)) {
        uct_monarch_srd_take_answer(ep);
        uct_monarch_srd_complete_all(ep, &ep->checks);
    } else if ((events & UCT_MONARCH_CONN_EVENT_SILENCE) &&
               ep->conn.is_watched) {
        uct_monarch_conn_interrupt(&ep->conn, &silence);
    }

    interval = uct_monarch_srd_probe_interval(ep);
    if (isinf(interval)) {
        return;
    } else if (events & UCT_MONARCH_CONN_EVENT_TIMER) {
        uct_monarch_conn_probe(&ep->conn);
    } else {
        uct_monarch_conn_set_timer(&ep->conn, interval);
    }
}

static void
uct_monarch_srd_conn_serve(uct_monarch_conn_t *conn, unsigned events)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_conn_iface(conn);
    unsigned max                   = iface->settings.max_channels;

    /* Silence may be an outage, so a channel is given up only for its place. */
    if (conn->role == UCT_MONARCH_CONN_ACTIVE) {
        uct_monarch_srd_ep_serve(uct_monarch_srd_conn_ep(conn), events);
    } else if ((events & UCT_MONARCH_CONN_EVENT_SILENCE) &&
               (__atomic_load_n(&iface->num_channels, __ATOMIC_RELAXED) >=
                max - (max / 8))) {
        uct_monarch_conn_fail(conn, UCS_ERR_ENDPOINT_TIMEOUT,
                              "the peer is silent", 0);
    }
}

/* The queue pair cannot be stopped for one connection, so its requests run out.
 */
static int uct_monarch_srd_conn_drain(uct_monarch_conn_t *conn)
{
    if (conn->role == UCT_MONARCH_CONN_ACTIVE) {
        uct_monarch_srd_journal_cancel(uct_monarch_srd_conn_ep(conn));
        return uct_monarch_srd_in_flight(uct_monarch_srd_conn_ep(conn)) == 0;
    }

    uct_monarch_conn_disconnect(conn);
    uct_monarch_srd_channel_withdraw(uct_monarch_srd_conn_channel(conn));
    return uct_monarch_conn_age(conn) >= UCT_MONARCH_SRD_LINGER;
}

static void uct_monarch_srd_conn_complete(uct_monarch_conn_t *conn)
{
    if (conn->role == UCT_MONARCH_CONN_ACTIVE) {
        uct_monarch_srd_complete_all(uct_monarch_srd_conn_ep(conn),
                                     &uct_monarch_srd_conn_ep(conn)->checks);
    }
}

static void uct_monarch_srd_ep_put_ah(uct_monarch_srd_ep_t *ep)
{
    if (ep->path.ah != NULL) {
        uct_monarch_ah_put(&uct_monarch_iface_md(ep->conn.iface)->ahs,
                           ep->path.ah);
        ep->path.ah = NULL;
    }
}

static int uct_monarch_srd_conn_release(uct_monarch_conn_t *conn)
{
    uct_monarch_srd_channel_t *channel;

    if (conn->role == UCT_MONARCH_CONN_ACTIVE) {
        uct_monarch_srd_ep_put_ah(uct_monarch_srd_conn_ep(conn));
        uct_monarch_ledger_close(&conn->iface->receiver.ledger,
                                 &uct_monarch_srd_conn_ep(conn)->promise, 0);
        return 1;
    }

    channel = uct_monarch_srd_conn_channel(conn);
    return (channel->num_grants == 0) &&
           !uct_monarch_srd_has_unread(uct_monarch_srd_conn_iface(conn),
                                       channel->number);
}

static void uct_monarch_srd_conn_destroy(uct_monarch_conn_t *conn)
{
    if (conn->role == UCT_MONARCH_CONN_PASSIVE) {
        uct_monarch_srd_channel_free(uct_monarch_srd_conn_channel(conn));
        return;
    }

    uct_monarch_srd_ep_put_ah(uct_monarch_srd_conn_ep(conn));
    uct_monarch_conn_cleanup(conn);
    ucs_free(uct_monarch_srd_conn_ep(conn));
}

static int uct_monarch_srd_conn_can_borrow(const uct_monarch_conn_t *conn)
{
    const uct_monarch_srd_channel_t *channel =
            uct_monarch_srd_conn_channel(conn);

    return (channel->num_grants == 0) && (channel->num_held == 0) &&
           ucs_list_is_empty(&channel->granting);
}

static void uct_monarch_srd_conn_update_gate(uct_monarch_conn_t *conn)
{
    uct_monarch_srd_ep_update_gate(uct_monarch_srd_conn_ep(conn));
}

/* Endpoints share the send queue, so the requests of any move the mark. */
static void uct_monarch_srd_conn_get_load(const uct_monarch_conn_t *conn,
                                          uct_monarch_conn_load_t *load)
{
    const uct_monarch_srd_ep_t *ep = uct_monarch_srd_conn_ep(conn);

    load->outstanding = uct_monarch_srd_in_flight(ep);
    load->credits     = ep->credits + 1;
    load->mark        = (uct_monarch_srd_conn_iface(conn)->tx.index << 16) +
                 load->outstanding;
}

const uct_monarch_conn_ops_t uct_monarch_srd_conn_ops = {
        .create      = uct_monarch_srd_conn_create,
        .open        = uct_monarch_srd_conn_open,
        .connect     = uct_monarch_srd_conn_connect,
        .serve       = uct_monarch_srd_conn_serve,
        .why_final   = uct_monarch_srd_conn_why_final,
        .resume      = uct_monarch_srd_conn_resume,
        .drain       = uct_monarch_srd_conn_drain,
        .complete    = uct_monarch_srd_conn_complete,
        .release     = uct_monarch_srd_conn_release,
        .destroy     = uct_monarch_srd_conn_destroy,
        .can_borrow  = uct_monarch_srd_conn_can_borrow,
        .update_gate = uct_monarch_srd_conn_update_gate,
        .get_load    = uct_monarch_srd_conn_get_load,
        .verdict     = uct_monarch_srd_ep_verdict};
