/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/ep.h"
#include "srd/complete.h"
#include "srd/flush.h"
#include "srd/gate.h"
#include "srd/iface.h"

ucs_status_t
uct_monarch_srd_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_iface(params->iface);
    uct_monarch_peer_t peer;
    uct_monarch_srd_ep_t *ep;
    const char *why;

    if (!ucs_test_all_flags(params->field_mask,
                            UCT_EP_PARAM_FIELD_DEV_ADDR |
                                    UCT_EP_PARAM_FIELD_IFACE_ADDR)) {
        ucs_error("%s: an endpoint on an EFA needs its peer's iface address",
                  iface->super.port.name);
        return UCS_ERR_INVALID_PARAM;
    }

    why = uct_monarch_srd_unpack_peer(&peer, params->dev_addr,
                                      params->iface_addr);
    if (why != NULL) {
        ucs_error("%s: cannot connect: %s", iface->super.port.name, why);
        return UCS_ERR_UNREACHABLE;
    }

    ep = ucs_calloc(1, sizeof(*ep), "monarch_srd_ep");
    if (ep == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ep->peer_resumes =
            ((const uct_monarch_srd_device_addr_t *)params->dev_addr)->resumes;
    ep->conn.peer   = peer;
    ep->credits     = -1;
    ep->stamp.limit = UCT_MONARCH_SRD_FIRST_COUNT;
    uct_monarch_queue_init(&ep->flushes);
    uct_monarch_queue_init(&ep->checks);
    uct_monarch_queue_init(&ep->journal);
    uct_monarch_ep_init(&ep->super, params);
    uct_monarch_srd_ep_update_gate(ep);
    *ep_p = &ep->super.super;
    return UCS_OK;
}

void uct_monarch_srd_ep_destroy(uct_ep_h tl_ep)
{
    uct_monarch_srd_ep_t *ep       = uct_monarch_srd_ep(tl_ep);
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);

    /* The lock may have been held by a thread that a forked child lacks. */
    if (uct_monarch_device_is_inherited(iface->super.port.device)) {
        return;
    }

    uct_monarch_iface_enter(&iface->super);
    uct_monarch_ep_cleanup(&ep->super);
    if (ep->super.conn == NULL) {
        ucs_free(ep);
    } else {
        /* Progress frees it, once no request and no caller refers to it. */
        iface->tx.num_internal += uct_monarch_srd_in_flight(ep);
        uct_monarch_srd_await_user_ops(ep);
        uct_monarch_srd_complete_all(ep, &ep->flushes);
        uct_monarch_srd_complete_all(ep, &ep->checks);
    }

    uct_monarch_iface_leave(&iface->super);
}

int uct_monarch_srd_ep_is_connected(uct_ep_h tl_ep,
                                    const uct_ep_is_connected_params_t *params)
{
    uct_monarch_peer_t peer;

    return ucs_test_all_flags(params->field_mask,
                              UCT_EP_IS_CONNECTED_FIELD_DEVICE_ADDR |
                                      UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR) &&
           !uct_monarch_srd_unpack_peer(&peer, params->device_addr,
                                        params->iface_addr) &&
           uct_monarch_peer_is_same(&peer,
                                    &uct_monarch_srd_ep(tl_ep)->conn.peer);
}
