/* SPDX-License-Identifier: BSD-3-Clause */

/* The half of the handshake that acts on messages as they arrive. */

#include "base/question.h"
#include "base/quota.h"
#include "base/report.h"

/* Requests that are admitted before other work gets the async thread. */
#define UCT_MONARCH_HANDSHAKE_BATCH 16

static void uct_monarch_handshake_tell_busy(const uct_monarch_conn_t *conn)
{
    uct_monarch_handshake_tell(conn,
                               uct_monarch_quota_is_shedding(conn->iface) ?
                                       UCT_MONARCH_MSG_EXHAUSTED :
                                       UCT_MONARCH_MSG_BUSY);
}

/* Answers a request, for which the transport has done what it can for now. */
static void uct_monarch_handshake_answer(uct_monarch_iface_t *iface,
                                         const uct_monarch_msg_t *request,
                                         uct_monarch_accept_result_t result,
                                         int has_closing)
{
    uct_monarch_conn_t *conn = result.conn;

    if ((conn != NULL) && (conn->failure.status == UCS_OK)) {
        uct_monarch_handshake_add(conn, request->id);
    }

    if ((conn == NULL) || (conn->failure.status != UCS_OK)) {
        if (conn != NULL) {
            uct_monarch_handshake_end(conn);
            uct_monarch_quota_stop(conn);
            uct_monarch_conn_set_state(conn, UCT_MONARCH_CONN_CONNECTING);
        }

        if (!(result.is_full && has_closing)) {
            uct_monarch_handshake_decline(
                    iface, request, UCT_MONARCH_MSG_REJECT, result.reason);
            uct_monarch_conn_report_refusal(conn);
        }
    } else if (result.is_full) {
        if (conn->state == UCT_MONARCH_CONN_IDLE) {
            uct_monarch_conn_set_state(conn, UCT_MONARCH_CONN_WAITING);
        }

        uct_monarch_handshake_tell_busy(conn);
    } else {
        uct_monarch_conn_set_state(conn, UCT_MONARCH_CONN_CONNECTING);
        uct_monarch_conn_set_state(conn, UCT_MONARCH_CONN_READY);
        uct_monarch_handshake_rest(conn);
        uct_monarch_handshake_tell(conn, UCT_MONARCH_MSG_REPLY);
    }
}

/* Lets go of the lock while the driver works. Only this thread accepts. */
static void uct_monarch_handshake_accept(uct_monarch_iface_t *iface,
                                         const uct_monarch_msg_t *request)
{
    uct_monarch_handshake_t *handshake = iface->handshake;
    unsigned num_accepted              = handshake->num_accepted;
    int has_closing                    = iface->num_passive > num_accepted;
    uct_monarch_accept_result_t result = {.conn = NULL};
    uct_monarch_ah_t *ah;

    /* With no way back, as when ARP fails, the next copy has to do. */
    uct_monarch_iface_unlock(iface);
    ah = uct_monarch_control_get_ah(iface->control, &request->peer.port);
    if (ah != NULL) {
        result = handshake->ops->accept(iface, request, num_accepted);
        uct_monarch_ah_put(&uct_monarch_iface_md(iface)->ahs, ah);
    } else {
        uct_monarch_iface_report_no_path(iface, &request->peer, errno);
    }

    uct_monarch_iface_lock(iface);
    if (result.conn != NULL) {
        uct_monarch_origin_take(&result.conn->origin, &request->origin);
    }

    if (ah != NULL) {
        uct_monarch_handshake_answer(iface, request, result, has_closing);
    }
}

void uct_monarch_handshake_admit(uct_monarch_iface_t *iface)
{
    uct_monarch_accept_result_t result;
    uct_monarch_conn_t *conn;
    uct_monarch_msg_t request;
    unsigned count;

    for (count = 0; (conn = uct_monarch_quota_next_seated(iface)) != NULL;
         ++count) {
        if (count == UCT_MONARCH_HANDSHAKE_BATCH) {
            uct_monarch_iface_set_alarm(iface, uct_monarch_now());
            return;
        }

        request = (uct_monarch_msg_t){.type = UCT_MONARCH_MSG_REQUEST,
                                      .role = conn->role,
                                      .peer = conn->peer,
                                      .id   = conn->handshake.id};
        uct_monarch_iface_unlock(iface);
        result = iface->handshake->ops->admit(conn);
        uct_monarch_iface_lock(iface);
        uct_monarch_handshake_answer(iface, &request, result, 0);
    }
}

/* A target that answers is worth waiting for. On our device, we are in its way.
 */
static void uct_monarch_handshake_on_busy(uct_monarch_conn_t *conn,
                                          const uct_monarch_msg_t *msg)
{
    uct_monarch_iface_t *iface = conn->iface;

    if (conn->handshake.question != UCT_MONARCH_MSG_REQUEST) {
        return;
    }

    conn->handshake.was_answered = 1;
    conn->handshake.time_left    = iface->handshake->times.connect_timeout;
    if ((msg->type == UCT_MONARCH_MSG_EXHAUSTED) &&
        uct_monarch_address_is_same_port(&iface->port.address,
                                         &conn->peer.port)) {
        uct_monarch_quota_shed(iface);
    }
}

/* The question stands until the owner has acted, so that a retry needs no
 * timer. */
static void uct_monarch_handshake_on_resumed(uct_monarch_conn_t *conn,
                                             const uct_monarch_msg_t *msg)
{
    const char *why = uct_monarch_conn_why_final(conn);

    if (why != NULL) {
        uct_monarch_conn_post_final(conn, why);
        return;
    }

    conn->handshake.time_left = uct_monarch_handshake_resume_time_left(conn);
    conn->iface->handshake->ops->keep_answer(conn, msg);
    uct_monarch_conn_post(conn, UCT_MONARCH_CONN_EVENT_RESUME);
}

static void uct_monarch_handshake_on_resume(uct_monarch_conn_t *conn,
                                            const uct_monarch_msg_t *msg)
{
    const char *why = uct_monarch_conn_why_final(conn);

    if ((why == NULL) && (conn->failure.status == UCS_OK)) {
        conn->iface->handshake->ops->keep_resume(conn, msg);
        uct_monarch_handshake_tell(conn, UCT_MONARCH_MSG_RESUMED);
        return;
    }

    /* A paired end learns of it by its own next request, as on stock. */
    if (conn->role != UCT_MONARCH_CONN_PAIRED) {
        uct_monarch_conn_post_failure(
                conn, &(uct_monarch_failure_t){
                              .status    = UCS_ERR_ENDPOINT_TIMEOUT,
                              .cause     = "the peer's requests have timed out",
                              .why_final = why});
    }

    uct_monarch_handshake_decline(conn->iface, msg, UCT_MONARCH_MSG_DISCONNECT,
                                  0);
}

static void uct_monarch_handshake_on_answer(uct_monarch_conn_t *conn,
                                            const uct_monarch_msg_t *msg)
{
    static const uint8_t questions[] = {
            [UCT_MONARCH_MSG_REPLY]   = UCT_MONARCH_MSG_REQUEST,
            [UCT_MONARCH_MSG_REJECT]  = UCT_MONARCH_MSG_REQUEST,
            [UCT_MONARCH_MSG_ALIVE]   = UCT_MONARCH_MSG_PROBE,
            [UCT_MONARCH_MSG_PONG]    = UCT_MONARCH_MSG_PING,
            [UCT_MONARCH_MSG_RESUMED] = UCT_MONARCH_MSG_RESUME};

    if (conn->handshake.question != questions[msg->type]) {
        return;
    }

    uct_monarch_handshake_rest(conn);
    conn->handshake.was_answered = 1;
    if (msg->type == UCT_MONARCH_MSG_REPLY) {
        uct_monarch_origin_take(&conn->origin, &msg->origin);
    }

    if (msg->type == UCT_MONARCH_MSG_REJECT) {
        uct_monarch_conn_post_failure(
                conn, &(uct_monarch_failure_t){.status = UCS_ERR_REJECTED,
                                               .cause  = msg->cause});
    } else if (conn->role != UCT_MONARCH_CONN_PASSIVE) {
        conn->iface->handshake->ops->keep_answer(conn, msg);
        uct_monarch_conn_post(conn, (msg->type == UCT_MONARCH_MSG_REPLY) ?
                                            UCT_MONARCH_CONN_EVENT_REPLY :
                                            UCT_MONARCH_CONN_EVENT_ALIVE);
    }
}

static void uct_monarch_handshake_dispatch(uct_monarch_conn_t *conn,
                                           const uct_monarch_msg_t *msg)
{
    static const uct_monarch_failure_t gone = {
            .status = UCS_ERR_ENDPOINT_TIMEOUT,
            .cause  = "the peer has restarted, or has closed this connection"};

    uct_monarch_conn_log(UCS_LOG_LEVEL_TRACE, conn, "received %s",
                         uct_monarch_msg_names[msg->type]);
    if (msg->type == UCT_MONARCH_MSG_GOODBYE) {
        __atomic_store_n(&conn->peer_has_left, 1, __ATOMIC_RELAXED);
    }

    if (msg->type == UCT_MONARCH_MSG_DISCONNECT) {
        uct_monarch_handshake_on_gone(conn, &gone);
    } else if (msg->type == UCT_MONARCH_MSG_CLOSED) {
        if (conn->handshake.question == UCT_MONARCH_MSG_DISCONNECT) {
            uct_monarch_handshake_on_gone(conn, &gone);
        }
    } else if (msg->type == UCT_MONARCH_MSG_RESUME) {
        uct_monarch_handshake_on_resume(conn, msg);
    } else if (uct_monarch_conn_has_stopped(conn) ||
               (conn->failure.status != UCS_OK)) {
        /* A late copy of the request may have overtaken the disconnect. */
        if ((msg->type == UCT_MONARCH_MSG_REPLY) &&
            (conn->handshake.question == UCT_MONARCH_MSG_DISCONNECT)) {
            uct_monarch_handshake_tell(conn, UCT_MONARCH_MSG_DISCONNECT);
        }
    } else if (msg->type == UCT_MONARCH_MSG_REQUEST) {
        if (conn->state == UCT_MONARCH_CONN_WAITING) {
            uct_monarch_handshake_tell_busy(conn);
        } else {
            uct_monarch_handshake_tell(conn, UCT_MONARCH_MSG_REPLY);
        }
    } else if ((msg->type == UCT_MONARCH_MSG_BUSY) ||
               (msg->type == UCT_MONARCH_MSG_EXHAUSTED)) {
        uct_monarch_handshake_on_busy(conn, msg);
    } else if (msg->type == UCT_MONARCH_MSG_LEAVE) {
        uct_monarch_handshake_tell(conn, UCT_MONARCH_MSG_LEAVING);
        uct_monarch_quota_dismiss(conn);
    } else if (msg->type == UCT_MONARCH_MSG_LEAVING) {
        if (conn->handshake.question == UCT_MONARCH_MSG_LEAVE) {
            conn->handshake.time_left =
                    uct_monarch_handshake_leave_time_left(conn);
        }
    } else if (msg->type == UCT_MONARCH_MSG_PROBE) {
        uct_monarch_handshake_tell(conn, UCT_MONARCH_MSG_ALIVE);
        if ((conn->role == UCT_MONARCH_CONN_PASSIVE) &&
            !uct_monarch_conn_must_resume(conn)) {
            uct_monarch_handshake_rest(conn);
        }
    } else if (msg->type == UCT_MONARCH_MSG_GOODBYE) {
        if (uct_monarch_conn_must_resume(conn)) {
            uct_monarch_conn_post_final(conn, NULL);
        }

        uct_monarch_conn_post(conn, UCT_MONARCH_CONN_EVENT_GOODBYE);
    } else if (conn->handshake.is_resuming) {
        if ((msg->type == UCT_MONARCH_MSG_RESUMED) ||
            (msg->type == UCT_MONARCH_MSG_ALIVE)) {
            uct_monarch_handshake_on_resumed(conn, msg);
        }
    } else {
        uct_monarch_handshake_on_answer(conn, msg);
    }
}

void uct_monarch_handshake_receive(uct_monarch_iface_t *iface,
                                   const uct_monarch_msg_t *msg)
{
    uct_monarch_conn_t *conn;

    uct_monarch_iface_lock(iface);
    conn = uct_monarch_handshake_find(iface, msg);
    if (msg->type == UCT_MONARCH_MSG_PING) {
        uct_monarch_handshake_decline(iface, msg, UCT_MONARCH_MSG_PONG, 0);
    } else if (conn != NULL) {
        uct_monarch_handshake_dispatch(conn, msg);
    } else if (msg->type == UCT_MONARCH_MSG_REQUEST) {
        uct_monarch_handshake_accept(iface, msg);
    } else if ((msg->type == UCT_MONARCH_MSG_REPLY) ||
               (msg->type == UCT_MONARCH_MSG_PROBE) ||
               (msg->type == UCT_MONARCH_MSG_LEAVE) ||
               (msg->type == UCT_MONARCH_MSG_RESUME)) {
        uct_monarch_handshake_decline(iface, msg, UCT_MONARCH_MSG_DISCONNECT,
                                      0);
    }

    if ((msg->type == UCT_MONARCH_MSG_DISCONNECT) &&
        (msg->role == UCT_MONARCH_CONN_PASSIVE) &&
        uct_monarch_handshake_knows_seats(iface, &msg->peer)) {
        uct_monarch_handshake_decline(iface, msg, UCT_MONARCH_MSG_CLOSED, 0);
    }

    uct_monarch_iface_unlock(iface);
}

void uct_monarch_handshake_delivered(uct_monarch_iface_t *iface,
                                     const uct_monarch_msg_t *msg,
                                     uct_monarch_delivery_t delivery,
                                     const uct_monarch_failure_t *failure)
{
    uct_monarch_conn_t *conn;

    uct_monarch_iface_lock(iface);
    conn = uct_monarch_handshake_find(iface, msg);
    if ((conn != NULL) && (delivery == UCT_MONARCH_DELIVERY_REFUSED)) {
        /* A target may ask a last question, and close in good order. */
        if ((conn->role == UCT_MONARCH_CONN_PASSIVE) ||
            (msg->type != UCT_MONARCH_MSG_ALIVE)) {
            uct_monarch_handshake_on_gone(conn, failure);
        }
    } else if ((conn != NULL) && (conn->handshake.question == msg->type)) {
        if (delivery == UCT_MONARCH_DELIVERY_DONE) {
            /* A process that is stopped does not answer, but it is alive. */
            if (msg->type == UCT_MONARCH_MSG_PROBE) {
                conn->handshake.time_left =
                        iface->handshake->times.probe_timeout;
            }
        } else if ((conn->role != UCT_MONARCH_CONN_PASSIVE) &&
                   ((msg->type != UCT_MONARCH_MSG_REQUEST) ||
                    (uct_monarch_conn_age(conn) >= iface->resume.timeout))) {
            uct_monarch_handshake_give_up(conn, failure);
        }
    }

    uct_monarch_iface_unlock(iface);
}
