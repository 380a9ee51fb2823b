/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/handshake.h"
#include "base/report.h"
#include "device/error.h"
#include "srd/channel.h"
#include "srd/failure.h"

/* Few, so that a peer that is stopped does not keep the slots for long. */
#define UCT_MONARCH_SRD_CONTROL_RNR_RETRY 3

/* What the handshake passes back as the body of a message that has arrived. */
typedef struct {
    uct_monarch_srd_ctl_t ctl;
    uct_monarch_srd_path_t path; /* has a handle for a hello or a welcome */
} uct_monarch_srd_body_t;

/* What each type on the wire is to the handshake. */
static const uint8_t uct_monarch_srd_msg_types[] = {
        [UCT_MONARCH_SRD_HELLO]   = UCT_MONARCH_MSG_REQUEST,
        [UCT_MONARCH_SRD_PROBE]   = UCT_MONARCH_MSG_PROBE,
        [UCT_MONARCH_SRD_PRESENT] = UCT_MONARCH_MSG_ALIVE,
        [UCT_MONARCH_SRD_BYE]     = UCT_MONARCH_MSG_DISCONNECT,
        [UCT_MONARCH_SRD_WELCOME] = UCT_MONARCH_MSG_REPLY,
        [UCT_MONARCH_SRD_REFUSE]  = UCT_MONARCH_MSG_REJECT,
        [UCT_MONARCH_SRD_ALIVE]   = UCT_MONARCH_MSG_ALIVE,
        [UCT_MONARCH_SRD_GONE]    = UCT_MONARCH_MSG_DISCONNECT,
        [UCT_MONARCH_SRD_QUERY]   = UCT_MONARCH_MSG_PROBE,
        [UCT_MONARCH_SRD_CLOSING] = UCT_MONARCH_MSG_GOODBYE};

static int uct_monarch_srd_is_from_ep(const uct_monarch_srd_ctl_t *ctl)
{
    return ctl->type < UCT_MONARCH_SRD_WELCOME;
}

static int uct_monarch_srd_tells_origin(const uct_monarch_msg_t *msg,
                                        const uct_monarch_conn_t *conn)
{
    return (msg->type == UCT_MONARCH_MSG_REQUEST) ?
                   uct_monarch_srd_conn_ep(conn)->peer_resumes :
                   ((msg->type == UCT_MONARCH_MSG_REPLY) &&
                    (conn->origin.pid != 0));
}

static void uct_monarch_srd_handshake_send(uct_monarch_iface_t *base_iface,
                                           const uct_monarch_msg_t *msg,
                                           const uct_monarch_conn_t *conn)
{
    const uct_monarch_srd_iface_t *iface =
            ucs_derived_of(base_iface, uct_monarch_srd_iface_t);
    const uct_monarch_srd_body_t *asked = msg->body;
    const uct_monarch_srd_channel_t *channel;
    uct_monarch_srd_ctl_t ctl = {
            .version       = UCT_MONARCH_SRD_VERSION,
            .type          = (msg->role == UCT_MONARCH_CONN_ACTIVE) ?
                                     UCT_MONARCH_SRD_HELLO :
                                     UCT_MONARCH_SRD_WELCOME,
            .ep_id         = msg->id,
            .target_cookie = msg->peer.cookie,
            .source        = {iface->cookie,
                              uct_monarch_control_qpn(base_iface->control)},
            .qkey          = iface->qkey,
            .qpn           = iface->qpn,
            .segment       = iface->settings.seg_size};

    /* To the peer, a resume is a probe. */
    while (uct_monarch_srd_msg_types[ctl.type] !=
           ((msg->type == UCT_MONARCH_MSG_RESUME) ? UCT_MONARCH_MSG_PROBE :
                                                    msg->type)) {
        ++ctl.type;
    }

    if (conn == NULL) {
        /* In the name of the iface that was asked, and with no secret of this
         * one. */
        ctl.channel       = asked->ctl.channel;
        ctl.source.cookie = asked->ctl.target_cookie;
        ctl.qkey          = 0;
    } else if (conn->role == UCT_MONARCH_CONN_ACTIVE) {
        ctl.channel = uct_monarch_srd_conn_ep(conn)->channel;
        ctl.limit   = uct_monarch_srd_conn_ep(conn)->began_with_rdma;
    } else {
        channel     = uct_monarch_srd_conn_channel(conn);
        ctl.channel = channel->number;
        ctl.limit   = __atomic_load_n(&channel->limit, __ATOMIC_RELAXED);
    }

    memcpy(ctl.source_gid, base_iface->port.address.gid,
           sizeof(ctl.source_gid));
    if (uct_monarch_srd_tells_origin(msg, conn)) {
        const uct_monarch_srd_long_ctl_t whole = {ctl,
                                                  uct_monarch_origin_here()};

        uct_monarch_control_send(base_iface->control, &msg->peer, &whole,
                                 sizeof(whole));
    } else {
        uct_monarch_control_send(base_iface->control, &msg->peer, &ctl,
                                 sizeof(ctl));
    }
}

/* For an earlier owner of this queue pair's number, or for a broken iface. */
static void
uct_monarch_srd_decline(uct_monarch_iface_t *iface, uct_monarch_msg_t *msg)
{
    if ((msg->type == UCT_MONARCH_MSG_REQUEST) ||
        (msg->type == UCT_MONARCH_MSG_REPLY) ||
        (msg->type == UCT_MONARCH_MSG_PROBE)) {
        msg->type = UCT_MONARCH_MSG_DISCONNECT;
        uct_monarch_iface_lock(iface);
        uct_monarch_srd_handshake_send(iface, msg, NULL);
        uct_monarch_iface_unlock(iface);
    }
}

/* Returns whether there is a way to the sender's data queue pair. */
static int uct_monarch_srd_get_path(uct_monarch_iface_t *iface,
                                    const uct_monarch_peer_t *peer,
                                    uct_monarch_srd_body_t *body)
{
    uct_monarch_ah_t *ah =
            uct_monarch_control_get_ah(iface->control, &peer->port);
    struct efadv_ah_attr attr = {0};

    if (ah != NULL) {
        efadv_query_ah(ah->verbs, &attr, sizeof(attr));
        body->path = (uct_monarch_srd_path_t){body->ctl.qpn, attr.ahn,
                                              body->ctl.qkey, ah};
    }

    return ah != NULL;
}

static int
uct_monarch_srd_ctl_is_whole(const uct_monarch_srd_ctl_t *ctl, size_t length)
{
    return (length == sizeof(*ctl)) ||
           ((length == sizeof(uct_monarch_srd_long_ctl_t)) &&
            ((ctl->type == UCT_MONARCH_SRD_HELLO) ||
             (ctl->type == UCT_MONARCH_SRD_WELCOME)));
}

static void uct_monarch_srd_handshake_arrived(uct_monarch_iface_t *base_iface,
                                              const void *data, size_t length)
{
    const uct_monarch_srd_iface_t *iface =
            ucs_derived_of(base_iface, uct_monarch_srd_iface_t);
    const uct_monarch_srd_ctl_t *ctl = data;
    uct_monarch_srd_body_t body;
    uct_monarch_msg_t msg;

    if (!uct_monarch_srd_ctl_is_whole(ctl, length) ||
        (ctl->version != UCT_MONARCH_SRD_VERSION) ||
        (ctl->type >= ucs_static_array_size(uct_monarch_srd_msg_types))) {
        return;
    }

    body.ctl = *ctl;
    msg      = (uct_monarch_msg_t){
                 .type = uct_monarch_srd_msg_types[ctl->type],
                 .role = uct_monarch_srd_is_from_ep(ctl) ? UCT_MONARCH_CONN_PASSIVE :
                                                           UCT_MONARCH_CONN_ACTIVE,
                 .peer = uct_monarch_srd_peer(ctl->source_gid, ctl->source),
                 .id   = ctl->ep_id,
                 .body = &body,
                 .cause =
                    (ctl->segment < iface->settings.seg_size) ?
                                 "the peer's UCX_MONARCH_SEG_SIZE is smaller, or it takes no more connections" :
                                 "the peer takes no more connections (see UCX_MONARCH_E_MAX_CHANNELS)"};
    if (length > sizeof(*ctl)) {
        msg.origin = ((const uct_monarch_srd_long_ctl_t *)data)->origin;
    }

    if ((ctl->target_cookie != iface->cookie) ||
        uct_monarch_iface_is_broken(base_iface)) {
        uct_monarch_srd_decline(base_iface, &msg);
    } else if ((msg.type != UCT_MONARCH_MSG_REQUEST) &&
               (msg.type != UCT_MONARCH_MSG_REPLY)) {
        uct_monarch_handshake_receive(base_iface, &msg);
    } else if (uct_monarch_srd_get_path(base_iface, &msg.peer, &body)) {
        uct_monarch_handshake_receive(base_iface, &msg);
        uct_monarch_ah_put(&uct_monarch_iface_md(base_iface)->ahs,
                           body.path.ah);
    } else {
        uct_monarch_iface_report_no_path(base_iface, &msg.peer, errno);
    }
}

static void uct_monarch_srd_delivered(uct_monarch_iface_t *iface,
                                      const uct_monarch_srd_ctl_t *ctl,
                                      const uct_monarch_peer_t *peer,
                                      uct_monarch_delivery_t delivery,
                                      uct_monarch_failure_t failure)
{
    uct_monarch_msg_t msg = {.type = uct_monarch_srd_msg_types[ctl->type],
                             .role = uct_monarch_srd_is_from_ep(ctl) ?
                                             UCT_MONARCH_CONN_ACTIVE :
                                             UCT_MONARCH_CONN_PASSIVE,
                             .peer = *peer,
                             .id   = ctl->ep_id};

    uct_monarch_handshake_delivered(iface, &msg, delivery, &failure);
}

static void uct_monarch_srd_handshake_completed(uct_monarch_iface_t *iface,
                                                const void *data,
                                                const uct_monarch_peer_t *peer,
                                                const struct ibv_wc *wc)
{
    const uct_monarch_srd_ctl_t *ctl = data;
    uct_monarch_delivery_t delivery  = UCT_MONARCH_DELIVERY_TIMEOUT;

    if ((wc->status == IBV_WC_SUCCESS) ||
        (wc->vendor_err == UCT_MONARCH_EFA_NOT_READY)) {
        delivery = UCT_MONARCH_DELIVERY_DONE;
    } else if (wc->vendor_err == UCT_MONARCH_EFA_BAD_QP) {
        delivery = UCT_MONARCH_DELIVERY_REFUSED;
    }

    uct_monarch_srd_delivered(
            iface, ctl, peer, delivery,
            uct_monarch_srd_failure_of((ctl->type == UCT_MONARCH_SRD_HELLO) ?
                                               "the handshake" :
                                               "a probe",
                                       wc->vendor_err));
}

static void
uct_monarch_srd_handshake_no_path(uct_monarch_iface_t *iface, const void *data,
                                  const uct_monarch_peer_t *peer, int error)
{
    uct_monarch_srd_delivered(iface, data, peer, UCT_MONARCH_DELIVERY_TIMEOUT,
                              uct_monarch_failure_no_path(error));
}

static uct_monarch_accept_result_t
uct_monarch_srd_accept(uct_monarch_iface_t *base_iface,
                       const uct_monarch_msg_t *request, unsigned num_accepted)
{
    uct_monarch_srd_iface_t *iface =
            ucs_derived_of(base_iface, uct_monarch_srd_iface_t);
    const uct_monarch_srd_body_t *hello = request->body;
    uct_monarch_srd_channel_t *channel  = NULL;

    if (__atomic_load_n(&iface->num_channels, __ATOMIC_ACQUIRE) <
        iface->settings.max_channels) {
        channel = uct_monarch_srd_channel_open(
                iface, &request->peer, &hello->path, hello->ctl.limit == 0);
    }

    if (channel == NULL) {
        ucs_diag("%s: cannot take a connection: it is short of memory, or has "
                 "as many as UCX_MONARCH_E_MAX_CHANNELS allows",
                 base_iface->port.name);
        return (uct_monarch_accept_result_t){.is_full = 1};
    }

    uct_monarch_ah_hold(&uct_monarch_srd_md(iface)->ahs, hello->path.ah);
    return (uct_monarch_accept_result_t){.conn = &channel->conn};
}

static void uct_monarch_srd_keep_answer(uct_monarch_conn_t *conn,
                                        const uct_monarch_msg_t *msg)
{
    uct_monarch_srd_ep_t *ep           = uct_monarch_srd_conn_ep(conn);
    const uct_monarch_srd_body_t *body = msg->body;

    __atomic_store_n(&ep->answer_limit, body->ctl.limit, __ATOMIC_RELAXED);
    if (msg->type == UCT_MONARCH_MSG_REPLY) {
        ep->channel = body->ctl.channel;
        ep->path    = body->path;
        uct_monarch_ah_hold(&uct_monarch_iface_md(conn->iface)->ahs,
                            ep->path.ah);
    }
}

static ucs_status_t
uct_monarch_srd_control_create(uct_monarch_iface_t *iface,
                               struct ibv_qp_init_attr *attr,
                               struct ibv_qp **qp_p)
{
    uct_monarch_efa_qp_params_t params = {
            .pd        = uct_monarch_iface_md(iface)->pd,
            .send_cq   = attr->send_cq,
            .recv_cq   = attr->recv_cq,
            .cap       = attr->cap,
            .qkey      = UCT_MONARCH_SRD_CONTROL_QKEY,
            .port_num  = iface->port.num,
            .rnr_retry = UCT_MONARCH_SRD_CONTROL_RNR_RETRY};

    return uct_monarch_efa_create_qp(iface->port.device, &params, qp_p);
}

/* A completion names its sender by the handle, so each GID has just one. */
static const char *
uct_monarch_srd_control_path(uct_monarch_iface_t *iface,
                             const uct_monarch_address_t *port,
                             struct ibv_ah_attr *attr)
{
    memset(attr, 0, sizeof(*attr));
    attr->is_global = 1;
    attr->port_num  = iface->port.num;
    memcpy(attr->grh.dgid.raw, port->gid, sizeof(port->gid));
    return NULL;
}

const uct_monarch_handshake_ops_t uct_monarch_srd_handshake_ops = {
        .control      = {.num_sends    = 512,
                         .num_receives = 192,
                         .slot_size    = sizeof(uct_monarch_srd_long_ctl_t),
                         .qkey         = UCT_MONARCH_SRD_CONTROL_QKEY,
                         .create_qp    = uct_monarch_srd_control_create,
                         .get_path     = uct_monarch_srd_control_path,
                         .arrived      = uct_monarch_srd_handshake_arrived,
                         .no_path      = uct_monarch_srd_handshake_no_path,
                         .completed    = uct_monarch_srd_handshake_completed},
        .first_repeat = 1.0, /* the device itself repeats what is lost */
        .last_repeat  = 4.0,
        .id_mask      = UINT32_MAX,
        .accept       = uct_monarch_srd_accept,
        .send         = uct_monarch_srd_handshake_send,
        .keep_answer  = uct_monarch_srd_keep_answer};
