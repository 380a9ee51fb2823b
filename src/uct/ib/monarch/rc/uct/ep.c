/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/uct/ep.h"
#include "base/report.h"
#include "rc/conn/close.h"
#include "rc/conn/connect.h"

/* Logs a failure that the caller learns by a status, and not by a handler. */
static ucs_status_t uct_monarch_rc_ep_refuse(uct_monarch_rc_ep_t *ep)
{
    uct_monarch_conn_t *conn = ep->super.conn;
    UCS_STRING_BUFFER_ONSTACK(text, 640);

    uct_monarch_iface_lock(conn->iface);
    uct_monarch_conn_describe(conn, &text);
    uct_monarch_ep_set_status(&ep->super, conn->failure.status);
    uct_monarch_iface_unlock(conn->iface);
    ucs_error("%s", ucs_string_buffer_cstr(&text));
    return ep->super.status;
}

/*
 * Its address names its queue pair, so that is made at once. UCP may be on the
 * async thread here, and in uct_ep_connect_to_ep: both leave the rest to
 * progress.
 */
static ucs_status_t uct_monarch_rc_ep_open_paired(uct_monarch_rc_ep_t *ep)
{
    uct_monarch_iface_t *iface = &uct_monarch_rc_ep_iface(ep)->super;
    ucs_status_t status        = UCS_OK;
    uct_monarch_conn_t *conn   = iface->conn_ops->create(&ep->super);

    if (conn == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ep->super.conn = conn;
    if (!iface->conn_ops->open(conn)) {
        status         = uct_monarch_rc_ep_refuse(ep);
        ep->super.conn = NULL;
        conn->ep       = NULL;
    }

    uct_monarch_iface_lock(iface);
    uct_monarch_conn_set_state(conn, UCT_MONARCH_CONN_CONNECTING);
    uct_monarch_iface_unlock(iface);
    return status;
}

static ucs_status_t uct_monarch_rc_ep_set_peer(uct_monarch_rc_ep_t *ep,
                                               const uct_ep_params_t *params)
{
    const uct_monarch_iface_t *iface = &uct_monarch_rc_ep_iface(ep)->super;
    const uct_monarch_port_t *port   = &iface->port;
    char text[UCT_MONARCH_ADDRESS_TEXT];
    uct_monarch_route_t route;
    const char *why;

    why = uct_monarch_rc_unpack_peer(&ep->peer, &port->address,
                                     params->dev_addr, params->iface_addr);
    if (why == NULL) {
        why = uct_monarch_address_route(&port->address, &ep->peer.port, &route);
    }

    if ((why == NULL) &&
        ((iface->handshake == NULL) || (ep->peer.control_qpn == 0))) {
        why = "one side connects only endpoint to endpoint (see "
              "UCX_MONARCH_CONNECT)";
    }

    if (why != NULL) {
        ucs_error("%s: cannot connect to %s: %s", port->name,
                  uct_monarch_address_str(&ep->peer.port, text), why);
        return UCS_ERR_UNREACHABLE;
    }

    return UCS_OK;
}

ucs_status_t
uct_monarch_rc_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    uct_monarch_rc_ep_t *ep = ucs_calloc(1, sizeof(*ep), "monarch_rc_ep");
    ucs_status_t status;

    if (ep == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ep->tx = &uct_monarch_rc_conn_closed;
    uct_monarch_ep_init(&ep->super, params);
    status = ucs_test_all_flags(params->field_mask,
                                UCT_EP_PARAM_FIELD_DEV_ADDR |
                                        UCT_EP_PARAM_FIELD_IFACE_ADDR) ?
                     uct_monarch_rc_ep_set_peer(ep, params) :
                     uct_monarch_rc_ep_open_paired(ep);
    if (status != UCS_OK) {
        uct_monarch_ep_cleanup(&ep->super);
        ucs_free(ep);
        return status;
    }

    *ep_p = &ep->super.super;
    return UCS_OK;
}

void uct_monarch_rc_ep_destroy(uct_ep_h tl_ep)
{
    uct_monarch_iface_t *iface = uct_monarch_iface(tl_ep->iface);
    uct_monarch_rc_ep_t *ep    = uct_monarch_rc_ep(tl_ep);

    /* The lock may have been held by a thread that a forked child lacks. */
    if (uct_monarch_device_is_inherited(iface->port.device)) {
        return;
    }

    /* Completion callbacks may still try to send. */
    uct_monarch_iface_enter(iface);
    uct_monarch_ep_cleanup(&ep->super);
    if (ep->super.conn != NULL) {
        uct_monarch_rc_conn_cancel_ops(uct_monarch_rc_ep_conn(ep));
    }

    ucs_free(ep);
    uct_monarch_iface_leave(iface);
}

static int uct_monarch_rc_ep_is_paired(const uct_monarch_rc_ep_t *ep)
{
    return ep->peer.control_qpn == 0;
}

ucs_status_t uct_monarch_rc_ep_get_address(uct_ep_h tl_ep, uct_ep_addr_t *addr)
{
    const uct_monarch_rc_ep_t *ep = uct_monarch_rc_ep(tl_ep);

    if (!uct_monarch_rc_ep_is_paired(ep)) {
        return UCS_ERR_UNSUPPORTED;
    }

    uct_monarch_rc_conn_offer(uct_monarch_rc_ep_conn(ep),
                              (uct_monarch_rc_offer_t *)addr);
    return UCS_OK;
}

ucs_status_t
uct_monarch_rc_ep_connect(uct_ep_h tl_ep, const uct_device_addr_t *device_addr,
                          const uct_ep_addr_t *ep_addr, const void *params)
{
    const uct_monarch_rc_offer_t *offer = (const void *)ep_addr;
    uct_monarch_rc_ep_t *ep             = uct_monarch_rc_ep(tl_ep);
    uct_monarch_rc_conn_t *conn         = uct_monarch_rc_ep_conn(ep);
    const char *why;

    if (!uct_monarch_rc_ep_is_paired(ep)) {
        return UCS_ERR_UNSUPPORTED;
    } else if (ep->super.status != UCS_OK) {
        return ep->super.status;
    } else if (conn->super.peer_qpn != 0) {
        return (conn->super.peer_qpn == uct_monarch_rc_unpack_qpn(offer->qpn)) ?
                       UCS_OK :
                       UCS_ERR_ALREADY_EXISTS;
    }

    why = uct_monarch_rc_unpack_peer(&conn->super.peer,
                                     &conn->super.iface->port.address,
                                     device_addr, NULL);
    why = (why != NULL) ? why : uct_monarch_rc_check_offer(offer);
    if (why != NULL) {
        uct_monarch_conn_fail(&conn->super, UCS_ERR_UNREACHABLE, why, 0);
        return uct_monarch_rc_ep_refuse(ep);
    }

    memcpy(&conn->offer, offer,
           uct_monarch_rc_offer_length(offer->credits &
                                       UCT_MONARCH_RC_OFFER_TAGS));
    if (!uct_monarch_rc_conn_connect(conn)) {
        conn->super.peer_qpn = 0;
        return uct_monarch_rc_ep_refuse(ep);
    }

    uct_monarch_conn_notify(&conn->super, UCT_MONARCH_CONN_EVENT_REPLY);
    return UCS_OK;
}

int uct_monarch_rc_ep_is_connected(uct_ep_h tl_ep,
                                   const uct_ep_is_connected_params_t *params)
{
    const uct_monarch_rc_ep_t *ep  = uct_monarch_rc_ep(tl_ep);
    const uct_monarch_conn_t *conn = ep->super.conn;
    const uct_iface_addr_t *iface_addr;
    const uct_monarch_rc_offer_t *offer;
    uct_monarch_peer_t peer;

    iface_addr = UCS_PARAM_VALUE(UCT_EP_IS_CONNECTED_FIELD, params, iface_addr,
                                 IFACE_ADDR, NULL);
    offer = (const void *)UCS_PARAM_VALUE(UCT_EP_IS_CONNECTED_FIELD, params,
                                          ep_addr, EP_ADDR, NULL);
    if (!(params->field_mask & UCT_EP_IS_CONNECTED_FIELD_DEVICE_ADDR) ||
        uct_monarch_rc_unpack_peer(
                &peer, &uct_monarch_iface(tl_ep->iface)->port.address,
                params->device_addr, iface_addr)) {
        return 0;
    }

    if (!uct_monarch_rc_ep_is_paired(ep)) {
        return uct_monarch_peer_is_same(&peer, &ep->peer);
    }

    return (offer != NULL) && (conn->peer_qpn != 0) &&
           (uct_monarch_rc_unpack_qpn(offer->qpn) == conn->peer_qpn) &&
           uct_monarch_address_is_same_port(&peer.port, &conn->peer.port);
}
