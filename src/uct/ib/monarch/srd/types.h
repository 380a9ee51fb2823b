/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The objects of monarch_e. An endpoint sends to a channel of the peer's iface;
 * all of them share that iface's one data queue pair. "Shared" fields are the
 * async thread's too, under the iface's lock.
 */

#ifndef UCT_MONARCH_SRD_TYPES_H_
#define UCT_MONARCH_SRD_TYPES_H_

#include "base/alarm.h"
#include "srd/config.h"
#include "srd/formats.h"
#include "srd/wire.h"

typedef struct uct_monarch_srd_iface uct_monarch_srd_iface_t;
typedef struct uct_monarch_srd_control uct_monarch_srd_control_t;
typedef struct uct_monarch_srd_flush uct_monarch_srd_flush_t;
typedef struct uct_monarch_srd_op uct_monarch_srd_op_t;

/* The way to a peer's data queue pair. */
typedef struct {
    uint16_t qpn;
    uint16_t ah_number;
    uint32_t qkey;
    uct_monarch_efa_ah_t *ah;
} uct_monarch_srd_path_t;

typedef struct {
    ucs_status_t status;
    const char *cause;
    const char *operation; /* that ended with `code`, or NULL */
    unsigned code;
    int error;
} uct_monarch_srd_failure_t;

typedef enum {
    UCT_MONARCH_SRD_IDLE, /* not yet started, or ended */
    UCT_MONARCH_SRD_CONNECTING,
    UCT_MONARCH_SRD_CONNECTED
} uct_monarch_srd_state_t;

/* What the async thread has to tell an endpoint. */
typedef struct {
    ucs_list_link_t list;
    uct_monarch_srd_note_t answer;
    uct_monarch_srd_failure_t failure;
} uct_monarch_srd_mail_t;

typedef struct {
    uct_monarch_ep_t super;

    /* An operation may go if neither is negative. */
    int room;
    int credits;
    uct_monarch_srd_path_t path;
    uint32_t immediate; /* of the next message, but for its id */
    uint32_t epoch;     /* flushes so far */
    uint8_t is_watched; /* its completions have more to do */
    int idle_room;      /* `room` with nothing in flight */

    uint32_t limit; /* of the latest grant */
    uint8_t is_connected;
    uint8_t is_fenced;
    uint8_t is_canceled;
    uint8_t is_destroyed;
    ucs_status_t status; /* once the user knows of the failure */
    uct_monarch_srd_failure_t failure;
    uct_monarch_srd_flush_t *flushes; /* oldest first */
    uct_monarch_srd_flush_t *last_flush;
    unsigned flushed_ops;                /* that they wait for, together */
    uct_monarch_srd_flush_t *checks;     /* that await an answer */
    uct_monarch_srd_flush_t *due_checks; /* that are being completed */
    ucs_list_link_t starved;
    ucs_list_link_t stopped;
    uct_monarch_srd_peer_t peer;

    /* Shared. */
    uint32_t id;
    uint16_t channel;
    uint8_t state;
    uint8_t is_asking; /* progress waits for the answer to a probe */
    double asked_at;
    double deadline; /* for an answer */
    uct_monarch_srd_mail_t mail;
    ucs_list_link_t started;
} uct_monarch_srd_ep_t;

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
    unsigned window;
    unsigned promised; /* its part of the iface's; atomic */
    unsigned num_held;
    unsigned num_grants; /* in flight */
    uct_monarch_srd_held_t *held;
    ucs_list_link_t owing;
    uct_monarch_srd_path_t path;
    uct_monarch_srd_peer_t peer;
    uint32_t ep_id;
    uint16_t number;

    /* Shared. */
    uint8_t was_heard; /* since the last round of probes */
    uint8_t is_closed;
    double deadline; /* for an answer or, once it is closed, for its end */
    ucs_list_link_t list;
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
    uct_monarch_buffer_t super;
    uct_monarch_srd_op_t *next;
    uct_monarch_srd_ep_t *ep; /* or the iface's `nobody` */
    uint32_t epoch;
    uint8_t kind;
    uint8_t code; /* of its completion, while that is put off */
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
    uct_monarch_srd_op_t *head;
    uct_monarch_srd_op_t **tail;
} uct_monarch_srd_op_list_t;

typedef struct {
    const uct_monarch_efa_cqe_t *ring; /* NULL if libefa reads it */
    uint32_t index;
    uint32_t size;
    uint32_t *doorbell;
    uint32_t events; /* so far, in their place in the doorbell */
    int has_entry;   /* libefa has read one, which is in `entry` */
    uct_monarch_efa_cqe_t entry;
    struct ibv_cq *verbs;
} uct_monarch_srd_cq_t;

typedef struct {
    int room; /* not negative while the longest list of pieces fits */
    uint32_t index;
    uint32_t size;
    uint32_t *doorbell; /* NULL while requests have to go through `batch` */
    uct_monarch_efa_wqe_t *ring;
    uct_monarch_srd_op_t *free;
    uct_monarch_srd_op_t **ops; /* by id */
    size_t max_inline;
    size_t max_rdma;
    uct_monarch_srd_cq_t cq;
    uct_monarch_pool_t buffers;

    int idle_room;
    int spare; /* beyond `room`, for endpoints that have nothing in flight */
    unsigned grants_left; /* that may be in flight besides those that are */
    unsigned max_pieces;
    unsigned max_batch;
    unsigned batchers;
    uint32_t *ring_doorbell; /* NULL if libefa writes the ring */
    uct_monarch_srd_op_list_t batch;
    uct_monarch_srd_op_list_t put_off; /* completed, but not yet told */
    uct_monarch_srd_flush_t *spare_flushes;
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
    unsigned promised; /* receives, to open channels; atomic */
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
    int is_written_off; /* the device's completions no longer count */
    uct_monarch_srd_peer_t self;
    uct_monarch_srd_ep_t nobody;
    ucs_list_link_t owing;   /* channels whose grant awaits room */
    ucs_list_link_t starved; /* endpoints without credits */
    ucs_list_link_t stopped; /* endpoints that have failed, and drained */
    double starved_probe_at;
    struct {
        size_t connections, failures, grants, reordered, resent, dropped;
    } counters;

    /* Shared. Only progress changes the tree, so it reads without the lock. */
    uct_monarch_srd_control_t *control;
    uct_monarch_alarm_t alarm;
    uct_monarch_watcher_t watcher;
    void *eps_by_id;
    ucs_list_link_t started; /* the endpoints in that tree */
    ucs_list_link_t mailbox;
    ucs_list_link_t channels;
    ucs_list_link_t closed_channels; /* oldest first */
    unsigned num_channels;
    uint32_t last_ep_id;
    uint16_t last_channel;
    int is_broken;
    double probe_at;
    double wake_at;
};

UCT_MONARCH_INLINE uct_monarch_srd_iface_t *
uct_monarch_srd_iface(uct_iface_h iface)
{
    return ucs_derived_of(iface, uct_monarch_srd_iface_t);
}

UCT_MONARCH_INLINE uct_monarch_srd_ep_t *uct_monarch_srd_ep(uct_ep_h ep)
{
    return ucs_derived_of(ep, uct_monarch_srd_ep_t);
}

UCT_MONARCH_INLINE uct_monarch_srd_iface_t *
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
    return ep->idle_room - ep->room;
}

static inline int uct_monarch_srd_has_failed(const uct_monarch_srd_ep_t *ep)
{
    return ep->failure.status != UCS_OK;
}

static inline void uct_monarch_srd_list_init(uct_monarch_srd_op_list_t *list)
{
    list->head = NULL;
    list->tail = &list->head;
}

static inline void uct_monarch_srd_list_add(uct_monarch_srd_op_list_t *list,
                                            uct_monarch_srd_op_t *op)
{
    op->next    = NULL;
    *list->tail = op;
    list->tail  = &op->next;
}

#endif
