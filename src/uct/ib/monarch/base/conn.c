/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/conn.h"

/* Seconds that progress gets to end a passive connection by itself. */
#define UCT_MONARCH_CONN_GRACE 0.02

const uct_monarch_failure_t uct_monarch_failure_device = {
        .status = UCS_ERR_IO_ERROR,
        .cause = "the device, or a queue of the iface, has failed (see dmesg)"};

static const char *const uct_monarch_conn_roles[] = {
        [UCT_MONARCH_CONN_ACTIVE]  = "active",
        [UCT_MONARCH_CONN_PASSIVE] = "passive",
        [UCT_MONARCH_CONN_PAIRED]  = "paired"};

static const struct {
    const char *name;
    unsigned next; /* the states that may follow */
} uct_monarch_conn_states[UCT_MONARCH_CONN_STATE_LAST] = {
        [UCT_MONARCH_CONN_IDLE] =
                {"IDLE", UCS_BIT(UCT_MONARCH_CONN_WAITING) |
                                 UCS_BIT(UCT_MONARCH_CONN_CONNECTING) |
                                 UCS_BIT(UCT_MONARCH_CONN_STOPPING)},
        [UCT_MONARCH_CONN_WAITING] =
                {"WAITING", UCS_BIT(UCT_MONARCH_CONN_CONNECTING) |
                                    UCS_BIT(UCT_MONARCH_CONN_STOPPING)},
        [UCT_MONARCH_CONN_CONNECTING] =
                {"CONNECTING", UCS_BIT(UCT_MONARCH_CONN_READY) |
                                       UCS_BIT(UCT_MONARCH_CONN_STOPPING)},
        [UCT_MONARCH_CONN_READY] =
                {"READY", UCS_BIT(UCT_MONARCH_CONN_DRAINING) |
                                  UCS_BIT(UCT_MONARCH_CONN_INTERRUPTED) |
                                  UCS_BIT(UCT_MONARCH_CONN_STOPPING)},
        [UCT_MONARCH_CONN_INTERRUPTED] =
                {"INTERRUPTED", UCS_BIT(UCT_MONARCH_CONN_READY) |
                                        UCS_BIT(UCT_MONARCH_CONN_STOPPING)},
        [UCT_MONARCH_CONN_DRAINING] =
                {"DRAINING", UCS_BIT(UCT_MONARCH_CONN_INTERRUPTED) |
                                     UCS_BIT(UCT_MONARCH_CONN_STOPPING)},
        [UCT_MONARCH_CONN_STOPPING] = {"STOPPING",
                                       UCS_BIT(UCT_MONARCH_CONN_FAILED)},
        [UCT_MONARCH_CONN_FAILED]   = {"FAILED", 0}};

void uct_monarch_conn_init(uct_monarch_conn_t *conn, uct_monarch_iface_t *iface,
                           uct_monarch_conn_role_t role)
{
    conn->iface         = iface;
    conn->role          = role;
    conn->deadline.when = INFINITY;
    ucs_list_head_init(&conn->mailbox);

    uct_monarch_iface_lock(iface);
    ucs_list_add_tail(&iface->conns, &conn->list);
    iface->num_passive += (role == UCT_MONARCH_CONN_PASSIVE);
    if (iface->is_broken) {
        uct_monarch_conn_post_failure(conn, &uct_monarch_failure_device);
    }

    uct_monarch_iface_unlock(iface);
}

void uct_monarch_conn_cleanup(uct_monarch_conn_t *conn)
{
    uct_monarch_iface_t *iface = conn->iface;

    uct_monarch_iface_lock(iface);
    ucs_assert(!conn->handshake.is_known);
    uct_monarch_conn_set_deadline(conn, INFINITY);
    ucs_list_del(&conn->mailbox);
    ucs_list_del(&conn->list);
    iface->num_passive -= (conn->role == UCT_MONARCH_CONN_PASSIVE);
    uct_monarch_iface_unlock(iface);
    uct_monarch_conn_log(UCS_LOG_LEVEL_DEBUG, conn, "destroyed");
}

void uct_monarch_conn_set_state(uct_monarch_conn_t *conn,
                                uct_monarch_conn_state_t state)
{
    int has_cause = (state == UCT_MONARCH_CONN_INTERRUPTED) ||
                    (state == UCT_MONARCH_CONN_STOPPING);
    char peer[UCT_MONARCH_ADDRESS_TEXT];

    ucs_assertv(uct_monarch_conn_states[conn->state].next & UCS_BIT(state),
                ": conn %p: %s -> %s", conn,
                uct_monarch_conn_states[conn->state].name,
                uct_monarch_conn_states[state].name);
    ucs_assert((state < UCT_MONARCH_CONN_STOPPING) ||
               (conn->failure.status != UCS_OK));
    uct_monarch_conn_log(
            UCS_LOG_LEVEL_DEBUG, conn,
            "%s -> %s (%s, ep %p, id 0x%lx, QP 0x%x to %s QP 0x%x)%s%s",
            uct_monarch_conn_states[conn->state].name,
            uct_monarch_conn_states[state].name,
            uct_monarch_conn_roles[conn->role], conn->ep, conn->handshake.id,
            conn->qpn, uct_monarch_address_str(&conn->peer.port, peer),
            conn->peer_qpn, has_cause ? ": " : "",
            has_cause ? conn->failure.cause : "");

    conn->iface->resume.num_interrupted +=
            (state == UCT_MONARCH_CONN_INTERRUPTED) -
            uct_monarch_conn_is_interrupted(conn);

    conn->state = state;
    conn->since = uct_monarch_now();
    if (conn->ep != NULL) {
        conn->iface->conn_ops->update_gate(conn);
    }

    if (state == UCT_MONARCH_CONN_READY) {
        uct_monarch_conn_post(conn, UCT_MONARCH_CONN_EVENT_READY);
    } else if (conn->events != 0) {
        uct_monarch_conn_post(conn, 0);
    }
}

void uct_monarch_conn_set_deadline(uct_monarch_conn_t *conn, double when)
{
    uct_monarch_deadline_set(&conn->iface->deadlines, &conn->deadline, when);
    uct_monarch_iface_set_alarm(conn->iface, when);
}

void uct_monarch_conn_post(uct_monarch_conn_t *conn, unsigned events)
{
    conn->events |= events;
    if ((conn->state < UCT_MONARCH_CONN_CONNECTING) &&
        (conn->role != UCT_MONARCH_CONN_ACTIVE)) {
        return;
    }

    uct_monarch_list_add_once(&conn->iface->mailbox, &conn->mailbox);
    uct_monarch_iface_wake(conn->iface);

    /* A target may never call progress. Then the async thread stands in. */
    if ((conn->role == UCT_MONARCH_CONN_PASSIVE) &&
        ((conn->failure.status != UCS_OK) ||
         (uct_monarch_conn_must_resume(conn) &&
          !conn->handshake.is_resuming))) {
        uct_monarch_conn_set_deadline(
                conn, fmin(conn->deadline.when,
                           uct_monarch_now() + UCT_MONARCH_CONN_GRACE));
    }
}

void uct_monarch_conn_post_failure(uct_monarch_conn_t *conn,
                                   const uct_monarch_failure_t *failure)
{
    if (!uct_monarch_conn_has_stopped(conn) &&
        (conn->failure.status == UCS_OK)) {
        conn->failure = *failure;
        uct_monarch_conn_post(conn, UCT_MONARCH_CONN_EVENT_FAILURE);
    }
}

const char *uct_monarch_conn_why_final(const uct_monarch_conn_t *conn)
{
    if ((conn->iface->resume.timeout == 0) ||
        (conn->state < UCT_MONARCH_CONN_CONNECTING) ||
        uct_monarch_conn_has_stopped(conn) || conn->peer_has_left) {
        return "";
    } else if (conn->iface->handshake == NULL) {
        return "that needs UD (see UCX_MONARCH_CONNECT)";
    } else if (!conn->handshake.is_known ||
               ((conn->state == UCT_MONARCH_CONN_CONNECTING) &&
                (conn->role != UCT_MONARCH_CONN_PAIRED))) {
        return "";
    }

    return conn->iface->conn_ops->why_final(conn);
}

int uct_monarch_conn_post_interruption(uct_monarch_conn_t *conn,
                                       const uct_monarch_failure_t *failure)
{
    uct_monarch_failure_t final = *failure;

    if (conn->failure.status != UCS_OK) {
        return 0;
    }

    /* The first cause stands, unless it says only that the queue has stopped.
     */
    if (uct_monarch_conn_must_resume(conn) ||
        ((final.why_final = uct_monarch_conn_why_final(conn)) == NULL)) {
        if (!uct_monarch_conn_must_resume(conn) ||
            (conn->failure.is_vague && !failure->is_vague)) {
            conn->failure        = *failure;
            conn->failure.status = UCS_OK;
        }

        if (!uct_monarch_conn_must_resume(conn)) {
            uct_monarch_conn_post(conn, UCT_MONARCH_CONN_EVENT_INTERRUPT);
        }

        return 1;
    }

    uct_monarch_conn_post_failure(conn, &final);
    return 0;
}

int uct_monarch_conn_post_final(uct_monarch_conn_t *conn, const char *why)
{
    uct_monarch_failure_t failure = conn->failure;

    failure.status    = UCS_ERR_ENDPOINT_TIMEOUT;
    failure.is_vague  = 0;
    failure.why_final = why;
    uct_monarch_conn_post_failure(conn, &failure);
    return 0;
}

void uct_monarch_conn_notify(uct_monarch_conn_t *conn, unsigned events)
{
    uct_monarch_iface_t *iface = conn->iface;

    uct_monarch_iface_lock(iface);
    uct_monarch_conn_post(conn, events);
    uct_monarch_iface_unlock(iface);
}

int uct_monarch_conn_fail(uct_monarch_conn_t *conn, ucs_status_t status,
                          const char *cause, int error)
{
    uct_monarch_iface_t *iface = conn->iface;

    uct_monarch_iface_lock(iface);
    uct_monarch_conn_post_failure(
            conn, &(uct_monarch_failure_t){
                          .status = status, .cause = cause, .code = error});
    uct_monarch_iface_unlock(iface);
    return 0;
}

static void uct_monarch_conn_stop_locked(uct_monarch_conn_t *conn,
                                         const uct_monarch_failure_t *failure)
{
    const char *why_final = conn->failure.why_final;

    uct_monarch_conn_post_failure(conn, failure);
    if (conn->failure.is_vague && (failure->operation != NULL) &&
        !failure->is_vague && (conn->state != UCT_MONARCH_CONN_FAILED)) {
        conn->failure           = *failure;
        conn->failure.why_final = why_final;
    }

    if (!uct_monarch_conn_has_stopped(conn)) {
        uct_monarch_conn_set_state(conn, UCT_MONARCH_CONN_STOPPING);
    }
}

void uct_monarch_conn_stop(uct_monarch_conn_t *conn,
                           const uct_monarch_failure_t *failure)
{
    uct_monarch_iface_lock(conn->iface);
    uct_monarch_conn_stop_locked(conn, failure);
    uct_monarch_iface_unlock(conn->iface);
}

void uct_monarch_conn_interrupt(uct_monarch_conn_t *conn,
                                const uct_monarch_failure_t *failure)
{
    uct_monarch_iface_lock(conn->iface);
    if (!uct_monarch_conn_post_interruption(conn, failure)) {
        uct_monarch_conn_stop_locked(conn, failure);
    } else if (uct_monarch_conn_is_ready(conn)) {
        uct_monarch_conn_set_state(conn, UCT_MONARCH_CONN_INTERRUPTED);
    }

    uct_monarch_iface_unlock(conn->iface);
}

const char *uct_monarch_conn_state_name(const uct_monarch_conn_t *conn)
{
    return uct_monarch_conn_states[conn->state].name;
}

const char *uct_monarch_conn_role_name(const uct_monarch_conn_t *conn)
{
    return uct_monarch_conn_roles[conn->role];
}

void uct_monarch_iface_break(uct_monarch_iface_t *iface)
{
    uct_monarch_conn_t *conn;

    uct_monarch_iface_lock(iface);
    if (!__atomic_exchange_n(&iface->is_broken, 1, __ATOMIC_RELAXED)) {
        uct_monarch_iface_wake(iface);
        ucs_list_for_each(conn, &iface->conns, list) {
            uct_monarch_conn_post_failure(conn, &uct_monarch_failure_device);
            uct_monarch_conn_post(conn, UCT_MONARCH_CONN_EVENT_QUEUE);
        }
    }

    uct_monarch_iface_unlock(iface);
}
