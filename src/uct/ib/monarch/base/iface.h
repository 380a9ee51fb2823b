/* SPDX-License-Identifier: BSD-3-Clause */

/* What the ifaces of all transports do alike. */

#ifndef UCT_MONARCH_BASE_IFACE_H_
#define UCT_MONARCH_BASE_IFACE_H_

#include "base/conn.h"

#include <ucs/vfs/base/vfs_cb.h>
#include <ucs/vfs/base/vfs_obj.h>

/* An iface that has not sent yet has no more than these. */
#define UCT_MONARCH_FIRST_SEND_BUFFERS 4

typedef struct {
    uct_iface_config_t super;
    uct_monarch_port_config_t port;
    int tx_share_doorbell;
    double resume_timeout; /* not a number for auto */
    size_t tx_max_bufs;
    unsigned tx_bufs_grow;
    size_t rx_max_bufs;
    unsigned rx_bufs_grow;
    int abort_unhandled;
} uct_monarch_iface_config_t;

extern ucs_config_field_t uct_monarch_iface_config_table[];

/* `iface` is zeroed. */
ucs_status_t
uct_monarch_iface_init(uct_monarch_iface_t *iface, const uct_iface_ops_t *ops,
                       const uct_iface_internal_ops_t *internal_ops,
                       const uct_monarch_conn_ops_t *conn_ops, uct_md_h md,
                       uct_worker_h worker, const uct_iface_params_t *params,
                       const uct_monarch_iface_config_t *config);

/*
 * uct_monarch_share_decide. Returns whether there is a burst now. One that a
 * callback has begun ends with the progress call.
 */
static UCS_F_ALWAYS_INLINE int
uct_monarch_iface_share(uct_monarch_iface_t *iface, const void *queue,
                        size_t length)
{
    uct_monarch_share_decide(&iface->share, queue, length);
    if (iface->share.mode != UCT_MONARCH_SHARE_BURST) {
        return 0;
    } else if (iface->depth > 0) {
        uct_monarch_iface_attend(iface);
    }

    return 1;
}

/* Lets the async thread serve the iface, whose queues must be ready. */
ucs_status_t uct_monarch_iface_start(uct_monarch_iface_t *iface);

/* Takes it back, takes leave of all peers, and destroys all connections. */
void uct_monarch_iface_stop(uct_monarch_iface_t *iface);

/* After the transport's own objects, its pools excepted, are gone. */
void uct_monarch_iface_cleanup(uct_monarch_iface_t *iface);

/* Calls `destroy`: now or, from a callback, when that has returned. */
void uct_monarch_iface_close(uct_monarch_iface_t *iface,
                             void (*destroy)(uct_monarch_iface_t *iface));

/* How many buffers of a size fit into a part of the locked-memory limit. */
unsigned uct_monarch_iface_max_bufs(size_t size, double part, size_t max);

/* Makes each RMA and atomic operation answer UCS_ERR_UNSUPPORTED. */
void uct_monarch_set_unsupported_ops(uct_iface_ops_t *ops);

/* Fills in what depends on the port alone. */
void uct_monarch_iface_query(uct_monarch_iface_t *iface,
                             uct_iface_attr_t *attr);

/* For an iface whose lists take `max_pieces`, or that has none. */
ucs_status_t uct_monarch_iface_query_v2(uct_iface_h iface, size_t max_pieces,
                                        uct_iface_attr_v2_t *attr);

ucs_status_t
uct_monarch_iface_estimate_perf(uct_iface_h iface, uct_perf_attr_t *attr);

/* Returns whether `remote` can be reached; if not, `params` gets the reason. */
int uct_monarch_iface_reach(uct_monarch_iface_t *iface,
                            const uct_monarch_address_t *remote,
                            const uct_iface_is_reachable_params_t *params);

ucs_status_t uct_monarch_iface_event_fd_get(uct_iface_h iface, int *fd_p);

/* Makes the event descriptor quiet. Calls `cb`, if any, for each CQ event. */
void uct_monarch_iface_drain_events(uct_monarch_iface_t *iface,
                                    void (*cb)(uct_monarch_iface_t *iface,
                                               struct ibv_cq *cq));

/* Adds the VFS files that all transports have. */
void uct_monarch_iface_vfs_refresh(uct_monarch_iface_t *iface);

static inline void uct_monarch_vfs_add(void *object, const char *name,
                                       void *value,
                                       ucs_vfs_primitive_type_t type)
{
    ucs_vfs_obj_add_ro_file(object, ucs_vfs_show_primitive, value, type, "%s",
                            name);
}

#endif
