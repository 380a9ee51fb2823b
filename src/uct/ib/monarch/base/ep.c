/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/ep.h"
#include "base/quota.h"

void uct_monarch_ep_init(uct_monarch_ep_t *ep, const uct_ep_params_t *params)
{
    uct_monarch_iface_t *iface = uct_monarch_iface(params->iface);

    ep->super.iface = params->iface;
    ep->path_index  = UCS_PARAM_VALUE(UCT_EP_PARAM_FIELD, params, path_index,
                                      PATH_INDEX, 0);
    uct_monarch_queue_init(&ep->pending);
    ucs_list_head_init(&ep->turn);

    uct_monarch_iface_lock(iface);
    ucs_list_add_tail(&iface->eps, &ep->list);
    uct_monarch_iface_unlock(iface);
}

/* Stops the connection, and has the device stop with it. */
static void uct_monarch_ep_stop(uct_monarch_ep_t *ep, const char *cause)
{
    uct_monarch_conn_t *conn = ep->conn;

    if (conn == NULL) {
        return;
    }

    uct_monarch_conn_stop(conn,
                          &(uct_monarch_failure_t){.status = UCS_ERR_CANCELED,
                                                   .cause  = cause});
    conn->failure.is_eviction = 0;
    if (conn->state == UCT_MONARCH_CONN_STOPPING) {
        conn->iface->conn_ops->drain(conn);
    }
}

void uct_monarch_ep_cleanup(uct_monarch_ep_t *ep)
{
    uct_monarch_iface_t *iface = uct_monarch_iface(ep->super.iface);

    uct_monarch_pending_forget(ep);
    uct_monarch_ep_set_status(ep, UCS_ERR_CANCELED);
    uct_monarch_ep_stop(ep, "its endpoint was destroyed");

    uct_monarch_iface_lock(iface);
    ucs_list_del(&ep->list);
    if (ep->conn != NULL) {
        ep->conn->ep = NULL;
        uct_monarch_conn_post(ep->conn, UCT_MONARCH_CONN_EVENT_QUEUE);
    }

    uct_monarch_iface_unlock(iface);
}

/* Has a failure reported that has been harmless so far. */
static void uct_monarch_ep_want_report(uct_monarch_ep_t *ep)
{
    if (uct_monarch_conn_has_stopped(ep->conn) &&
        ep->conn->failure.is_harmless) {
        ep->conn->failure.is_harmless = 0;
        uct_monarch_conn_notify(ep->conn, UCT_MONARCH_CONN_EVENT_FAILURE);
    }
}

ucs_status_t uct_monarch_ep_use(uct_monarch_ep_t *ep)
{
    if (ep->status != UCS_OK) {
        return ep->status;
    } else if (!uct_monarch_ep_add_conn(ep)) {
        return UCS_ERR_NO_MEMORY;
    }

    switch (ep->conn->state) {
    case UCT_MONARCH_CONN_IDLE:
        uct_monarch_conn_start(ep->conn);
        break;
    case UCT_MONARCH_CONN_CONNECTING:
        uct_monarch_conn_check_reply(ep->conn);
        break;
    default:
        uct_monarch_ep_want_report(ep);
    }

    if (!uct_monarch_conn_is_open(ep->conn)) {
        return UCS_ERR_NO_RESOURCE;
    }

    uct_monarch_quota_remind(ep->conn);
    return UCS_OK;
}

ucs_status_t
uct_monarch_ep_put_nothing(const uct_monarch_ep_t *ep, ucs_status_t status)
{
    return ((status == UCS_ERR_NO_RESOURCE) && (ep->conn != NULL) &&
            uct_monarch_conn_has_stopped(ep->conn) &&
            !uct_monarch_pending_blocks(ep)) ?
                   UCS_OK :
                   status;
}

void uct_monarch_ep_watch(uct_monarch_ep_t *ep)
{
    if ((ep->conn != NULL) && !ep->conn->is_watched) {
        ep->conn->is_watched = 1;
        uct_monarch_conn_notify(ep->conn, UCT_MONARCH_CONN_EVENT_WATCH);
    }
}

ucs_status_t uct_monarch_ep_begin_flush(uct_monarch_ep_t *ep, unsigned flags)
{
    const uct_monarch_conn_t *conn = ep->conn;

    if ((flags & UCT_FLUSH_FLAG_CANCEL) || ep->is_canceled) {
        ep->is_canceled = 1;
        uct_monarch_ep_set_status(ep, UCS_ERR_CANCELED);
        uct_monarch_ep_stop(ep, "it was canceled");
        return (conn != NULL) ? UCS_INPROGRESS : UCS_OK;
    } else if ((ep->status != UCS_OK) || (conn == NULL)) {
        return ep->status;
    } else if (uct_monarch_pending_blocks(ep)) {
        return UCS_ERR_NO_RESOURCE;
    } else if (uct_monarch_conn_has_stopped(conn)) {
        return (conn->failure.is_harmless && !(flags & UCT_FLUSH_FLAG_REMOTE)) ?
                       UCS_OK :
                       uct_monarch_ep_use(ep);
    }

    return UCS_INPROGRESS;
}

ucs_status_t uct_monarch_ep_begin_check(uct_monarch_ep_t *ep, unsigned flags,
                                        const uct_completion_t *comp)
{
    ucs_status_t status;

    if (flags != 0) {
        return UCS_ERR_INVALID_PARAM;
    }

    /* Keepalives must not make the evicted ones take seats again. */
    if ((comp == NULL) && (ep->evictions > 0) && (ep->status == UCS_OK) &&
        uct_monarch_ep_add_conn(ep) &&
        (ep->conn->state == UCT_MONARCH_CONN_IDLE)) {
        ep->conn->is_watched = 1;
        uct_monarch_conn_ping(ep->conn);
        return UCS_OK;
    }

    status = uct_monarch_ep_use(ep);
    if ((status != UCS_OK) && (status != UCS_ERR_NO_RESOURCE)) {
        return status;
    }

    /*
     * A stopped connection takes no operation that it would have to complete.
     * UCP passes no completion, and a refusal would stall all its keepalives.
     */
    if (uct_monarch_conn_has_stopped(ep->conn)) {
        return (comp != NULL) ? UCS_ERR_NO_RESOURCE : UCS_OK;
    }

    uct_monarch_ep_watch(ep);
    return UCS_INPROGRESS;
}

ucs_status_t uct_monarch_ep_pending_add(uct_ep_h tl_ep, uct_pending_req_t *req,
                                        unsigned flags)
{
    uct_monarch_iface_t *iface         = uct_monarch_iface(tl_ep->iface);
    uct_monarch_verdict_func_t verdict = iface->conn_ops->verdict;
    uct_monarch_ep_t *ep               = uct_monarch_ep(tl_ep);
    int is_first                       = !uct_monarch_ep_has_pending(ep);
    ucs_status_t status                = UCS_ERR_NO_RESOURCE;

    /* A reply is left to progress, so that the refusal before this call holds.
     */
    if ((ep->status != UCS_OK) || (ep->conn == NULL) ||
        (ep->conn->state != UCT_MONARCH_CONN_CONNECTING)) {
        status = uct_monarch_ep_use(ep);
    }

    /* After a failure, the operation itself has the status to tell. */
    if (((status != UCS_OK) && (status != UCS_ERR_NO_RESOURCE)) ||
        (is_first && (verdict(ep, 1) == UCT_MONARCH_MAY_SEND))) {
        return UCS_ERR_BUSY;
    }

    uct_monarch_pending_push(ep, req);

    /* It may be a put, which a lack of credits must not hold up. */
    if (is_first && (verdict(ep, 0) != UCT_MONARCH_EP_IS_BLOCKED)) {
        uct_monarch_pending_schedule(ep);
        uct_monarch_iface_attend(iface);
    }

    return UCS_OK;
}

void uct_monarch_ep_pending_purge(uct_ep_h ep, uct_pending_purge_callback_t cb,
                                  void *arg)
{
    /* The next operation finds the gate closed, and opens it. */
    uct_monarch_pending_purge(uct_monarch_ep(ep), cb, arg);
}

ucs_status_t
uct_monarch_ep_invalidate(uct_ep_h tl_ep, uct_monarch_invalidate_arg_t arg)
{
    uct_monarch_ep_t *ep = uct_monarch_ep(tl_ep);

    if (ep->status != UCS_OK) {
        return UCS_OK;
    } else if (!uct_monarch_ep_add_conn(ep)) {
        return UCS_ERR_NO_MEMORY;
    }

    uct_monarch_ep_stop(ep, "it was invalidated");
    uct_monarch_ep_want_report(ep);
    return UCS_OK;
}

ucs_status_t uct_monarch_ep_query(uct_ep_h ep, uct_ep_attr_t *attr)
{
    return UCS_ERR_UNSUPPORTED;
}

ucs_status_t uct_monarch_ep_get_device_ep(uct_ep_h ep, void *device_ep_p)
{
    return UCS_ERR_UNSUPPORTED;
}
