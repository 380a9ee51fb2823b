/* SPDX-License-Identifier: BSD-3-Clause */

#include "base/drill.h"
#include "base/ep.h"

static const char *uct_monarch_drill_why_final(uct_ep_h ep)
{
    const uct_monarch_conn_t *conn = uct_monarch_ep(ep)->conn;
    const char *why;

    uct_monarch_iface_lock(conn->iface);
    why = uct_monarch_conn_has_stopped(conn) ? conn->failure.why_final :
                                               uct_monarch_conn_why_final(conn);
    uct_monarch_iface_unlock(conn->iface);
    return ((why != NULL) && (*why == '\0')) ?
                   "UCX_MONARCH_RESUME_TIMEOUT is 0" :
                   why;
}

static void uct_monarch_drill_interrupt(uct_ep_h ep)
{
    static const uct_monarch_failure_t failure = {
            .status = UCS_ERR_ENDPOINT_TIMEOUT,
            .cause  = "monarch_info has stopped it on purpose"};

    uct_monarch_conn_interrupt(uct_monarch_ep(ep)->conn, &failure);
}

static unsigned uct_monarch_drill_count(uct_ep_h ep)
{
    return uct_monarch_ep(ep)->conn->resume.count;
}

__attribute__((visibility("default")))
const uct_monarch_drill_t uct_monarch_drill = {
        .why_final = uct_monarch_drill_why_final,
        .interrupt = uct_monarch_drill_interrupt,
        .count     = uct_monarch_drill_count};
