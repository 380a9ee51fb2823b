/* SPDX-License-Identifier: BSD-3-Clause */

/* An iface of the loaded plugin, and a connection from it to itself. */

#ifndef MONARCH_INFO_LOOPBACK_H_
#define MONARCH_INFO_LOOPBACK_H_

#include "ucx/util.h"

#include <ucs/async/async_fwd.h>

/* Joins the flags in `attr`; UCT has this one in a second set. */
#define LOOPBACK_FLAG_PUT_LIST UCS_BIT(63)

typedef struct {
    uct_md_h md;
    ucs_async_context_t *async;
    uct_worker_h worker;
    uct_iface_h iface;
    uct_iface_attr_t attr;
    size_t max_list;
    uct_ep_h ep;
    uct_ep_h other_ep;    /* if it connects endpoint to endpoint */
    ucs_status_t failure; /* that the error handler was given */
    unsigned unexpected;  /* tagged messages that found no receive */
    double deadline;
} loopback_t;

ucs_status_t loopback_open(loopback_t *loop, uct_md_h md, const char *transport,
                           const char *port);

void loopback_close(loopback_t *loop);

/* A limited member of a partition talks only to full members, so not to itself.
 */
int loopback_is_limited_member(const loopback_t *loop);

/* `mode` is UCT_IFACE_FLAG_CONNECT_TO_IFACE or _TO_EP. */
ucs_status_t loopback_connect(loopback_t *loop, uint64_t mode);

/* Also after a connect that failed. Nothing is outstanding afterwards. */
void loopback_disconnect(loopback_t *loop);

/* Gives what follows a fresh time limit. */
void loopback_start_clock(loopback_t *loop);

/*
 * Makes progress. Returns an error once the endpoint fails or the time is up.
 */
ucs_status_t loopback_progress(loopback_t *loop);

ucs_status_t loopback_flush(loopback_t *loop, unsigned flags);

/* Older releases of UCX have no calls for some of these. */
static inline const uct_iface_internal_ops_t *
loopback_internal_ops(const loopback_t *loop)
{
    return ((const uct_base_iface_t *)loop->iface)->internal_ops;
}

#endif
