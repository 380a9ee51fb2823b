/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The objects of monarch_e. An endpoint sends to a channel of the peer's iface;
 * all of them share that iface's one data queue pair. An endpoint has an active
 * connection in it, and a channel is the passive one.
 */

#ifndef UCT_MONARCH_SRD_TYPES_H_
#define UCT_MONARCH_SRD_TYPES_H_

#include "base/progress.h"
#include "srd/config.h"
#include "srd/formats.h"
#include "srd/wire.h"

typedef struct uct_monarch_srd_iface uct_monarch_srd_iface_t;

typedef struct uct_monarch_srd_op uct_monarch_srd_op_t;

/* The way to a peer's data queue pair. */
typedef struct {
    uint16_t qpn;
    uint16_t ah_number;
    uint32_t qkey;
    uct_monarch_ah_t *ah;
} uct_monarch_srd_path_t;

/* What a request notes of its endpoint as it is posted. */
typedef struct {
    uint32_t epoch; /* flushes so far */
    uint32_t limit; /* of the latest grant */
} uct_monarch_srd_stamp_t;

typedef struct {
    uct_monarch_ep_t super;

    /* An operation may go if neither is negative. */
    int available;
    int credits;
    uct_monarch_srd_path_t path;
    uint32_t immediate; /* of the next message, but for its id */
    uct_monarch_srd_stamp_t stamp;
    uint8_t has_waiters; /* its completions have more to do */
    int idle_available;  /* `available` with nothing in flight */

    uint32_t answer_limit; /* atomic: of the latest answer to the handshake */
    uint16_t channel;
    uint8_t is_fenced;
    uint8_t peer_resumes;
    uint8_t is_starved; /* a message was refused since the last grant */
    uint8_t began_with_rdma;
    uct_monarch_promise_t promise; /* for grants */
    unsigned flushed_ops;          /* that its flushes wait for, together */
    ucs_queue_head_t flushes;
    ucs_queue_head_t checks; /* that await an answer */
    ucs_queue_head_t
            journal; /* requests that timed out; they count as in flight */
    uct_monarch_conn_t conn; /* the endpoint's memory goes with it */
} uct_monarch_srd_ep_t;

/* A flush or a check. */
typedef struct {
    ucs_queue_elem_t link;
    uct_completion_t *comp;
    uint32_t epoch;
    unsigned remaining;
} uct_monarch_srd_flush_t;

/* Tables of early messages that an iface keeps for its channels' next need. */
#define UCT_MONARCH_SRD_SPARE_HELD 64

/* A message that came before its turn. */
typedef struct {
    void *message;
    uint16_t length;
    uint8_t id;
    uint8_t is_copy; /* on the heap, since the pool was empty */
} uct_monarch_srd_held_t;

/* The receiving end of one endpoint. The async thread makes it. */
typedef struct {
    uint64_t expected;  /* the label of the next message, but for its id */
    unsigned countdown; /* messages until there is more to do than deliver */
    unsigned stride;    /* where the countdown began */
    uint32_t delivered; /* when it began */
    uint32_t grant_at;
    uint32_t limit; /* atomic */
    uct_monarch_promise_t promise;
    unsigned num_held;
    unsigned num_grants;          /* in flight */
    uct_monarch_srd_held_t *held; /* NULL unless it holds any */
    ucs_list_link_t granting;     /* in the iface's list, or linked to itself */
    uct_monarch_srd_path_t path;
    uint16_t number;
    uct_monarch_conn_t conn;
} uct_monarch_srd_channel_t;

typedef enum {
    UCT_MONARCH_SRD_OP_PLAIN,
    UCT_MONARCH_SRD_OP_BUFFER,
    /* From here on, the user waits for it or has lent it memory. */
    UCT_MONARCH_SRD_OP_ZCOPY,
    UCT_MONARCH_SRD_OP_UNPACK,
    UCT_MONARCH_SRD_OP_PART /* of a transfer beyond the device's limit */
} uct_monarch_srd_op_kind_t;

/* A place in the send queue. It is registered memory. */
struct uct_monarch_srd_op {
    uct_monarch_buffer_t super; /* links it into the batch, or `deferred` */
    uct_monarch_srd_op_t *next; /* while it is free */
    uct_monarch_srd_ep_t *ep;   /* or the iface's `no_ep` */
    uct_monarch_srd_stamp_t stamp;
    uint8_t kind;
    uint8_t code; /* of its completion, while that is deferred */
    uct_completion_t *comp;
    uct_monarch_buffer_t *buffer;
    uct_monarch_efa_wqe_t wqe; /* kept, to be posted again */
    union {
        char data[UCT_MONARCH_SRD_MAX_SHORT];
        size_t remaining; /* after this part */
        struct {
            uct_unpack_callback_t unpack;
            void *arg;
        };
    };
    uct_monarch_srd_channel_t *channel; /* of a grant, else NULL */
};

typedef struct {
    const uct_monarch_efa_cqe_t *next;
    uint8_t phase; /* that `next` has once the device has written it */
    uint32_t index;
    const uct_monarch_efa_cqe_t *ring; /* NULL if libefa reads it */
    const uct_monarch_efa_cqe_t *end;
    uint32_t *doorbell;
    uint32_t events; /* so far, in their place in the doorbell */
    int has_entry;   /* libefa has read one, which is in `entry` */
    uct_monarch_efa_cqe_t entry;
    struct ibv_cq *verbs;
} uct_monarch_srd_cq_t;

typedef struct {
    int available;  /* not negative while the longest list of pieces fits */
    uint32_t index; /* in a burst, under its lock */
    uint32_t size;
    uint32_t *doorbell;
    uct_monarch_efa_wqe_t *ring; /* NULL if libefa writes it */
    uct_monarch_srd_op_t *free;
    uct_monarch_srd_op_t **ops; /* by id */
    size_t max_inline;
    size_t max_rdma;
    uct_monarch_srd_cq_t cq;
    uct_monarch_pool_t buffers;

    int idle_available;
    int spare; /* beyond `available`, for endpoints that have nothing in flight
                */
    unsigned grants_left; /* that may be in flight besides those that are */
    unsigned max_pieces;
    unsigned max_batch;
    unsigned batchers;
    unsigned num_internal; /* in flight: grants, and destroyed endpoints'
                              requests */
    ucs_queue_head_t batch;
    const uct_monarch_efa_wqe_t *burst[UCT_MONARCH_SHARE_COUNT]; /* a ring */
    unsigned burst_pi;         /* atomic: requests that were put into it */
    unsigned burst_ci;         /* and rung for; under the burst's lock */
    ucs_queue_head_t deferred; /* completed, but not yet acted on */
    ucs_mpool_t flushes;
    uct_monarch_pool_t op_pool;
} uct_monarch_srd_tx_t;

typedef struct {
    uct_monarch_srd_cq_t cq;
    uct_monarch_efa_receive_t *ring;
    uint32_t index;
    uint32_t mask;
    uint32_t *doorbell;
    uct_monarch_efa_receive_t *receives;  /* by id */
    uct_monarch_srd_channel_t **channels; /* by number; atomic */
    unsigned posted;
    unsigned max;
    unsigned num_spare_held;
    uct_monarch_srd_held_t *spare_held[UCT_MONARCH_SRD_SPARE_HELD]; /* empty */
} uct_monarch_srd_rx_t;

struct uct_monarch_srd_iface {
    uct_monarch_iface_t super;
    uct_monarch_srd_tx_t tx;
    uct_monarch_srd_rx_t rx;
    uct_monarch_srd_settings_t settings;
    struct ibv_qp *qp;
    uint32_t qpn;
    uint32_t qkey;
    int has_events;
    int is_purged; /* the device's completions no longer count */
    uint64_t cookie;
    uct_monarch_srd_ep_t no_ep;
    ucs_list_link_t granting; /* channels whose grant awaits room */
    unsigned num_channels;    /* atomic */
    uint16_t last_channel;    /* the async thread's */
    struct {
        size_t reordered, resent;
    } counters;
};

static UCS_F_ALWAYS_INLINE uct_monarch_srd_iface_t *
uct_monarch_srd_iface(uct_iface_h iface)
{
    return ucs_derived_of(iface, uct_monarch_srd_iface_t);
}

static UCS_F_ALWAYS_INLINE uct_monarch_srd_ep_t *uct_monarch_srd_ep(uct_ep_h ep)
{
    return ucs_derived_of(ep, uct_monarch_srd_ep_t);
}

static UCS_F_ALWAYS_INLINE uct_monarch_srd_iface_t *
uct_monarch_srd_ep_iface(const uct_monarch_srd_ep_t *ep)
{
    return uct_monarch_srd_iface(ep->super.super.iface);
}

static inline uct_monarch_md_t *
uct_monarch_srd_md(const uct_monarch_srd_iface_t *iface)
{
    return uct_monarch_iface_md(&iface->super);
}

static inline unsigned uct_monarch_srd_in_flight(const uct_monarch_srd_ep_t *ep)
{
    return ep->idle_available - ep->available;
}

static inline uct_monarch_srd_iface_t *
uct_monarch_srd_conn_iface(const uct_monarch_conn_t *conn)
{
    return ucs_derived_of(conn->iface, uct_monarch_srd_iface_t);
}

#define uct_monarch_srd_conn_ep(_conn) \
    ucs_container_of(_conn, uct_monarch_srd_ep_t, conn)
#define uct_monarch_srd_conn_channel(_conn) \
    ucs_container_of(_conn, uct_monarch_srd_channel_t, conn)

static UCS_F_ALWAYS_INLINE uct_monarch_srd_op_t *
uct_monarch_srd_op_of(ucs_queue_elem_t *link)
{
    return (uct_monarch_srd_op_t *)link;
}

#endif
