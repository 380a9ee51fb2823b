/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/conn/handshake.h"
#include "base/report.h"
#include "device/error.h"
#include "rc/conn/connect.h"
#include "rc/conn/evict.h"
#include "rc/conn/options.h"
#include "rc/conn/pair.h"
#include "rc/conn/resume.h"
#include "rc/queue/psn_test.h"
#include "rc/queue/ud.h"

/* Probes that an initiator may miss before the queue pair itself is tried. */
#define UCT_MONARCH_RC_MISSED_PROBES 10

/* What the handshake passes back as the body of a message that has arrived. */
typedef struct {
    uct_monarch_rc_long_message_t whole;
    unsigned gid_index; /* for a resume: that of the way to its sender */
} uct_monarch_rc_body_t;

static uint64_t uct_monarch_rc_cookie(const uct_monarch_iface_t *iface)
{
    return ((uint64_t)uct_monarch_iface_md(iface)->cookie << 32) |
           ((const uct_monarch_rc_iface_t *)iface)->cookie;
}

static void uct_monarch_rc_send_message(uct_monarch_iface_t *iface,
                                        const uct_monarch_peer_t *peer,
                                        const uct_monarch_rc_message_t *message,
                                        const uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_long_message_t whole = {*message};
    size_t length                       = sizeof(*message);

    UCS_STATIC_ASSERT(sizeof(whole) <= UCT_MONARCH_CONTROL_MAX_MESSAGE);
    if ((message->type <= UCT_MONARCH_RC_REPLY) &&
        (uct_monarch_address_order(&peer->port) !=
         UCT_MONARCH_ORDER_UNSTATED)) {
        whole.options = conn->options;
        whole.origin  = uct_monarch_origin_here();
        length        = sizeof(whole);
    }

    uct_monarch_control_send(iface->control, peer, &whole, length);
}

/* The first release knows none of these, but for a target's goodbye. */
static void uct_monarch_rc_add_resume(uct_monarch_rc_message_t *message,
                                      const uct_monarch_msg_t *msg,
                                      const uct_monarch_rc_conn_t *conn)
{
    static const uint8_t opposites[] = {
            [UCT_MONARCH_CONN_ACTIVE]  = UCT_MONARCH_CONN_PASSIVE,
            [UCT_MONARCH_CONN_PASSIVE] = UCT_MONARCH_CONN_ACTIVE,
            [UCT_MONARCH_CONN_PAIRED]  = UCT_MONARCH_CONN_PAIRED};
    const uct_monarch_rc_body_t *asked = msg->body;

    message->detail = opposites[msg->role];
    if (msg->role == UCT_MONARCH_CONN_PAIRED) {
        message->source_cookie &= htole64(UINT32_MAX);
    }

    if (msg->type == UCT_MONARCH_MSG_RESUME) {
        uct_monarch_rc_resume_pack_question(&conn->resume, &message->resume);
    } else if (msg->type == UCT_MONARCH_MSG_RESUMED) {
        uct_monarch_rc_resume_pack_answer(&conn->resume, &message->resume);
    } else if (msg->type == UCT_MONARCH_MSG_DISCONNECT) {
        /* In the name of the iface that was asked, which may be an earlier one.
         */
        message->type           = UCT_MONARCH_RC_RESUMED;
        message->resume.verdict = UCT_MONARCH_RC_VERDICT_GONE;
        message->source_cookie  = asked->whole.super.target_cookie;
    }
}

static int uct_monarch_rc_declines_resume(const uct_monarch_msg_t *msg)
{
    const uct_monarch_rc_body_t *asked = msg->body;

    return (asked != NULL) &&
           (asked->whole.super.type == UCT_MONARCH_RC_RESUME);
}

static void uct_monarch_rc_handshake_send(uct_monarch_iface_t *iface,
                                          const uct_monarch_msg_t *msg,
                                          const uct_monarch_conn_t *base_conn)
{
    static const uint8_t types[] = {
            [UCT_MONARCH_MSG_REQUEST]    = UCT_MONARCH_RC_REQUEST,
            [UCT_MONARCH_MSG_REPLY]      = UCT_MONARCH_RC_REPLY,
            [UCT_MONARCH_MSG_REJECT]     = UCT_MONARCH_RC_REJECT,
            [UCT_MONARCH_MSG_PROBE]      = UCT_MONARCH_RC_REPLY,
            [UCT_MONARCH_MSG_DISCONNECT] = UCT_MONARCH_RC_DISCONNECT,
            [UCT_MONARCH_MSG_CLOSED]     = UCT_MONARCH_RC_CLOSED,
            [UCT_MONARCH_MSG_BUSY]       = UCT_MONARCH_RC_BUSY,
            [UCT_MONARCH_MSG_EXHAUSTED]  = UCT_MONARCH_RC_EXHAUSTED,
            [UCT_MONARCH_MSG_LEAVE]      = UCT_MONARCH_RC_LEAVE,
            [UCT_MONARCH_MSG_LEAVING]    = UCT_MONARCH_RC_LEAVING,
            [UCT_MONARCH_MSG_PING]       = UCT_MONARCH_RC_PING,
            [UCT_MONARCH_MSG_PONG]       = UCT_MONARCH_RC_PONG,
            [UCT_MONARCH_MSG_GOODBYE]    = UCT_MONARCH_RC_GOODBYE,
            [UCT_MONARCH_MSG_RESUME]     = UCT_MONARCH_RC_RESUME,
            [UCT_MONARCH_MSG_RESUMED]    = UCT_MONARCH_RC_RESUMED};
    const uct_monarch_rc_conn_t *conn =
            (const uct_monarch_rc_conn_t *)base_conn;
    uct_monarch_rc_message_t message = {
            .version       = UCT_MONARCH_RC_VERSION,
            .type          = types[msg->type],
            .detail        = msg->reason,
            .target_cookie = htole64(msg->peer.cookie),
            .source_cookie = htole64(uct_monarch_rc_cookie(iface)),
            .id            = htole64(msg->id),
            .source_port   = iface->port.address};

    uct_monarch_rc_pack_qpn(message.source_qpn,
                            uct_monarch_control_qpn(iface->control));
    if (message.type <= UCT_MONARCH_RC_REPLY) {
        message.detail = conn->path_index;
        uct_monarch_rc_conn_offer(conn, &message.offer);
    } else if ((message.type >= UCT_MONARCH_RC_GOODBYE) ||
               uct_monarch_rc_declines_resume(msg)) {
        uct_monarch_rc_add_resume(&message, msg, conn);
    }

    uct_monarch_rc_send_message(iface, &msg->peer, &message, conn);

    /* The first is answered if the connection is gone, and this one always. */
    if (msg->type == UCT_MONARCH_MSG_PROBE) {
        message.id = htole64(msg->id | UCT_MONARCH_RC_ID_ECHO);
        uct_monarch_rc_send_message(iface, &msg->peer, &message, conn);
    }
}

static const char *uct_monarch_rc_rejection(unsigned reason)
{
    switch (reason) {
    case UCT_MONARCH_RC_REJECT_LIMIT:
        return "the peer has as many connections as its "
               "UCX_MONARCH_MAX_PASSIVE_QPS allows";
    case UCT_MONARCH_RC_REJECT_TAGS:
        return UCT_MONARCH_RC_TAGS_DIFFER;
    case UCT_MONARCH_RC_REJECT_PINNED:
        return "the peer has reached its UCX_MONARCH_MAX_QPS with connections "
               "that cannot be evicted";
    default:
        return "the peer could not make a queue pair (see its max_qp in "
               "'ibv_devinfo -v', and its 'ulimit -l')";
    }
}

/* Returns whether a resume, or a verdict, can be acted on. Else it is repeated.
 */
static int uct_monarch_rc_prepare_resume(uct_monarch_iface_t *iface,
                                         uct_monarch_rc_body_t *body)
{
    const uct_monarch_rc_message_t *message = &body->whole.super;
    struct ibv_ah_attr path;

    if ((iface->resume.timeout == 0) || (message->resume.question == 0) ||
        !uct_monarch_port_reaches_itself(&iface->port)) {
        return 1;
    } else if (uct_monarch_port_path(&iface->port, &message->source_port, 0,
                                     &path) != NULL) {
        return 0;
    }

    body->gid_index = path.grh.sgid_index;
    return uct_monarch_rc_psn_test(
            ucs_derived_of(iface, uct_monarch_rc_iface_t));
}

static void uct_monarch_rc_handshake_arrived(uct_monarch_iface_t *iface,
                                             const void *data, size_t length)
{
    static const uint8_t types[] = {
            [UCT_MONARCH_RC_REQUEST]    = UCT_MONARCH_MSG_REQUEST,
            [UCT_MONARCH_RC_REPLY]      = UCT_MONARCH_MSG_REPLY,
            [UCT_MONARCH_RC_REJECT]     = UCT_MONARCH_MSG_REJECT,
            [UCT_MONARCH_RC_DISCONNECT] = UCT_MONARCH_MSG_DISCONNECT,
            [UCT_MONARCH_RC_CLOSED]     = UCT_MONARCH_MSG_CLOSED,
            [UCT_MONARCH_RC_BUSY]       = UCT_MONARCH_MSG_BUSY,
            [UCT_MONARCH_RC_EXHAUSTED]  = UCT_MONARCH_MSG_EXHAUSTED,
            [UCT_MONARCH_RC_LEAVE]      = UCT_MONARCH_MSG_LEAVE,
            [UCT_MONARCH_RC_LEAVING]    = UCT_MONARCH_MSG_LEAVING,
            [UCT_MONARCH_RC_PING]       = UCT_MONARCH_MSG_PING,
            [UCT_MONARCH_RC_PONG]       = UCT_MONARCH_MSG_PONG,
            [UCT_MONARCH_RC_GOODBYE]    = UCT_MONARCH_MSG_GOODBYE,
            [UCT_MONARCH_RC_RESUME]     = UCT_MONARCH_MSG_RESUME,
            [UCT_MONARCH_RC_RESUMED]    = UCT_MONARCH_MSG_RESUMED};
    uct_monarch_rc_body_t body = {0};
    int is_ours;
    uct_monarch_rc_message_t message;
    uct_monarch_route_t route;
    uct_monarch_msg_t msg;

    if (!uct_monarch_rc_unpack_message(&message, data, length,
                                       uct_monarch_rc_cookie(iface),
                                       &is_ours) ||
        (!is_ours && (message.type != UCT_MONARCH_RC_RESUME)) ||
        uct_monarch_address_route(&iface->port.address, &message.source_port,
                                  &route)) {
        return;
    }

    memcpy(&body.whole, data, ucs_min(length, sizeof(body.whole)));
    msg = (uct_monarch_msg_t){
            .type   = types[message.type],
            .role   = (message.type >= UCT_MONARCH_RC_GOODBYE) ?
                              message.detail :
                      ((message.type == UCT_MONARCH_RC_REQUEST) ||
                     (message.type == UCT_MONARCH_RC_DISCONNECT)) ?
                              UCT_MONARCH_CONN_PASSIVE :
                              UCT_MONARCH_CONN_ACTIVE,
            .peer   = {.cookie = le64toh(message.source_cookie),
                       .control_qpn =
                               uct_monarch_rc_unpack_qpn(message.source_qpn),
                       .port = message.source_port},
            .id     = le64toh(message.id),
            .body   = &body,
            .origin = body.whole.origin,
            .cause  = uct_monarch_rc_rejection(message.detail)};
    if ((msg.type == UCT_MONARCH_MSG_DISCONNECT) &&
        (msg.id & UCT_MONARCH_RC_ID_ECHO)) {
        msg.type = UCT_MONARCH_MSG_ALIVE;
        msg.id &= ~UCT_MONARCH_RC_ID_ECHO;
    } else if ((msg.type == UCT_MONARCH_MSG_RESUMED) &&
               (message.resume.verdict == UCT_MONARCH_RC_VERDICT_GONE)) {
        msg.type = UCT_MONARCH_MSG_DISCONNECT;
    }

    if (msg.role == UCT_MONARCH_CONN_PAIRED) {
        msg.id = uct_monarch_rc_pair_mirror(msg.id);
    }

    if (!is_ours) {
        msg.type = UCT_MONARCH_MSG_DISCONNECT;
        uct_monarch_iface_lock(iface);
        uct_monarch_rc_handshake_send(iface, &msg, NULL);
        uct_monarch_iface_unlock(iface);
    } else if ((msg.type < UCT_MONARCH_MSG_RESUME) ||
               uct_monarch_rc_prepare_resume(iface, &body)) {
        uct_monarch_handshake_receive(iface, &msg);
    }
}

/* A way may yet open, but a shortage here is not to be blamed on the peer. */
static void
uct_monarch_rc_handshake_no_path(uct_monarch_iface_t *iface, const void *data,
                                 const uct_monarch_peer_t *peer, int error)
{
    const uct_monarch_failure_t failure = uct_monarch_failure_no_path(error);
    const uct_monarch_rc_message_t *message = data;
    const uct_monarch_msg_t request         = {.type = UCT_MONARCH_MSG_REQUEST,
                                               .role = UCT_MONARCH_CONN_ACTIVE,
                                               .peer = *peer,
                                               .id   = le64toh(message->id)};

    if ((message->type == UCT_MONARCH_RC_REQUEST) &&
        uct_monarch_errno_is_shortage(error)) {
        uct_monarch_handshake_delivered(iface, &request,
                                        UCT_MONARCH_DELIVERY_TIMEOUT, &failure);
    }
}

static uct_monarch_accept_result_t
uct_monarch_rc_admit(uct_monarch_conn_t *conn)
{
    uct_monarch_accept_result_t result = {.conn = conn};

    result.is_full = !uct_monarch_rc_conn_take_seat(conn) ||
                     !uct_monarch_rc_conn_connect(uct_monarch_rc_conn(conn));

    uct_monarch_iface_lock(conn->iface);
    result.reason = (conn->failure.status == UCS_ERR_EXCEEDS_LIMIT) ?
                            UCT_MONARCH_RC_REJECT_PINNED :
                            UCT_MONARCH_RC_REJECT_DEVICE;
    uct_monarch_iface_unlock(conn->iface);
    return result;
}

static uct_monarch_accept_result_t
uct_monarch_rc_accept(uct_monarch_iface_t *base_iface,
                      const uct_monarch_msg_t *request, unsigned num_accepted)
{
    uct_monarch_rc_iface_t *iface =
            ucs_derived_of(base_iface, uct_monarch_rc_iface_t);
    const uct_monarch_rc_long_message_t *whole = request->body;
    const uct_monarch_rc_message_t *message    = &whole->super;
    uct_monarch_rc_options_t options           = whole->options;
    uct_monarch_accept_result_t result         = {.reason =
                                                          UCT_MONARCH_RC_REJECT_DEVICE};
    uct_monarch_rc_conn_t *conn;

    if (!uct_monarch_rc_tags_agree(iface, &message->offer)) {
        return (uct_monarch_accept_result_t){
                .reason = UCT_MONARCH_RC_REJECT_TAGS};
    } else if (num_accepted >= iface->settings.max_passive_qps) {
        return (uct_monarch_accept_result_t){
                .reason = UCT_MONARCH_RC_REJECT_LIMIT};
    } else if (!uct_monarch_rc_options_accept(iface, &options)) {
        return result;
    }

    conn = uct_monarch_rc_conn_create(iface, UCT_MONARCH_CONN_PASSIVE,
                                      &request->peer, message->detail);
    if (conn != NULL) {
        conn->offer   = message->offer;
        conn->options = options;
        result        = uct_monarch_rc_admit(&conn->super);
    }

    return result;
}

static void uct_monarch_rc_keep_answer(uct_monarch_conn_t *conn,
                                       const uct_monarch_msg_t *msg)
{
    const uct_monarch_rc_long_message_t *answer = msg->body;

    if (msg->type == UCT_MONARCH_MSG_RESUMED) {
        uct_monarch_rc_resume_on_answer(&uct_monarch_rc_conn(conn)->resume,
                                        &answer->super.resume);
    }

    if (msg->type != UCT_MONARCH_MSG_REPLY) {
        return;
    }

    uct_monarch_rc_conn(conn)->offer = answer->super.offer;
    uct_monarch_rc_options_take_reply(uct_monarch_rc_conn(conn),
                                      &answer->options);
}

static void uct_monarch_rc_keep_resume(uct_monarch_conn_t *conn,
                                       const uct_monarch_msg_t *msg)
{
    const uct_monarch_rc_body_t *body = msg->body;

    uct_monarch_rc_conn_on_question(uct_monarch_rc_conn(conn),
                                    &body->whole.super.resume, body->gid_index);
}

const uct_monarch_handshake_ops_t uct_monarch_rc_handshake_ops = {
        .control =
                {.num_sends    = 32,
                 .num_receives = 224,
                 .slot_size =
                         256, /* a longer message would fail the queue pair */
                 .header     = sizeof(struct ibv_grh),
                 .qkey       = UCT_MONARCH_RC_UD_QKEY,
                 .create_qp  = uct_monarch_rc_ud_create,
                 .restart_qp = uct_monarch_rc_ud_restart,
                 .get_path   = uct_monarch_rc_ud_path,
                 .no_path    = uct_monarch_rc_handshake_no_path,
                 .arrived    = uct_monarch_rc_handshake_arrived},
        .first_repeat = 0.01,
        .last_repeat  = 0.5,
        .id_mask      = UCT_MONARCH_RC_ID_ECHO - 1,
        .accept       = uct_monarch_rc_accept,
        .admit        = uct_monarch_rc_admit,
        .knows_seats  = uct_monarch_rc_knows_seats,
        .send         = uct_monarch_rc_handshake_send,
        .keep_answer  = uct_monarch_rc_keep_answer,
        .keep_resume  = uct_monarch_rc_keep_resume};

ucs_status_t uct_monarch_rc_handshake_open(uct_monarch_rc_iface_t *iface)
{
    const uct_monarch_rc_settings_t *settings = &iface->settings;
    uct_monarch_handshake_times_t times       = {
                  .connect_timeout = settings->connect_timeout,
                  .probe_interval  = settings->passive_probe_interval,
                  .probe_timeout   = settings->passive_probe_interval *
                                   UCT_MONARCH_RC_MISSED_PROBES};
    ucs_status_t status;

    status = (settings->connect == UCT_MONARCH_RC_CONNECT_EP) ?
                     UCS_OK :
                     uct_monarch_handshake_open(&iface->super,
                                                &uct_monarch_rc_handshake_ops,
                                                &times);
    uct_monarch_rc_set_quota(iface);
    if (status != UCS_ERR_UNSUPPORTED) {
        return status;
    }

    return (settings->connect == UCT_MONARCH_RC_CONNECT_AUTO) ?
                   UCS_OK :
                   uct_monarch_bad_setting(
                           "CONNECT",
                           "=iface needs UD, which %s lacks; allowed are auto, ep",
                           iface->super.port.name);
}
