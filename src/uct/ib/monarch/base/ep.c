/* SPDX-License-Identifier: BSD-3-Clause */

/* What all transports' endpoints do alike. */

#include "base/iface.h"

void uct_monarch_ep_init(uct_monarch_ep_t *ep, uct_monarch_iface_t *iface)
{
    ep->super.iface = &iface->super.super;
    ep->head        = NULL;
    ucs_list_head_init(&ep->turn);

    pthread_mutex_lock(&iface->lock);
    ucs_list_add_tail(&iface->eps, &ep->list);
    pthread_mutex_unlock(&iface->lock);
}

void uct_monarch_ep_cleanup(uct_monarch_ep_t *ep)
{
    uct_monarch_iface_t *iface = uct_monarch_iface(ep->super.iface);

    uct_monarch_pending_forget(&iface->scheduler, ep);

    pthread_mutex_lock(&iface->lock);
    ucs_list_del(&ep->list);
    pthread_mutex_unlock(&iface->lock);
}

ucs_status_t uct_monarch_ep_pending_add(uct_monarch_ep_t *ep,
                                        uct_pending_req_t *req,
                                        uct_monarch_verdict_func_t verdict)
{
    uct_monarch_iface_t *iface = uct_monarch_iface(ep->super.iface);
    int is_first               = (ep->head == NULL);

    if (is_first && (verdict(ep, 1) == UCT_MONARCH_MAY_SEND)) {
        return UCS_ERR_BUSY;
    }

    uct_monarch_pending_push(&iface->scheduler, ep, req);

    /* It may be a put, which a lack of credits must not hold up. */
    if (is_first && (verdict(ep, 0) != UCT_MONARCH_EP_IS_BLOCKED)) {
        uct_monarch_pending_schedule(&iface->scheduler, ep);
        uct_monarch_iface_attend(iface);
    }

    return UCS_OK;
}

void uct_monarch_ep_pending_purge(uct_ep_h ep, uct_pending_purge_callback_t cb,
                                  void *arg)
{
    /* The next operation finds the gate closed, and opens it. */
    uct_monarch_pending_purge(&uct_monarch_iface(ep->iface)->scheduler,
                              ucs_derived_of(ep, uct_monarch_ep_t), cb, arg);
}

void uct_monarch_ep_report(uct_monarch_ep_t *ep, ucs_status_t status,
                           const char *text)
{
    uct_base_iface_t *iface = &uct_monarch_iface(ep->super.iface)->super;
    ucs_log_level_t level   = iface->config.failure_level;
    int is_handled;

    is_handled = (iface->err_handler != NULL) &&
                 (iface->err_handler(iface->err_handler_arg, &ep->super,
                                     status) == UCS_OK);

    /*
     * UCP claims every failure, so one that no peer explains is an error
     * anyway, unless FAILURE asks for less than its default.
     */
    if (!is_handled ||
        ((status == UCS_ERR_IO_ERROR) && (level <= UCS_LOG_LEVEL_DIAG))) {
        level = UCS_LOG_LEVEL_ERROR;
    }

    ucs_log(level, "%s", text);
}

ucs_status_t uct_monarch_refuse(const char *what, size_t value, size_t max)
{
    ucs_error("invalid %s %zu: at most %zu is allowed", what, value, max);
    return UCS_ERR_INVALID_PARAM;
}

ucs_status_t uct_monarch_ep_query(uct_ep_h ep, uct_ep_attr_t *attr)
{
    return UCS_ERR_UNSUPPORTED;
}

ucs_status_t uct_monarch_ep_get_device_ep(uct_ep_h ep, void *device_ep_p)
{
    return UCS_ERR_UNSUPPORTED;
}
