/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The part of an iface and of an endpoint that all transports share.
 *
 * The thread that sends and calls progress owns an iface. The async thread
 * shares the fields that are under the iface's lock, which is never held during
 * a call to the driver or the user.
 */

#ifndef UCT_MONARCH_BASE_TYPES_H_
#define UCT_MONARCH_BASE_TYPES_H_

#include "base/alarm.h"
#include "base/deadline.h"
#include "base/receive.h"
#include "base/seat.h"
#include "base/share.h"
#include "device/port.h"

#include <ucs/sys/event_set.h>

typedef struct uct_monarch_iface uct_monarch_iface_t;
typedef struct uct_monarch_conn uct_monarch_conn_t;
typedef struct uct_monarch_conn_ops uct_monarch_conn_ops_t;
typedef struct uct_monarch_control uct_monarch_control_t;
typedef struct uct_monarch_handshake uct_monarch_handshake_t;
typedef struct uct_monarch_trace uct_monarch_trace_t;

/* One life of another iface. */
typedef struct {
    uint64_t cookie;
    uint32_t control_qpn; /* 0 if it connects only endpoint to endpoint */
    uct_monarch_address_t port;
} uct_monarch_peer_t;

typedef struct {
    uct_ep_t super;
    ucs_queue_head_t pending;
    ucs_list_link_t turn; /* in the scheduler's list, or linked to itself */
    ucs_list_link_t list; /* in the iface's list; under the lock */
    uct_monarch_conn_t
            *conn;       /* NULL before its first use, and after an eviction */
    ucs_status_t status; /* once the user knows that it has ended */
    uint8_t is_canceled; /* by a flush */
    uint8_t path_index;
    unsigned evictions;
    float waited; /* seconds, in handshakes that were evicted unfinished */
} uct_monarch_ep_t;

typedef struct {
    ucs_list_link_t ready;
    uct_monarch_ep_t *current; /* its requests are being run */
    unsigned num_waiting; /* endpoints that have requests, and have not ended */
    unsigned fences;      /* that requests may have been queued across */
} uct_monarch_scheduler_t;

/*
 * Turn the counts of contrib/bench into seconds. They are not measured: applied
 * to stock RC's counts, they give about the overheads that stock reports.
 */
#define UCT_MONARCH_INSTRUCTION 0.1e-9
#define UCT_MONARCH_DOORBELL    25e-9

#define UCT_MONARCH_REPORT_TEXT 512

/* Seconds of CPU time, for UCP to choose protocols by. */
typedef struct {
    double post;     /* to write a request */
    double doorbell; /* to hand it to the NIC */
    double buffer;   /* to take and return a buffer */
    double complete;
    double receive;
} uct_monarch_costs_t;

struct uct_monarch_iface {
    uct_base_iface_t super;
    int attention;  /* atomic: progress has work that no completion announces */
    unsigned depth; /* atomic: the owner's nested calls of iface_enter */
    int is_borrowed; /* atomic: the async thread is the owner for now */
    void (*destroy)(uct_monarch_iface_t *iface); /* set once it is closed */
    uct_monarch_share_t share;
    uct_monarch_scheduler_t scheduler;
    uct_monarch_receiver_t receiver;
    uct_monarch_port_t port;
    const uct_monarch_costs_t *costs;
    const uct_monarch_conn_ops_t *conn_ops;
    double keepalive_interval; /* UCP's, in seconds; infinite if it has none */
    uct_monarch_control_t *control;     /* these two are NULL if it connects */
    uct_monarch_handshake_t *handshake; /* only endpoint to endpoint */
    uct_monarch_watcher_t watcher;
    struct ibv_comp_channel *channel;
    ucs_sys_event_set_t *event_set; /* the event descriptor */

    uct_monarch_trace_t *trace;      /* NULL unless it traces */
    const uct_iface_ops_t *untraced; /* for an operation that uses another */

    struct {
        size_t connections;
        size_t failures;
        size_t grants;
        size_t dropped;
        size_t evictions;
    } counters;

    /* report.c's. All but the first are under the lock. */
    struct {
        int aborts;
        unsigned kinds; /* of the failures so far */
        double when;    /* these two are of the latest */
        char text[UCT_MONARCH_REPORT_TEXT];
    } report;

    /* The owner's, and written under the lock */
    struct {
        double timeout;    /* 0 if nothing resumes */
        double least_wait; /* of a first connection: `timeout`, unless that is
                              auto */
        unsigned num_interrupted;

        /* resume.c's: the connections that one warning stands for */
        unsigned num_announced;
        unsigned num_resumed;
        double since;
        double quiet_until;
        ucs_log_level_t level;
    } resume;

    /* inspect.c's */
    struct {
        ucs_list_link_t list;
        char transport[UCT_TL_NAME_MAX];
    } inspect;

    /* Under the lock */
    pthread_mutex_t lock;
    ucs_list_link_t eps;
    ucs_list_link_t conns;
    ucs_list_link_t mailbox; /* connections that have events */
    uct_monarch_deadline_t *deadlines;
    uct_monarch_alarm_t alarm;
    uct_monarch_quota_t quota;
    unsigned num_passive; /* connections, with those that are ending */
    unsigned on_unlock;   /* system calls that wait for the lock to be free */
    int is_armed;         /* the user may be asleep */
    int is_broken;        /* atomic: the device or a shared queue has failed */
};

static UCS_F_ALWAYS_INLINE uct_monarch_iface_t *
uct_monarch_iface(uct_iface_h iface)
{
    return ucs_derived_of(iface, uct_monarch_iface_t);
}

static UCS_F_ALWAYS_INLINE uct_monarch_ep_t *uct_monarch_ep(uct_ep_h ep)
{
    return ucs_derived_of(ep, uct_monarch_ep_t);
}

static inline uct_monarch_md_t *
uct_monarch_iface_md(const uct_monarch_iface_t *iface)
{
    return uct_monarch_md(iface->super.md);
}

static UCS_F_ALWAYS_INLINE int
uct_monarch_iface_may_receive(const uct_monarch_iface_t *iface)
{
    return iface->super.progress_flags != UCT_PROGRESS_SEND;
}

static inline int uct_monarch_iface_is_broken(const uct_monarch_iface_t *iface)
{
    return __atomic_load_n(&iface->is_broken, __ATOMIC_RELAXED);
}

static inline int uct_monarch_peer_is_same(const uct_monarch_peer_t *a,
                                           const uct_monarch_peer_t *b)
{
    return (a->cookie == b->cookie) && (a->control_qpn == b->control_qpn) &&
           uct_monarch_address_is_same_port(&a->port, &b->port);
}

#endif
