/* SPDX-License-Identifier: BSD-3-Clause */

#include "srd/ep.h"
#include "srd/complete.h"
#include "srd/handshake.h"
#include "srd/iface.h"

ucs_status_t
uct_monarch_srd_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_iface(params->iface);
    uct_monarch_srd_peer_t peer;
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

    ep = calloc(1, sizeof(*ep));
    if (ep == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ep->peer    = peer;
    ep->credits = -1;
    ep->limit   = UCT_MONARCH_SRD_FIRST_COUNT;
    ucs_list_head_init(&ep->starved);
    ucs_list_head_init(&ep->stopped);
    ucs_list_head_init(&ep->started);
    ucs_list_head_init(&ep->mail.list);
    uct_monarch_ep_init(&ep->super, &iface->super);
    uct_monarch_srd_ep_update_gate(ep);
    *ep_p = &ep->super.super;
    return UCS_OK;
}

void uct_monarch_srd_ep_start(uct_monarch_srd_ep_t *ep)
{
    if ((ep->id == 0) && !uct_monarch_srd_has_failed(ep)) {
        uct_monarch_srd_handshake_begin(ep);
    }
}

static void uct_monarch_srd_ep_connect(uct_monarch_srd_ep_t *ep,
                                       const uct_monarch_srd_note_t *welcome)
{
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);

    ++iface->counters.connections;
    ep->is_connected   = 1;
    ep->path.qpn       = welcome->qpn;
    ep->path.qkey      = welcome->qkey;
    ep->path.ah_number = ep->path.ah->number;
    ep->immediate =
            (UCT_MONARCH_SRD_FIRST_COUNT << UCT_MONARCH_SRD_SEQUENCE_SHIFT) |
            welcome->channel;
}

void uct_monarch_srd_ep_read_mail(uct_monarch_srd_ep_t *ep,
                                  const uct_monarch_srd_mail_t *mail)
{
    if (mail->failure.status != UCS_OK) {
        uct_monarch_srd_ep_fail(ep, &mail->failure);
    } else if (!uct_monarch_srd_has_failed(ep)) {
        if (!ep->is_connected) {
            uct_monarch_srd_ep_connect(ep, &mail->answer);
        }

        uct_monarch_srd_ep_take_grant(ep, mail->answer.limit);
        uct_monarch_srd_ep_update_gate(ep);
        uct_monarch_srd_checks_run(ep);
    }
}

void uct_monarch_srd_ep_free(uct_monarch_srd_ep_t *ep)
{
    uct_monarch_srd_handshake_end(ep);
    ucs_list_del(&ep->stopped);
    free(ep);
}

void uct_monarch_srd_ep_destroy(uct_ep_h tl_ep)
{
    uct_monarch_srd_ep_t *ep       = uct_monarch_srd_ep(tl_ep);
    uct_monarch_srd_iface_t *iface = uct_monarch_srd_ep_iface(ep);

    /* The lock may have been held by a thread that a forked child lacks. */
    if (uct_monarch_device_is_inherited(iface->super.port.device)) {
        return;
    }

    uct_monarch_ep_cleanup(&ep->super);
    if ((ep->id == 0) && !uct_monarch_srd_has_failed(ep)) {
        free(ep);
        return;
    }

    /* Progress frees it, once no request and no caller refers to it. */
    uct_monarch_iface_enter(&iface->super);
    ep->status = UCS_ERR_CANCELED;
    uct_monarch_srd_ep_cancel(ep);
    uct_monarch_srd_await_user_ops(ep);
    ep->is_destroyed = 1;
    uct_monarch_srd_flushes_run(ep);
    uct_monarch_srd_checks_run(ep);
    uct_monarch_srd_ep_enlist_if_drained(ep);
    uct_monarch_iface_leave(&iface->super);
}

int uct_monarch_srd_ep_is_connected(uct_ep_h tl_ep,
                                    const uct_ep_is_connected_params_t *params)
{
    uct_monarch_srd_peer_t peer;

    return ucs_test_all_flags(params->field_mask,
                              UCT_EP_IS_CONNECTED_FIELD_DEVICE_ADDR |
                                      UCT_EP_IS_CONNECTED_FIELD_IFACE_ADDR) &&
           !uct_monarch_srd_unpack_peer(&peer, params->device_addr,
                                        params->iface_addr) &&
           uct_monarch_srd_is_same_peer(&peer,
                                        &uct_monarch_srd_ep(tl_ep)->peer);
}

ucs_status_t
uct_monarch_srd_ep_invalidate(uct_ep_h ep, uct_monarch_invalidate_arg_t arg)
{
    uct_monarch_srd_ep_cancel(uct_monarch_srd_ep(ep));
    return UCS_OK;
}
