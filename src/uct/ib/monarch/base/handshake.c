/* SPDX-License-Identifier: BSD-3-Clause */

/* The half of the handshake that asks, repeats and gives up. */

#include "base/question.h"
#include "base/quota.h"
#include "base/report.h"

/* Seconds for which a disconnect is repeated. */
#define UCT_MONARCH_HANDSHAKE_FAREWELL 10.0

/* Seconds without an answer after which a queue pair is tried instead. */
#define UCT_MONARCH_HANDSHAKE_DOUBT 2.0

/* Seconds until a resume is repeated: at first, and at last. */
#define UCT_MONARCH_HANDSHAKE_RESUME_FIRST 0.01
#define UCT_MONARCH_HANDSHAKE_RESUME_LAST  0.5

/* Resumes that an iface repeats each second, however many are interrupted. */
#define UCT_MONARCH_HANDSHAKE_RESUME_RATE 1000.0

const char *const uct_monarch_msg_names[] = {
        [UCT_MONARCH_MSG_REQUEST]    = "request",
        [UCT_MONARCH_MSG_REPLY]      = "reply",
        [UCT_MONARCH_MSG_REJECT]     = "reject",
        [UCT_MONARCH_MSG_PROBE]      = "probe",
        [UCT_MONARCH_MSG_ALIVE]      = "alive",
        [UCT_MONARCH_MSG_DISCONNECT] = "disconnect",
        [UCT_MONARCH_MSG_CLOSED]     = "closed",
        [UCT_MONARCH_MSG_BUSY]       = "busy",
        [UCT_MONARCH_MSG_EXHAUSTED]  = "exhausted",
        [UCT_MONARCH_MSG_LEAVING]    = "leaving",
        [UCT_MONARCH_MSG_PONG]       = "pong",
        [UCT_MONARCH_MSG_LEAVE]      = "leave",
        [UCT_MONARCH_MSG_PING]       = "ping",
        [UCT_MONARCH_MSG_GOODBYE]    = "goodbye",
        [UCT_MONARCH_MSG_RESUME]     = "resume",
        [UCT_MONARCH_MSG_RESUMED]    = "resumed"};

int uct_monarch_handshake_knows_seats(const uct_monarch_iface_t *iface,
                                      const uct_monarch_peer_t *peer)
{
    const uct_monarch_handshake_ops_t *ops = iface->handshake->ops;

    return (ops->knows_seats != NULL) && ops->knows_seats(peer);
}

void uct_monarch_handshake_tell(const uct_monarch_conn_t *conn,
                                uct_monarch_msg_type_t type)
{
    uct_monarch_msg_t msg = {.type = type,
                             .role = conn->role,
                             .peer = conn->peer,
                             .id   = conn->handshake.id};

    uct_monarch_conn_log(UCS_LOG_LEVEL_TRACE, conn, "sends %s",
                         uct_monarch_msg_names[type]);
    conn->iface->handshake->ops->send(conn->iface, &msg, conn);
}

void uct_monarch_handshake_decline(uct_monarch_iface_t *iface,
                                   const uct_monarch_msg_t *msg,
                                   uct_monarch_msg_type_t type, unsigned reason)
{
    uct_monarch_msg_t answer = *msg;

    answer.type   = type;
    answer.reason = reason;
    iface->handshake->ops->send(iface, &answer, NULL);
}

static void uct_monarch_handshake_ask(uct_monarch_conn_t *conn,
                                      uct_monarch_msg_type_t question,
                                      double interval, double time_left)
{
    conn->handshake.question  = question;
    conn->handshake.interval  = fmin(interval, time_left / 4);
    conn->handshake.time_left = time_left;
    uct_monarch_conn_set_deadline(conn,
                                  uct_monarch_now() + conn->handshake.interval);
    uct_monarch_handshake_tell(conn, question);
}

void uct_monarch_handshake_rest(uct_monarch_conn_t *conn)
{
    conn->handshake.question    = UCT_MONARCH_MSG_NONE;
    conn->handshake.is_resuming = 0;
    uct_monarch_conn_set_deadline(
            conn, (conn->role != UCT_MONARCH_CONN_PASSIVE) ?
                          INFINITY :
                  uct_monarch_quota_is_asked(conn) ?
                          uct_monarch_now() :
                          (uct_monarch_now() +
                           conn->iface->handshake->times.probe_interval));
}

/* Returns whether an active connection has an id now. */
static int uct_monarch_handshake_name(uct_monarch_conn_t *conn)
{
    uct_monarch_handshake_t *handshake = conn->iface->handshake;
    uint64_t id;

    while (!conn->handshake.is_known) {
        id = ++handshake->last_id & handshake->ops->id_mask;
        if ((id != 0) &&
            (uct_monarch_handshake_add(conn, id) == UCS_KH_PUT_FAILED)) {
            return 0;
        }
    }

    return 1;
}

void uct_monarch_handshake_begin(uct_monarch_conn_t *conn)
{
    uct_monarch_handshake_t *handshake = conn->iface->handshake;
    double timeout                     = handshake->times.connect_timeout;

    if (uct_monarch_handshake_name(conn)) {
        conn->handshake.was_answered = 0;
        uct_monarch_handshake_ask(
                conn, UCT_MONARCH_MSG_REQUEST, handshake->ops->first_repeat,
                fmax(timeout - conn->ep->waited,
                     fmin(timeout, UCT_MONARCH_HANDSHAKE_DOUBT)));
    }
}

float uct_monarch_handshake_waited(const uct_monarch_conn_t *conn)
{
    double timeout = conn->iface->handshake->times.connect_timeout;
    double waited  = conn->ep->waited + uct_monarch_conn_age(conn);

    if (__atomic_load_n(&conn->peer_has_left, __ATOMIC_RELAXED)) {
        return (float)timeout;
    } else if (conn->state != UCT_MONARCH_CONN_CONNECTING) {
        return 0;
    }

    return (float)(conn->handshake.was_answered ? fmin(waited, timeout / 2) :
                                                  waited);
}

int uct_monarch_handshake_ping(uct_monarch_conn_t *conn)
{
    if (!uct_monarch_handshake_knows_seats(conn->iface, &conn->peer)) {
        return 0;
    }

    if ((conn->handshake.question == UCT_MONARCH_MSG_NONE) &&
        uct_monarch_handshake_name(conn)) {
        uct_monarch_handshake_ask(conn, UCT_MONARCH_MSG_PING,
                                  conn->iface->handshake->ops->first_repeat,
                                  UCT_MONARCH_HANDSHAKE_DOUBT);
    }

    return 1;
}

void uct_monarch_handshake_probe(uct_monarch_conn_t *conn)
{
    const uct_monarch_handshake_t *handshake = conn->iface->handshake;

    if (uct_monarch_conn_is_ready(conn) && conn->handshake.is_known &&
        (conn->handshake.question == UCT_MONARCH_MSG_NONE)) {
        uct_monarch_handshake_ask(conn, UCT_MONARCH_MSG_PROBE,
                                  (conn->role == UCT_MONARCH_CONN_PASSIVE) ?
                                          handshake->times.probe_interval :
                                          handshake->ops->first_repeat,
                                  handshake->times.probe_timeout);
    }
}

void uct_monarch_handshake_pair(uct_monarch_conn_t *conn, uint64_t id)
{
    uct_monarch_handshake_add(conn, id);
}

/* The more there are, the longer each waits, and no two wait in step. */
static double
uct_monarch_handshake_resume_interval(const uct_monarch_conn_t *conn,
                                      double least)
{
    double spread = conn->iface->resume.num_interrupted /
                    UCT_MONARCH_HANDSHAKE_RESUME_RATE;

    return fmin(fmax(least, spread * (0.5 + ((double)(conn->qpn % 101) / 100))),
                conn->iface->resume.timeout / 4);
}

double uct_monarch_handshake_resume_time_left(const uct_monarch_conn_t *conn)
{
    const uct_monarch_iface_t *iface = conn->iface;

    return (conn->role == UCT_MONARCH_CONN_PASSIVE) ?
                   fmax(iface->resume.timeout,
                        iface->handshake->times.probe_timeout) :
                   iface->resume.timeout;
}

void uct_monarch_handshake_resume(uct_monarch_conn_t *conn)
{
    conn->handshake.is_resuming = 1;
    uct_monarch_handshake_ask(conn, UCT_MONARCH_MSG_RESUME,
                              uct_monarch_handshake_resume_interval(
                                      conn, UCT_MONARCH_HANDSHAKE_RESUME_FIRST),
                              uct_monarch_handshake_resume_time_left(conn));
}

void uct_monarch_handshake_resumed(uct_monarch_conn_t *conn)
{
    uct_monarch_handshake_rest(conn);
}

/* Not to a host that may be gone, if it never answered or ARP would block. */
static int uct_monarch_handshake_must_tell(const uct_monarch_conn_t *conn)
{
    return (conn->role == UCT_MONARCH_CONN_ACTIVE) && (conn->qpn != 0) &&
           ((conn->failure.status != UCS_ERR_ENDPOINT_TIMEOUT) ||
            (conn->handshake.was_answered &&
             !uct_monarch_port_is_roce(&conn->iface->port)));
}

/* Tells the peer, if at all, only once. */
static void uct_monarch_handshake_drop(uct_monarch_conn_t *conn)
{
    if (uct_monarch_handshake_must_tell(conn)) {
        uct_monarch_handshake_tell(conn, UCT_MONARCH_MSG_DISCONNECT);
    } else if ((conn->role == UCT_MONARCH_CONN_PAIRED) &&
               (conn->peer.control_qpn != 0) && !conn->peer_has_left &&
               ((conn->failure.status == UCS_OK) ||
                (conn->failure.status == UCS_ERR_CANCELED))) {
        uct_monarch_handshake_tell(conn, UCT_MONARCH_MSG_GOODBYE);
    }

    uct_monarch_handshake_remove(conn);
}

void uct_monarch_handshake_end(uct_monarch_conn_t *conn)
{
    if (!conn->handshake.is_known ||
        (conn->handshake.question == UCT_MONARCH_MSG_DISCONNECT)) {
        return;
    }

    if (uct_monarch_handshake_must_tell(conn) &&
        uct_monarch_handshake_knows_seats(conn->iface, &conn->peer) &&
        conn->handshake.was_answered &&
        !__atomic_load_n(&conn->peer_has_left, __ATOMIC_RELAXED)) {
        conn->handshake.is_resuming = 0;
        uct_monarch_handshake_ask(conn, UCT_MONARCH_MSG_DISCONNECT,
                                  conn->iface->handshake->ops->first_repeat,
                                  UCT_MONARCH_HANDSHAKE_FAREWELL);
    } else {
        uct_monarch_handshake_drop(conn);
    }
}

void uct_monarch_handshake_on_gone(uct_monarch_conn_t *conn,
                                   const uct_monarch_failure_t *failure)
{
    uct_monarch_handshake_remove(conn);
    if (uct_monarch_conn_must_resume(conn)) {
        uct_monarch_conn_post_final(
                conn,
                "the peer has restarted, has closed this connection, or cannot resume");
    } else {
        uct_monarch_conn_post_failure(conn, failure);
    }

    if (conn->role != UCT_MONARCH_CONN_PASSIVE) {
        uct_monarch_conn_post(conn, UCT_MONARCH_CONN_EVENT_QUEUE);
        return;
    }

    uct_monarch_quota_stop(conn);
    if (conn->state == UCT_MONARCH_CONN_WAITING) {
        uct_monarch_conn_set_state(conn, UCT_MONARCH_CONN_STOPPING);
    }
}

void uct_monarch_handshake_give_up(uct_monarch_conn_t *conn,
                                   const uct_monarch_failure_t *failure)
{
    uct_monarch_msg_type_t question = conn->handshake.question;

    uct_monarch_handshake_rest(conn);
    if ((question == UCT_MONARCH_MSG_DISCONNECT) ||
        (question == UCT_MONARCH_MSG_LEAVE)) {
        uct_monarch_handshake_on_gone(conn, failure);
    } else if (question == UCT_MONARCH_MSG_REQUEST) {
        uct_monarch_conn_post_failure(conn, failure);
    } else if (question == UCT_MONARCH_MSG_RESUME) {
        uct_monarch_conn_post_final(
                conn,
                "the peer did not answer within UCX_MONARCH_RESUME_TIMEOUT");
    } else {
        uct_monarch_conn_post(conn, UCT_MONARCH_CONN_EVENT_SILENCE);
    }
}

/* However short CONNECT_TIMEOUT is, a few lost datagrams must not be enough. */
float uct_monarch_handshake_leave_time_left(const uct_monarch_conn_t *conn)
{
    return (float)fmax(conn->iface->handshake->times.connect_timeout / 2,
                       2 * UCT_MONARCH_HANDSHAKE_DOUBT);
}

/*
 * The time left is spent by asking, not by the clock. So the time for which
 * this process is suspended, or short of the processor, is not held against a
 * peer.
 */
int uct_monarch_handshake_expire(uct_monarch_conn_t *conn, double now)
{
    static const uct_monarch_failure_t timeout = {
            .status = UCS_ERR_ENDPOINT_TIMEOUT,
            .cause  = "the handshake was not answered: the peer has exited or "
                      "the network is down (see UCX_MONARCH_CONNECT_TIMEOUT)"};
    uct_monarch_iface_t *iface = conn->iface;
    float *interval            = &conn->handshake.interval;
    int is_ending = (conn->handshake.question == UCT_MONARCH_MSG_DISCONNECT);

    if (!is_ending &&
        (!conn->handshake.is_known || (conn->failure.status != UCS_OK) ||
         (uct_monarch_conn_must_resume(conn) &&
          !conn->handshake.is_resuming))) {
        return 0;
    } else if ((conn->role == UCT_MONARCH_CONN_PASSIVE) &&
               uct_monarch_quota_is_asked(conn) &&
               !conn->handshake.is_resuming &&
               (conn->handshake.question != UCT_MONARCH_MSG_LEAVE)) {
        uct_monarch_handshake_ask(conn, UCT_MONARCH_MSG_LEAVE,
                                  iface->handshake->ops->first_repeat,
                                  uct_monarch_handshake_leave_time_left(conn));
        return 1;
    } else if (conn->handshake.question == UCT_MONARCH_MSG_NONE) {
        if (conn->role != UCT_MONARCH_CONN_PASSIVE) {
            return 0;
        }

        uct_monarch_handshake_probe(conn);
        return 1;
    }

    conn->handshake.time_left -= *interval;
    if (conn->handshake.time_left <= 0) {
        uct_monarch_handshake_give_up(conn, &timeout);
        return 1;
    }

    *interval = fmax(*interval,
                     fmin(2 * *interval, iface->handshake->ops->last_repeat));
    if (conn->handshake.is_resuming) {
        *interval = uct_monarch_handshake_resume_interval(
                conn, fmin(*interval, UCT_MONARCH_HANDSHAKE_RESUME_LAST));
    }

    *interval = fminf(*interval, conn->handshake.time_left);
    uct_monarch_conn_set_deadline(conn, now + *interval);
    if (!uct_monarch_control_is_congested(iface->control, &conn->peer)) {
        uct_monarch_handshake_tell(conn, conn->handshake.question);
    }

    /* The queue pair can tell much sooner that its initiator has crashed. */
    if ((conn->handshake.question == UCT_MONARCH_MSG_LEAVE) &&
        (conn->handshake.time_left + UCT_MONARCH_HANDSHAKE_DOUBT <
         uct_monarch_handshake_leave_time_left(conn))) {
        uct_monarch_conn_post(conn, UCT_MONARCH_CONN_EVENT_SILENCE);
    }

    return !is_ending;
}

ucs_status_t
uct_monarch_handshake_open(uct_monarch_iface_t *iface,
                           const uct_monarch_handshake_ops_t *ops,
                           const uct_monarch_handshake_times_t *times)
{
    uct_monarch_handshake_t *handshake =
            ucs_calloc(1, sizeof(*handshake), "monarch_handshake");
    ucs_status_t status;

    if (handshake == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_monarch_control_open(iface, &ops->control);
    if (status != UCS_OK) {
        ucs_free(handshake);
        return status;
    }

    handshake->ops   = ops;
    handshake->times = *times;
    handshake->times.connect_timeout =
            fmax(times->connect_timeout, iface->resume.least_wait);
    iface->handshake = handshake;
    return UCS_OK;
}

void uct_monarch_handshake_close(uct_monarch_iface_t *iface)
{
    uct_monarch_handshake_t *handshake = iface->handshake;
    uct_monarch_conn_t *conn;

    uct_monarch_iface_lock(iface);
    kh_foreach_value(&handshake->conns, conn, {
        if (conn->role == UCT_MONARCH_CONN_PASSIVE) {
            uct_monarch_handshake_tell(conn, UCT_MONARCH_MSG_GOODBYE);
        }

        uct_monarch_handshake_drop(conn);
    });
    uct_monarch_iface_unlock(iface);

    uct_monarch_control_close(iface->control);
    kh_destroy_inplace(uct_monarch_conns, &handshake->conns);
    ucs_free(handshake);
    iface->control   = NULL;
    iface->handshake = NULL;
}
