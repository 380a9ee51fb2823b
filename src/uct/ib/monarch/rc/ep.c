/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/ep.h"
#include "rc/handshake.h"

/*
 * With the lock: a failure that the caller learns by a status, not a handler.
 */
static ucs_status_t uct_monarch_rc_ep_refuse(uct_monarch_rc_ep_t *ep)
{
    UCS_STRING_BUFFER_ONSTACK(text, 640);

    uct_monarch_rc_qp_describe(ep->qp, &ep->qp->mail_failure, &text);
    ucs_error("%s", ucs_string_buffer_cstr(&text));
    ep->status = ep->qp->mail_failure.status;
    return ep->status;
}

static ucs_status_t uct_monarch_rc_ep_add_paired_qp(uct_monarch_rc_ep_t *ep)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);
    ucs_status_t status           = UCS_OK;

    pthread_mutex_lock(&iface->super.lock);
    ep->qp = uct_monarch_rc_qp_create(iface, UCT_MONARCH_RC_PAIRED,
                                      ep->path_index);
    if (ep->qp == NULL) {
        status = UCS_ERR_NO_MEMORY;
    } else if (ep->qp->mail_failure.status != UCS_OK) {
        status = uct_monarch_rc_ep_refuse(ep);
    } else {
        ep->qp->ep = ep;
    }

    pthread_mutex_unlock(&iface->super.lock);
    return status;
}

static ucs_status_t
uct_monarch_rc_ep_aim(uct_monarch_rc_ep_t *ep, const uct_ep_params_t *params)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);
    uct_monarch_port_t *port      = &iface->super.port;
    char text[UCT_MONARCH_ADDRESS_TEXT];
    uct_monarch_route_t route;
    const char *why;

    why = uct_monarch_rc_unpack_peer(&ep->peer, &port->address,
                                     params->dev_addr, params->iface_addr);
    if (why == NULL) {
        why = uct_monarch_address_route(&port->address, &ep->peer.port, &route);
    }

    if ((why == NULL) &&
        ((iface->handshake == NULL) || (ep->peer.handshake_qpn == 0))) {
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
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_iface(params->iface);
    uct_monarch_rc_ep_t *ep       = calloc(1, sizeof(*ep));
    ucs_status_t status;

    if (ep == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ep->tx         = &iface->closed;
    ep->path_index = UCS_PARAM_VALUE(UCT_EP_PARAM_FIELD, params, path_index,
                                     PATH_INDEX, 0);
    uct_monarch_ep_init(&ep->super, &iface->super);

    status = ucs_test_all_flags(params->field_mask,
                                UCT_EP_PARAM_FIELD_DEV_ADDR |
                                        UCT_EP_PARAM_FIELD_IFACE_ADDR) ?
                     uct_monarch_rc_ep_aim(ep, params) :
                     uct_monarch_rc_ep_add_paired_qp(ep);
    if (status != UCS_OK) {
        uct_monarch_ep_cleanup(&ep->super);
        free(ep);
        return status;
    }

    *ep_p = &ep->super.super;
    return UCS_OK;
}

void uct_monarch_rc_ep_destroy(uct_ep_h tl_ep)
{
    uct_monarch_rc_ep_t *ep       = uct_monarch_rc_ep(tl_ep);
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);

    /* The lock may have been held by a thread that a forked child lacks. */
    if (uct_monarch_device_is_inherited(iface->super.port.device)) {
        return;
    }

    /* Completion callbacks may still try to send. */
    uct_monarch_iface_enter(&iface->super);
    uct_monarch_ep_cleanup(&ep->super);
    ep->tx     = &iface->closed;
    ep->status = UCS_ERR_CANCELED;
    if (ep->qp != NULL) {
        uct_monarch_rc_qp_release(ep->qp);
    }

    free(ep);
    uct_monarch_iface_leave(&iface->super);
}

ucs_status_t uct_monarch_rc_ep_start(uct_monarch_rc_ep_t *ep)
{
    uct_monarch_rc_iface_t *iface = uct_monarch_rc_ep_iface(ep);

    pthread_mutex_lock(&iface->super.lock);
    ep->qp = uct_monarch_rc_qp_create(iface, UCT_MONARCH_RC_ACTIVE,
                                      ep->path_index);
    if (ep->qp != NULL) {
        ep->qp->ep   = ep;
        ep->qp->peer = ep->peer;
        uct_monarch_rc_handshake_begin(ep->qp);
    }

    pthread_mutex_unlock(&iface->super.lock);
    return (ep->qp != NULL) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

static int uct_monarch_rc_ep_is_paired(const uct_monarch_rc_ep_t *ep)
{
    return ep->peer.handshake_qpn == 0;
}

ucs_status_t uct_monarch_rc_ep_get_address(uct_ep_h tl_ep, uct_ep_addr_t *addr)
{
    const uct_monarch_rc_ep_t *ep = uct_monarch_rc_ep(tl_ep);

    if (!uct_monarch_rc_ep_is_paired(ep)) {
        return UCS_ERR_UNSUPPORTED;
    }

    uct_monarch_rc_qp_offer(ep->qp, (uct_monarch_rc_offer_t *)addr);
    return UCS_OK;
}

ucs_status_t
uct_monarch_rc_ep_connect(uct_ep_h tl_ep, const uct_device_addr_t *device_addr,
                          const uct_ep_addr_t *ep_addr, const void *params)
{
    const uct_monarch_rc_offer_t *offer = (const void *)ep_addr;
    uct_monarch_rc_ep_t *ep             = uct_monarch_rc_ep(tl_ep);
    uct_monarch_iface_t *iface          = uct_monarch_iface(tl_ep->iface);
    uct_monarch_rc_qp_t *qp             = ep->qp;
    ucs_status_t status;
    const char *why;

    if (!uct_monarch_rc_ep_is_paired(ep)) {
        return UCS_ERR_UNSUPPORTED;
    } else if (ep->status != UCS_OK) {
        return ep->status;
    } else if (uct_monarch_rc_qp_is_connected(qp)) {
        return (qp->peer_qpn == uct_monarch_rc_unpack_qpn(offer->qpn)) ?
                       UCS_OK :
                       UCS_ERR_ALREADY_EXISTS;
    }

    pthread_mutex_lock(&iface->lock);
    why = uct_monarch_rc_unpack_peer(&qp->peer, &iface->port.address,
                                     device_addr, NULL);
    if (why == NULL) {
        why = uct_monarch_rc_check_offer(offer);
    }

    status = (why == NULL) ? uct_monarch_rc_qp_connect(qp, offer) :
                             uct_monarch_rc_qp_mail_failure(
                                     qp, UCS_ERR_UNREACHABLE, why, 0);
    if (status != UCS_OK) {
        status = uct_monarch_rc_ep_refuse(ep);
    }

    pthread_mutex_unlock(&iface->lock);
    return status;
}

int uct_monarch_rc_ep_is_connected(uct_ep_h tl_ep,
                                   const uct_ep_is_connected_params_t *params)
{
    const uct_monarch_rc_ep_t *ep = uct_monarch_rc_ep(tl_ep);
    const uct_iface_addr_t *iface_addr;
    const uct_monarch_rc_offer_t *offer;
    uct_monarch_rc_peer_t peer;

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
        return (peer.cookie == ep->peer.cookie) &&
               (peer.handshake_qpn == ep->peer.handshake_qpn) &&
               uct_monarch_address_is_same_port(&peer.port, &ep->peer.port);
    }

    return (offer != NULL) && uct_monarch_rc_qp_is_connected(ep->qp) &&
           (uct_monarch_rc_unpack_qpn(offer->qpn) == ep->qp->peer_qpn) &&
           uct_monarch_address_is_same_port(&peer.port, &ep->qp->peer.port);
}

ucs_status_t
uct_monarch_rc_ep_invalidate(uct_ep_h tl_ep, uct_monarch_invalidate_arg_t arg)
{
    uct_monarch_rc_ep_t *ep = uct_monarch_rc_ep(tl_ep);
    ucs_status_t status;

    if (ep->status != UCS_OK) {
        return UCS_OK;
    }

    /* The error handler is reached through a queue pair. */
    status = (ep->qp == NULL) ? uct_monarch_rc_ep_start(ep) : UCS_OK;
    if (status == UCS_OK) {
        uct_monarch_rc_qp_cancel(ep->qp);
    }

    return status;
}
