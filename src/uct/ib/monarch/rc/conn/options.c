/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/conn/options.h"

/*
 * IBV_QUERY_QP_DATA_IN_ORDER_DEVICE_ONLY. Without it the answer is no on all
 * but x86; a libibverbs that does not know it says no on any processor.
 */
#ifdef __x86_64__
#define UCT_MONARCH_RC_ASK_THE_DEVICE 0
#else
#define UCT_MONARCH_RC_ASK_THE_DEVICE UCS_BIT(1)
#endif

/* Returns NULL, or why the iface cannot place data out of order. */
static const char *
uct_monarch_rc_why_not_adaptive(const uct_monarch_rc_iface_t *iface)
{
    if (!iface->super.port.device->features.has_ooo) {
        return "the device, its kernel driver or libmlx5 lacks it";
    } else if (iface->super.handshake == NULL) {
        return "only the handshake can agree on it (see UCX_MONARCH_CONNECT)";
    } else if ((iface->rx.srq == NULL) || (iface->tags != NULL)) {
        return "it needs an SRQ, and no tag matching";
    }

    return NULL;
}

static uint32_t uct_monarch_rc_allowed_ece(const uct_monarch_rc_iface_t *iface)
{
    /* 'auto' and 'inf' are above any number. */
    return ucs_min(iface->settings.ece, UINT32_MAX);
}

ucs_status_t uct_monarch_rc_options_init(uct_monarch_rc_iface_t *iface)
{
    const uct_monarch_rc_settings_t *settings = &iface->settings;
    const char *why          = uct_monarch_rc_why_not_adaptive(iface);
    uct_monarch_port_t *port = &iface->super.port;

    if ((settings->ar_enable == UCS_YES) && (why != NULL)) {
        return uct_monarch_bad_setting(
                "AR_ENABLE",
                "=yes cannot be met on %s: %s; allowed are try, auto, no",
                port->name, why);
    }

    if (settings->ece != UCS_ULUNITS_AUTO) {
        if ((settings->ece != 0) && (iface->ece.vendor_id == 0)) {
            return uct_monarch_bad_setting(
                    "ECE", " is set, but %s has no ECE; allowed are auto, 0",
                    port->name);
        }

        iface->ece.options &= uct_monarch_rc_allowed_ece(iface);
    }

    if ((why == NULL) && ((settings->ar_enable == UCS_YES) ||
                          (settings->ar_enable == UCS_TRY))) {
        port->address.flags |= UCT_MONARCH_ORDER_ADAPTIVE;
    } else if (port->device->features.may_reorder ||
               uct_monarch_iface_md(&iface->super)->caps.relaxed_mem_types) {
        port->address.flags |= UCT_MONARCH_ORDER_LOOSE;
    } else {
        port->address.flags |= UCT_MONARCH_ORDER_STRICT;
    }

    return UCS_OK;
}

static void uct_monarch_rc_options_set_ece(uct_monarch_rc_options_t *options,
                                           uint32_t vendor, uint32_t bits)
{
    uct_monarch_rc_pack_qpn(options->ece_vendor, bits ? vendor : 0);
    options->ece = htole32(bits);
}

void uct_monarch_rc_options_propose(uct_monarch_rc_conn_t *conn)
{
    const uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    uct_monarch_order_t peer =
            uct_monarch_address_order(&conn->super.peer.port);
    int is_active = (conn->super.role == UCT_MONARCH_CONN_ACTIVE);

    conn->options.is_adaptive =
            is_active && (peer == UCT_MONARCH_ORDER_ADAPTIVE) &&
            (uct_monarch_address_order(&iface->super.port.address) == peer);

    /* A pair has no room in its addresses to agree, and goes by the setting. */
    if (is_active ? (peer != UCT_MONARCH_ORDER_UNSTATED) :
                    (iface->settings.ece != UCS_ULUNITS_AUTO)) {
        uct_monarch_rc_options_set_ece(&conn->options, iface->ece.vendor_id,
                                       iface->ece.options);
    }
}

int uct_monarch_rc_options_accept(const uct_monarch_rc_iface_t *iface,
                                  uct_monarch_rc_options_t *options)
{
    uint32_t vendor = iface->ece.vendor_id;
    int is_ours     = (vendor != 0) &&
                  (uct_monarch_rc_unpack_qpn(options->ece_vendor) == vendor);

    /* Only the firmware knows what the bits mean, so it finds what is common.
     */
    uct_monarch_rc_options_set_ece(options, vendor,
                                   is_ours ?
                                           (le32toh(options->ece) &
                                            uct_monarch_rc_allowed_ece(iface)) :
                                           0);

    options->target = 0;

    /* Whatever its setting: UCP may have sent another iface's address. */
    return !options->is_adaptive ||
           (uct_monarch_rc_why_not_adaptive(iface) == NULL);
}

void uct_monarch_rc_options_take_reply(uct_monarch_rc_conn_t *conn,
                                       const uct_monarch_rc_options_t *reply)
{
    conn->options.target = reply->target;
    conn->options.ece    = (conn->options.ece != 0) ? reply->ece : 0;
}

struct ibv_ece uct_monarch_rc_options_ece(const uct_monarch_rc_conn_t *conn)
{
    return (struct ibv_ece){uct_monarch_rc_conn_iface(conn)->ece.vendor_id,
                            le32toh(conn->options.ece)};
}

/* A queue pair that places each message in order takes its packets in order. */
static int uct_monarch_rc_places_in_order(struct ibv_qp *qp)
{
#ifdef HAVE_DATA_IN_ORDER
    return ibv_query_qp_data_in_order(qp, IBV_WR_RDMA_WRITE,
                                      UCT_MONARCH_RC_ASK_THE_DEVICE);
#else
    return 0;
#endif
}

static void uct_monarch_rc_options_finish_reply(uct_monarch_rc_conn_t *conn)
{
    struct ibv_ece ece = {0};

    if (conn->may_reorder) {
        conn->options.target |= UCT_MONARCH_RC_TARGET_REORDERS;
    }

    if (uct_monarch_iface_md(conn->super.iface)->caps.relaxed_mem_types) {
        conn->options.target |= UCT_MONARCH_RC_TARGET_RELAXED;
    }

    /* What the firmware has accepted */
    if ((conn->options.ece != 0) &&
        (ibv_query_ece(conn->txq.qp->verbs, &ece) == 0)) {
        uct_monarch_rc_options_set_ece(&conn->options, ece.vendor_id,
                                       ece.options);
    }
}

void uct_monarch_rc_options_on_rts(uct_monarch_rc_conn_t *conn)
{
    const uct_monarch_rc_iface_t *iface = uct_monarch_rc_conn_iface(conn);
    int is_able       = iface->super.port.device->features.may_reorder;
    int is_peer_loose = uct_monarch_address_may_reorder(&conn->super.peer.port);
    int has_fences    = (iface->settings.fence != UCT_MONARCH_RC_FENCE_NONE);
    unsigned target   = conn->options.target;
    struct ibv_qp *qp = conn->txq.qp->verbs;

    conn->may_reorder = conn->options.is_adaptive ||
                        (target & UCT_MONARCH_RC_TARGET_REORDERS) ||
                        (is_able && !uct_monarch_rc_places_in_order(qp));

    /* A pair has no reply to tell why its peer is loose. */
    conn->is_relaxed =
            has_fences && ((conn->super.role == UCT_MONARCH_CONN_ACTIVE) ?
                                   !!(target & UCT_MONARCH_RC_TARGET_RELAXED) :
                                   is_peer_loose);
    conn->is_unordered = has_fences && (is_able || is_peer_loose ||
                                        conn->may_reorder || conn->is_relaxed);
    if (conn->super.role == UCT_MONARCH_CONN_PASSIVE) {
        uct_monarch_rc_options_finish_reply(conn);
    }

    ucs_debug("%s: QP 0x%x takes packets %s, with ECE options 0x%x",
              iface->super.port.name, qp->qp_num,
              uct_monarch_rc_conn_may_reorder(conn) ? "in any order" :
                                                      "in order",
              le32toh(conn->options.ece));
}
