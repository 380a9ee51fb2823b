/* SPDX-License-Identifier: BSD-3-Clause */

/* The part of an iface that all transports share. */

#ifndef UCT_MONARCH_BASE_IFACE_H_
#define UCT_MONARCH_BASE_IFACE_H_

#include "base/pending.h"
#include "base/receive.h"
#include "device/port.h"

/* An iface that has not sent yet has no more than these. */
#define UCT_MONARCH_FIRST_SEND_BUFFERS 4

typedef struct {
    uct_iface_config_t super;
    uct_monarch_port_config_t port;
    size_t tx_max_bufs;
    unsigned tx_bufs_grow;
    size_t rx_max_bufs;
    unsigned rx_bufs_grow;
} uct_monarch_iface_config_t;

extern ucs_config_field_t uct_monarch_iface_config_table[];

/*
 * Turn the counts of contrib/bench into seconds. They are not measured: applied
 * to stock RC's counts, they give about the overheads that stock reports.
 */
#define UCT_MONARCH_INSTRUCTION 0.1e-9
#define UCT_MONARCH_DOORBELL    25e-9

/* Seconds of CPU time, for UCP to choose protocols by. */
typedef struct {
    double post;     /* to write a request */
    double doorbell; /* to hand it to the NIC */
    double buffer;   /* to take and return a buffer */
    double complete;
    double receive;
} uct_monarch_costs_t;

typedef struct uct_monarch_iface uct_monarch_iface_t;
typedef struct uct_monarch_trace uct_monarch_trace_t;

struct uct_monarch_iface {
    uct_base_iface_t super;
    int attention; /* progress has work that no completion announces */
    unsigned
            depth; /* calls into the plugin that may run the user's callbacks */
    void (*destroy)(uct_monarch_iface_t *iface); /* set once it is closed */
    uct_monarch_scheduler_t scheduler;
    uct_monarch_receiver_t receiver;
    uct_monarch_port_t port;
    const uct_monarch_costs_t *costs;
    pthread_mutex_t lock; /* over all that other threads share with progress */
    ucs_list_link_t eps;
    struct ibv_comp_channel *channel;
    int wake_fd;
    int event_fd;               /* readable when the channel or wake_fd is */
    uct_monarch_trace_t *trace; /* NULL unless it traces */
    const uct_iface_ops_t *untraced; /* for an operation that uses another */
};

/* `iface` is zeroed. */
ucs_status_t
uct_monarch_iface_init(uct_monarch_iface_t *iface, const uct_iface_ops_t *ops,
                       const uct_iface_internal_ops_t *internal_ops,
                       uct_md_h md, uct_worker_h worker,
                       const uct_iface_params_t *params,
                       const uct_monarch_iface_config_t *config);

/* After the transport's own objects, its pools excepted, are gone. */
void uct_monarch_iface_cleanup(uct_monarch_iface_t *iface);

/* Calls `destroy`: now or, from a callback, when that has returned. */
void uct_monarch_iface_close(uct_monarch_iface_t *iface,
                             void (*destroy)(uct_monarch_iface_t *iface));

/* How many buffers of a size fit into a part of the locked-memory limit. */
unsigned uct_monarch_iface_afford(size_t size, double part, size_t max);

/* Makes each RMA and atomic operation answer UCS_ERR_UNSUPPORTED. */
void uct_monarch_set_unsupported_ops(uct_iface_ops_t *ops);

/* In seconds; infinite if the user wants no keepalive. */
double uct_monarch_keepalive_interval(const uct_iface_params_t *params);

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

/* From any thread: asks for a progress call, and wakes a sleeping user. */
void uct_monarch_iface_wake(uct_monarch_iface_t *iface);

ucs_status_t uct_monarch_iface_event_fd_get(uct_iface_h iface, int *fd_p);

/* Makes the event descriptor quiet. Calls `cb`, if any, for each CQ event. */
void uct_monarch_iface_drain_events(uct_monarch_iface_t *iface,
                                    void (*cb)(uct_monarch_iface_t *iface,
                                               struct ibv_cq *cq));

void uct_monarch_ep_init(uct_monarch_ep_t *ep, uct_monarch_iface_t *iface);
void uct_monarch_ep_cleanup(uct_monarch_ep_t *ep);

/* Queues a request, or returns UCS_ERR_BUSY if it could be sent now. */
ucs_status_t uct_monarch_ep_pending_add(uct_monarch_ep_t *ep,
                                        uct_pending_req_t *req,
                                        uct_monarch_verdict_func_t verdict);

void uct_monarch_ep_pending_purge(uct_ep_h ep, uct_pending_purge_callback_t cb,
                                  void *arg);

/* Runs the error handler, and logs `text`: loudly if nobody handles it. */
void uct_monarch_ep_report(uct_monarch_ep_t *ep, ucs_status_t status,
                           const char *text);

/* Says that an argument of an operation is too large; returns the status. */
UCT_MONARCH_COLD ucs_status_t uct_monarch_refuse(const char *what, size_t value,
                                                 size_t max);

ucs_status_t uct_monarch_ep_query(uct_ep_h ep, uct_ep_attr_t *attr);
ucs_status_t uct_monarch_ep_get_device_ep(uct_ep_h ep, void *device_ep_p);

UCT_MONARCH_INLINE uct_monarch_iface_t *uct_monarch_iface(uct_iface_h iface)
{
    return ucs_derived_of(iface, uct_monarch_iface_t);
}

static inline uct_monarch_md_t *
uct_monarch_iface_md(const uct_monarch_iface_t *iface)
{
    return uct_monarch_md(iface->super.md);
}

UCT_MONARCH_INLINE void uct_monarch_iface_attend(uct_monarch_iface_t *iface)
{
    __atomic_store_n(&iface->attention, 1, __ATOMIC_RELAXED);
}

UCT_MONARCH_INLINE int
uct_monarch_iface_needs_attention(const uct_monarch_iface_t *iface)
{
    return __atomic_load_n(&iface->attention, __ATOMIC_RELAXED);
}

UCT_MONARCH_INLINE int
uct_monarch_iface_may_receive(const uct_monarch_iface_t *iface)
{
    return iface->super.progress_flags != UCT_PROGRESS_SEND;
}

UCT_MONARCH_INLINE void uct_monarch_iface_enter(uct_monarch_iface_t *iface)
{
    ++iface->depth;
}

/* The iface may be gone afterwards. */
UCT_MONARCH_INLINE void uct_monarch_iface_leave(uct_monarch_iface_t *iface)
{
    if ((--iface->depth == 0) && ucs_unlikely(iface->destroy != NULL)) {
        iface->destroy(iface);
    }
}

#endif
