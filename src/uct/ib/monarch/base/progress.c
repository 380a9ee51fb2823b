/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/progress.h"
#include "base/handshake.h"
#include "base/quota.h"
#include "base/report.h"
#include "base/resume.h"

/* Seconds between looks at a connection that is slow to end: least and most. */
#define UCT_MONARCH_CONN_MIN_POLL 0.02
#define UCT_MONARCH_CONN_MAX_POLL 1.0

/* Connections that are served before receives, or other ifaces, get a turn. */
#define UCT_MONARCH_CONN_BATCH 64

static void
uct_monarch_conn_enter(uct_monarch_conn_t *conn, uct_monarch_conn_state_t state)
{
    uct_monarch_iface_lock(conn->iface);
    uct_monarch_conn_set_state(conn, state);
    uct_monarch_iface_unlock(conn->iface);
}

int uct_monarch_ep_add_conn(uct_monarch_ep_t *ep)
{
    uct_monarch_iface_t *iface = uct_monarch_iface(ep->super.iface);

    if (ep->conn != NULL) {
        return 1;
    }

    ep->conn = iface->conn_ops->create(ep);
    if (ep->conn == NULL) {
        uct_monarch_iface_report_no_memory(iface);
        return 0;
    }

    ep->conn->evictions = ep->evictions;
    return 1;
}

void uct_monarch_conn_start(uct_monarch_conn_t *conn)
{
    int is_open = conn->iface->conn_ops->open(conn);

    uct_monarch_iface_lock(conn->iface);
    if (is_open && (conn->role == UCT_MONARCH_CONN_ACTIVE)) {
        uct_monarch_handshake_begin(conn);
    }

    if (is_open || (conn->failure.status != UCS_OK)) {
        uct_monarch_conn_set_state(conn, UCT_MONARCH_CONN_CONNECTING);
    } else if (conn->state == UCT_MONARCH_CONN_IDLE) {
        uct_monarch_conn_set_state(conn, UCT_MONARCH_CONN_WAITING);
    }

    uct_monarch_iface_unlock(conn->iface);
}

void uct_monarch_conn_ping(uct_monarch_conn_t *conn)
{
    int is_sent;

    uct_monarch_iface_lock(conn->iface);
    is_sent = uct_monarch_handshake_ping(conn);
    uct_monarch_iface_unlock(conn->iface);
    if (!is_sent) {
        uct_monarch_conn_start(conn);
    }
}

/* An endpoint that is watched, or has requests, needs the next one at once. */
static void uct_monarch_conn_part(uct_monarch_conn_t *conn)
{
    uct_monarch_iface_t *iface = conn->iface;
    uct_monarch_ep_t *ep       = conn->ep;
    int has_pending            = uct_monarch_ep_has_pending(ep);

    ep->conn = NULL;
    ++ep->evictions;
    if ((has_pending || conn->is_watched) && !uct_monarch_ep_add_conn(ep)) {
        ep->conn      = conn;
        conn->failure = (uct_monarch_failure_t){.status = UCS_ERR_NO_MEMORY,
                                                .cause  = "out of memory"};
        return;
    }

    uct_monarch_iface_lock(iface);
    conn->ep = NULL;
    ++iface->counters.evictions;
    uct_monarch_iface_unlock(iface);
    if (ep->conn == NULL) {
        return;
    }

    ep->conn->is_watched = conn->is_watched;
    if (has_pending) {
        uct_monarch_conn_start(ep->conn);
    } else {
        uct_monarch_conn_set_timer(ep->conn, iface->keepalive_interval);
    }
}

void uct_monarch_conn_evict(uct_monarch_conn_t *conn)
{
    static const uct_monarch_failure_t eviction = {.status = UCS_ERR_CANCELED,
                                                   .cause  = "it was evicted"};

    uct_monarch_iface_lock(conn->iface);
    conn->ep->waited = uct_monarch_handshake_waited(conn);
    uct_monarch_iface_unlock(conn->iface);

    uct_monarch_conn_stop(conn, &eviction);
    uct_monarch_conn_part(conn);
}

static void uct_monarch_conn_connect(uct_monarch_conn_t *conn)
{
    if (conn->iface->conn_ops->connect(conn)) {
        uct_monarch_conn_enter(conn, UCT_MONARCH_CONN_READY);
    }
}

void uct_monarch_conn_check_reply(uct_monarch_conn_t *conn)
{
    int has_reply;

    uct_monarch_iface_lock(conn->iface);
    has_reply = (conn->events & UCT_MONARCH_CONN_EVENT_REPLY) &&
                (conn->failure.status == UCS_OK);
    conn->events &= ~UCT_MONARCH_CONN_EVENT_REPLY;
    uct_monarch_iface_unlock(conn->iface);
    if (has_reply) {
        uct_monarch_conn_connect(conn);
    }
}

void uct_monarch_conn_set_timer(uct_monarch_conn_t *conn, double seconds)
{
    uct_monarch_iface_lock(conn->iface);
    if (conn->handshake.question == UCT_MONARCH_MSG_NONE) {
        uct_monarch_conn_set_deadline(
                conn, fmin(conn->deadline.when, uct_monarch_now() + seconds));
    }

    uct_monarch_iface_unlock(conn->iface);
}

void uct_monarch_conn_probe(uct_monarch_conn_t *conn)
{
    uct_monarch_iface_lock(conn->iface);
    uct_monarch_handshake_probe(conn);
    uct_monarch_iface_unlock(conn->iface);
}

void uct_monarch_conn_disconnect(uct_monarch_conn_t *conn)
{
    uct_monarch_iface_lock(conn->iface);
    uct_monarch_handshake_end(conn);
    uct_monarch_iface_unlock(conn->iface);
}

/* With the lock. Events do most of the waking; this bounds the rest. */
static void uct_monarch_conn_look_again(uct_monarch_conn_t *conn)
{
    double delay =
            fmin(fmax(uct_monarch_conn_age(conn), UCT_MONARCH_CONN_MIN_POLL),
                 UCT_MONARCH_CONN_MAX_POLL);

    uct_monarch_conn_set_deadline(
            conn, fmin(conn->deadline.when, uct_monarch_now() + delay));
}

/* A harmless failure is kept until the user needs the connection. */
static int uct_monarch_conn_must_report(const uct_monarch_conn_t *conn)
{
    return (conn->ep != NULL) && (conn->ep->status == UCS_OK) &&
           (!conn->failure.is_harmless || conn->is_watched ||
            uct_monarch_ep_has_pending(conn->ep));
}

/* Takes a stopped connection as far as it can go. Returns 0 if it must wait. */
static int uct_monarch_conn_finish(uct_monarch_conn_t *conn)
{
    const uct_monarch_conn_ops_t *ops = conn->iface->conn_ops;
    int is_over;

    if (conn->state == UCT_MONARCH_CONN_STOPPING) {
        if (!ops->drain(conn)) {
            return 0;
        }

        uct_monarch_conn_disconnect(conn);
        uct_monarch_conn_enter(conn, UCT_MONARCH_CONN_FAILED);
    }

    /* Any callback may destroy the endpoint. */
    ops->complete(conn);
    if (conn->failure.is_eviction && (conn->ep != NULL)) {
        uct_monarch_conn_part(conn);
    }

    if (uct_monarch_conn_must_report(conn)) {
        uct_monarch_conn_report(conn);
    }

    if (!ops->release(conn)) {
        return 0;
    }

    /* A paired one keeps its queue pair for as long as its endpoint. */
    uct_monarch_iface_lock(conn->iface);
    if ((conn->ep == NULL) || (conn->role != UCT_MONARCH_CONN_PAIRED)) {
        uct_monarch_quota_release(conn);
    }

    is_over = (conn->ep == NULL) && !conn->handshake.is_known;
    uct_monarch_iface_unlock(conn->iface);
    if (is_over) {
        ops->destroy(conn);
    }

    return 1;
}

/* Silence is not death, so a connection of its own has to find that out. */
static void
uct_monarch_conn_serve_idle(uct_monarch_conn_t *conn, unsigned events)
{
    if (events & UCT_MONARCH_CONN_EVENT_SILENCE) {
        uct_monarch_conn_start(conn);
    } else if (events & UCT_MONARCH_CONN_EVENT_ALIVE) {
        uct_monarch_conn_set_timer(conn, conn->iface->keepalive_interval);
    } else if (events & UCT_MONARCH_CONN_EVENT_TIMER) {
        uct_monarch_conn_ping(conn);
    }
}

/* Completions and operations remind it too, but time passes without any. */
static void uct_monarch_conn_leave(uct_monarch_conn_t *conn)
{
    conn->iface->conn_ops->leave(conn);
    uct_monarch_iface_lock(conn->iface);
    if (!uct_monarch_conn_has_stopped(conn)) {
        uct_monarch_quota_look_again(conn);
    }

    uct_monarch_iface_unlock(conn->iface);
}

/* Takes an interrupted connection as far as it can go. Returns 0 if it waits.
 */
static int uct_monarch_conn_resume(uct_monarch_conn_t *conn, unsigned events)
{
    uct_monarch_iface_t *iface = conn->iface;

    if (!iface->conn_ops->resume(conn, events) ||
        !uct_monarch_conn_is_interrupted(conn)) {
        return 0;
    }

    uct_monarch_iface_lock(iface);
    ++conn->resume.count;
    conn->events &= ~UCT_MONARCH_CONN_EVENT_INTERRUPT;
    uct_monarch_handshake_resumed(conn);
    uct_monarch_conn_set_state(conn, UCT_MONARCH_CONN_READY);
    uct_monarch_resume_end(conn);
    uct_monarch_iface_unlock(iface);
    return 1;
}

/* With the lock, which it lets go of meanwhile. It may free the connection. */
static void uct_monarch_conn_serve(uct_monarch_conn_t *conn)
{
    uct_monarch_iface_t *iface = conn->iface;
    unsigned events            = conn->events;
    int is_waiting             = 0, is_live;

    /* The peer of a paired one may be sending before this end is ready. */
    conn->events &= (conn->state == UCT_MONARCH_CONN_CONNECTING) ?
                            UCT_MONARCH_CONN_EVENT_INTERRUPT :
                            0;
    if ((conn->failure.status != UCS_OK) &&
        !uct_monarch_conn_has_stopped(conn)) {
        uct_monarch_conn_set_state(conn, UCT_MONARCH_CONN_STOPPING);
    } else if ((events & UCT_MONARCH_CONN_EVENT_INTERRUPT) &&
               uct_monarch_conn_is_ready(conn)) {
        uct_monarch_conn_set_state(conn, UCT_MONARCH_CONN_INTERRUPTED);
    }

    uct_monarch_list_unlink(&conn->mailbox);

    if (uct_monarch_conn_has_stopped(conn)) {
        uct_monarch_quota_stop(conn);

        uct_monarch_resume_end(conn);
    }

    is_live = !uct_monarch_conn_has_stopped(conn);
    uct_monarch_iface_unlock(iface);
    if (!is_live) {
        is_waiting = !uct_monarch_conn_finish(conn);
    } else if (uct_monarch_conn_is_interrupted(conn)) {
        is_waiting = !uct_monarch_conn_resume(conn, events) &&
                     !conn->handshake.is_resuming;
    } else if (uct_monarch_conn_is_ready(conn)) {
        iface->counters.connections +=
                (events & UCT_MONARCH_CONN_EVENT_READY) &&
                (conn->resume.count == 0);
        iface->conn_ops->serve(conn, events);
        if (conn->ep != NULL) {
            uct_monarch_pending_schedule(conn->ep);
        }
    } else if (conn->state == UCT_MONARCH_CONN_IDLE) {
        uct_monarch_conn_serve_idle(conn, events);
    } else if (conn->state == UCT_MONARCH_CONN_WAITING) {
        if (events & UCT_MONARCH_CONN_EVENT_SEAT) {
            uct_monarch_conn_start(conn);
        }
    } else if (events & UCT_MONARCH_CONN_EVENT_REPLY) {
        uct_monarch_conn_connect(conn);
    }

    if (is_live && (conn->role == UCT_MONARCH_CONN_ACTIVE) &&
        uct_monarch_quota_is_asked(conn) &&
        (conn->state < UCT_MONARCH_CONN_INTERRUPTED)) {
        uct_monarch_conn_leave(conn);
    }

    uct_monarch_iface_lock(iface);
    if (is_waiting) {
        uct_monarch_conn_look_again(conn);
    } else if (!is_live) {
        /* The async thread destroys the address handle that it has given up. */
        uct_monarch_iface_set_alarm(iface, uct_monarch_now() +
                                                   UCT_MONARCH_AH_LIFETIME);
    }
}

unsigned uct_monarch_iface_serve_conns(uct_monarch_iface_t *iface)
{
    unsigned count = 0;

    uct_monarch_iface_lock(iface);
    __atomic_store_n(&iface->attention, 0, __ATOMIC_RELAXED);
    for (; !ucs_list_is_empty(&iface->mailbox); ++count) {
        if (count == UCT_MONARCH_CONN_BATCH) {
            uct_monarch_iface_attend(iface);
            break;
        }

        uct_monarch_conn_serve(
                ucs_list_head(&iface->mailbox, uct_monarch_conn_t, mailbox));
    }

    uct_monarch_iface_unlock(iface);
    return count;
}

/* With the lock: the connection whose deadline came first, or NULL. */
static uct_monarch_conn_t *
uct_monarch_iface_next_due(const uct_monarch_iface_t *iface, double now)
{
    return ((iface->deadlines != NULL) && (iface->deadlines->when <= now)) ?
                   ucs_container_of(iface->deadlines, uct_monarch_conn_t,
                                    deadline) :
                   NULL;
}

/* With the lock: whether it is a passive one that progress has left lying. */
static int uct_monarch_conn_needs_borrower(const uct_monarch_conn_t *conn)
{
    return (conn->role == UCT_MONARCH_CONN_PASSIVE) && (conn->events != 0) &&
           (uct_monarch_conn_has_stopped(conn) ||
            (conn->failure.status != UCS_OK) ||
            uct_monarch_conn_must_resume(conn));
}

void uct_monarch_iface_expire(uct_monarch_iface_t *iface, double now)
{
    int has_tried = 0, is_owner = 0, needs_borrower, is_asking;
    uct_monarch_conn_t *conn;
    unsigned count = 0;

    uct_monarch_iface_lock(iface);
    uct_monarch_quota_expire(iface, now);
    uct_monarch_handshake_admit(iface);
    while ((count < UCT_MONARCH_CONN_BATCH) &&
           ((conn = uct_monarch_iface_next_due(iface, now)) != NULL)) {
        if (uct_monarch_conn_needs_borrower(conn) && !has_tried) {
            uct_monarch_iface_unlock(iface);
            has_tried = 1;
            is_owner  = uct_monarch_iface_borrow(iface);
            uct_monarch_iface_lock(iface);
            continue;
        }

        ++count;
        uct_monarch_conn_set_deadline(conn, INFINITY);
        needs_borrower = uct_monarch_conn_needs_borrower(conn);
        is_asking      = uct_monarch_handshake_expire(conn, now);
        if (needs_borrower && is_owner) {
            if (iface->conn_ops->can_borrow(conn)) {
                uct_monarch_conn_serve(conn);
            }
        } else if (is_asking) {
            continue;
        } else if (needs_borrower) {
            uct_monarch_conn_look_again(conn);
        } else {
            uct_monarch_conn_post(conn, UCT_MONARCH_CONN_EVENT_TIMER);
        }
    }

    if (iface->deadlines != NULL) {
        uct_monarch_iface_set_alarm(iface, iface->deadlines->when);
    }

    uct_monarch_iface_unlock(iface);
    if (is_owner) {
        uct_monarch_iface_give_back(iface);
    }
}
