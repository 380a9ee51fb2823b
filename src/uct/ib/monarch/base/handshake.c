/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/handshake.h"
#include "base/quota.h"
#include "base/report.h"

/* Seconds for which a disconnect is repeated. */
#define UCT_MONARCH_HANDSHAKE_FAREWELL 10.0

/* Seconds without an answer after which a queue pair is tried instead. */
#define UCT_MONARCH_HANDSHAKE_DOUBT 2.0

/* Requests that are admitted before other work gets the async thread. */
#define UCT_MONARCH_HANDSHAKE_BATCH 16

/* Seconds until a resume is repeated: at first, and at last. */
#define UCT_MONARCH_HANDSHAKE_RESUME_FIRST 0.01
#define UCT_MONARCH_HANDSHAKE_RESUME_LAST  0.5

/* Resumes that an iface repeats each second, however many are interrupted. */
#define UCT_MONARCH_HANDSHAKE_RESUME_RATE 1000.0

/* Only a passive end has a cookie here. The others go by their ids alone. */
typedef struct {
    uint64_t cookie;
    uint64_t id;
    uct_monarch_conn_role_t role;
} uct_monarch_handshake_key_t;

#define uct_monarch_handshake_hash(_key) \
    kh_int64_hash_func((_key).cookie + (_key).id)

#define uct_monarch_handshake_equal(_a, _b) \
    (((_a).cookie == (_b).cookie) && ((_a).id == (_b).id) && \
     ((_a).role == (_b).role))

KHASH_INIT(uct_monarch_conns, uct_monarch_handshake_key_t, uct_monarch_conn_t *,
           1, uct_monarch_handshake_hash, uct_monarch_handshake_equal)

struct uct_monarch_handshake {
    const uct_monarch_handshake_ops_t *ops;
    uct_monarch_handshake_times_t times;
    khash_t(uct_monarch_conns) conns;
    uint64_t last_id;
    unsigned num_accepted;
};

static const char *const uct_monarch_msg_names[] = {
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

static uct_monarch_handshake_key_t
uct_monarch_handshake_key(uct_monarch_conn_role_t role,
                          const uct_monarch_peer_t *peer, uint64_t id)
{
    return (uct_monarch_handshake_key_t){
            (role == UCT_MONARCH_CONN_PASSIVE) ? peer->cookie : 0, id, role};
}

static uct_monarch_conn_t *
uct_monarch_handshake_find(const uct_monarch_iface_t *iface,
                           const uct_monarch_msg_t *msg)
{
    const khash_t(uct_monarch_conns) *conns = &iface->handshake->conns;
    khiter_t iter =
            kh_get(uct_monarch_conns, conns,
                   uct_monarch_handshake_key(msg->role, &msg->peer, msg->id));
    uct_monarch_conn_t *conn;

    if (iter == kh_end(conns)) {
        return NULL;
    }

    /* An endpoint address has no room for these. */
    conn = kh_value(conns, iter);
    if ((conn->role == UCT_MONARCH_CONN_PAIRED) &&
        (conn->peer.control_qpn == 0)) {
        conn->peer.control_qpn = msg->peer.control_qpn;
        conn->peer.cookie      = msg->peer.cookie;
    }

    return (conn->peer.cookie == msg->peer.cookie) ? conn : NULL;
}

uct_monarch_conn_t *
uct_monarch_handshake_find_active(uct_monarch_iface_t *iface, uint64_t id)
{
    const khash_t(uct_monarch_conns) *conns = &iface->handshake->conns;
    uct_monarch_conn_t *conn;
    khiter_t iter;

    uct_monarch_iface_lock(iface);
    iter = kh_get(uct_monarch_conns, conns,
                  (uct_monarch_handshake_key_t){.id = id});
    conn = (iter != kh_end(conns)) ? kh_value(conns, iter) : NULL;
    uct_monarch_iface_unlock(iface);
    return conn;
}

/* Returns what kh_put says. If memory is short, the connection fails. */
static int uct_monarch_handshake_add(uct_monarch_conn_t *conn, uint64_t id)
{
    uct_monarch_handshake_t *handshake = conn->iface->handshake;
    khiter_t iter;
    int result;

    iter = kh_put(uct_monarch_conns, &handshake->conns,
                  uct_monarch_handshake_key(conn->role, &conn->peer, id),
                  &result);
    if (result == UCS_KH_PUT_FAILED) {
        uct_monarch_conn_post_failure(
                conn, &(uct_monarch_failure_t){.status = UCS_ERR_NO_MEMORY,
                                               .cause  = "out of memory"});
    } else if (result != UCS_KH_PUT_KEY_PRESENT) {
        kh_value(&handshake->conns, iter) = conn;
        conn->handshake.id                = id;
        conn->handshake.is_known          = 1;
        handshake->num_accepted += (conn->role == UCT_MONARCH_CONN_PASSIVE);
    }

    return result;
}

static void uct_monarch_handshake_remove(uct_monarch_conn_t *conn)
{
    uct_monarch_handshake_t *handshake = conn->iface->handshake;

    kh_del(uct_monarch_conns, &handshake->conns,
           kh_get(uct_monarch_conns, &handshake->conns,
                  uct_monarch_handshake_key(conn->role, &conn->peer,
                                            conn->handshake.id)));
    conn->handshake.is_known    = 0;
    conn->handshake.is_resuming = 0;
    conn->handshake.question    = UCT_MONARCH_MSG_NONE;
    handshake->num_accepted -= (conn->role == UCT_MONARCH_CONN_PASSIVE);
}

static int uct_monarch_handshake_knows_seats(const uct_monarch_iface_t *iface,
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

/* Answers a message that no connection stands behind. */
static void uct_monarch_handshake_decline(uct_monarch_iface_t *iface,
                                          const uct_monarch_msg_t *msg,
                                          uct_monarch_msg_type_t type,
                                          unsigned reason)
{
    uct_monarch_msg_t answer = *msg;

    answer.type   = type;
    answer.reason = reason;
    iface->handshake->ops->send(iface, &answer, NULL);
}

static void uct_monarch_handshake_ask(uct_monarch_conn_t *conn,
                                      uct_monarch_msg_type_t question,
                                      double interval, double patience)
{
    conn->handshake.question = question;
    conn->handshake.interval = fmin(interval, patience / 4);
    conn->handshake.patience = patience;
    uct_monarch_conn_set_deadline(conn,
                                  uct_monarch_now() + conn->handshake.interval);
    uct_monarch_handshake_tell(conn, question);
}

/* The question is over. A passive end asks the next one by itself. */
static void uct_monarch_handshake_rest(uct_monarch_conn_t *conn)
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

void uct_monarch_handshake_resume(uct_monarch_conn_t *conn)
{
    conn->handshake.is_resuming = 1;
    uct_monarch_handshake_ask(conn, UCT_MONARCH_MSG_RESUME,
                              uct_monarch_handshake_resume_interval(
                                      conn, UCT_MONARCH_HANDSHAKE_RESUME_FIRST),
                              conn->iface->resume.timeout);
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

/* Its place is free at once, though its queues take a while to go. */
static void uct_monarch_handshake_on_gone(uct_monarch_conn_t *conn,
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

static void uct_monarch_handshake_give_up(uct_monarch_conn_t *conn,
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

/* Half of the time, so that whoever waits for the seat can still have it. */
static float
uct_monarch_handshake_leave_patience(const uct_monarch_conn_t *conn)
{
    return (float)conn->iface->handshake->times.connect_timeout / 2;
}

/*
 * Patience is spent by asking, not by the clock. So the time for which this
 * process is suspended, or short of the processor, is not held against a peer.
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
                                  uct_monarch_handshake_leave_patience(conn));
        return 1;
    } else if (conn->handshake.question == UCT_MONARCH_MSG_NONE) {
        if (conn->role != UCT_MONARCH_CONN_PASSIVE) {
            return 0;
        }

        uct_monarch_handshake_probe(conn);
        return 1;
    }

    conn->handshake.patience -= *interval;
    if (conn->handshake.patience <= 0) {
        uct_monarch_handshake_give_up(conn, &timeout);
        return 1;
    }

    *interval = fmax(*interval,
                     fmin(2 * *interval, iface->handshake->ops->last_repeat));
    if (conn->handshake.is_resuming) {
        *interval = uct_monarch_handshake_resume_interval(
                conn, fmin(*interval, UCT_MONARCH_HANDSHAKE_RESUME_LAST));
    }

    *interval = fminf(*interval, conn->handshake.patience);
    uct_monarch_conn_set_deadline(conn, now + *interval);
    if (!uct_monarch_control_is_congested(iface->control, &conn->peer)) {
        uct_monarch_handshake_tell(conn, conn->handshake.question);
    }

    /* The queue pair can tell much sooner that its initiator has crashed. */
    if ((conn->handshake.question == UCT_MONARCH_MSG_LEAVE) &&
        (conn->handshake.patience + UCT_MONARCH_HANDSHAKE_DOUBT <
         uct_monarch_handshake_leave_patience(conn))) {
        uct_monarch_conn_post(conn, UCT_MONARCH_CONN_EVENT_SILENCE);
    }

    return !is_ending;
}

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
    conn->handshake.patience     = iface->handshake->times.connect_timeout;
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

    conn->handshake.patience = conn->iface->resume.timeout;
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
                              .status = UCS_ERR_ENDPOINT_TIMEOUT,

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
            conn->handshake.patience =
                    uct_monarch_handshake_leave_patience(conn);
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
        uct_monarch_handshake_on_gone(conn, failure);
    } else if ((conn != NULL) && (conn->handshake.question == msg->type)) {
        if (delivery == UCT_MONARCH_DELIVERY_DONE) {
            /* A process that is stopped does not answer, but it is alive. */
            if (msg->type == UCT_MONARCH_MSG_PROBE) {
                conn->handshake.patience =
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

unsigned uct_monarch_handshake_num_accepted(const uct_monarch_iface_t *iface)
{
    return (iface->handshake != NULL) ? iface->handshake->num_accepted : 0;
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
