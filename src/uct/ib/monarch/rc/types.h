/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The objects of the RC protocol. Unless a field says otherwise, it belongs to
 * the thread that sends and calls progress.
 *
 * Send queues are measured in units: requests on verbs, blocks on mlx5.
 */

#ifndef UCT_MONARCH_RC_TYPES_H_
#define UCT_MONARCH_RC_TYPES_H_

#include "base/alarm.h"
#include "rc/config.h"
#include "rc/wire.h"

/* Two levels of table find a queue pair by its 24-bit number. */
#define UCT_MONARCH_RC_TABLE_BITS 12
#define UCT_MONARCH_RC_TABLE_SIZE UCS_BIT(UCT_MONARCH_RC_TABLE_BITS)

typedef struct uct_monarch_rc_iface uct_monarch_rc_iface_t;
typedef struct uct_monarch_rc_ep uct_monarch_rc_ep_t;
typedef struct uct_monarch_rc_qp uct_monarch_rc_qp_t;
typedef struct uct_monarch_rc_op uct_monarch_rc_op_t;
typedef struct uct_monarch_rc_handshake uct_monarch_rc_handshake_t;
typedef struct uct_monarch_rc_tags uct_monarch_rc_tags_t;
typedef struct uct_monarch_rc_split uct_monarch_rc_split_t;

/* It goes with its last queue pair, since devices move on to new numbers. */
typedef struct {
    uct_monarch_rc_qp_t *qps[UCT_MONARCH_RC_TABLE_SIZE];
    unsigned users;
} uct_monarch_rc_page_t;

/* What is left to do when a request completes. */
typedef enum {
    UCT_MONARCH_RC_OP_NOTIFY,
    UCT_MONARCH_RC_OP_BUFFER, /* only to free its buffer */
    UCT_MONARCH_RC_OP_FLUSH,  /* has no request of its own */
    UCT_MONARCH_RC_OP_UNPACK,
    UCT_MONARCH_RC_OP_FETCH,
    UCT_MONARCH_RC_OP_SPLIT, /* the last read of a get; `unpack` may be NULL */
    UCT_MONARCH_RC_OP_LOOP   /* one round of an atomic made of compare-swaps */
} uct_monarch_rc_op_kind_t;

/* Registered memory follows it, in the next cache line. */
struct uct_monarch_rc_op {
    uct_monarch_buffer_t super;
    uint16_t end; /* the queue's counter after its request */
    uint8_t kind;
    ucs_status_t status;
    uint32_t length;
    uct_monarch_rc_qp_t *qp; /* once it is in the iface's list */
    uct_completion_t *comp;
    void *arg; /* of `unpack`, or where an atomic's result goes */
    uct_unpack_callback_t unpack;
};

typedef enum {
    UCT_MONARCH_RC_OPCODE_NOP,
    UCT_MONARCH_RC_OPCODE_SEND,
    UCT_MONARCH_RC_OPCODE_WRITE,
    UCT_MONARCH_RC_OPCODE_READ,
    UCT_MONARCH_RC_OPCODE_ADD,
    UCT_MONARCH_RC_OPCODE_CSWAP
} uct_monarch_rc_opcode_t;

/* A work request, without its data. */
typedef struct {
    uct_monarch_rc_opcode_t opcode;
    uint32_t word;
    uint64_t remote_addr;
    uct_rkey_t rkey;
    uint64_t value; /* to add, or to swap in */
    uint64_t compare;
} uct_monarch_rc_request_t;

typedef enum {
    UCT_MONARCH_RC_PAIRED, /* with another endpoint's; both send */
    UCT_MONARCH_RC_ACTIVE, /* an endpoint's, connected to an iface */
    UCT_MONARCH_RC_PASSIVE /* its other end, which has no endpoint */
} uct_monarch_rc_role_t;

/* Requests of the protocol's own, which are posted as soon as they fit. */
enum {
    UCT_MONARCH_RC_OWES_GRANT  = UCS_BIT(0),
    UCT_MONARCH_RC_OWES_ROUND  = UCS_BIT(1),
    UCT_MONARCH_RC_OWES_PROBE  = UCS_BIT(2),
    UCT_MONARCH_RC_OWES_FIN    = UCS_BIT(3),
    UCT_MONARCH_RC_OWES_READ   = UCS_BIT(4),
    UCT_MONARCH_RC_OWES_MARKER = UCS_BIT(5)
};

/* What other threads tell progress about a queue pair. */
enum {
    UCT_MONARCH_RC_MAIL_CONNECTED     = UCS_BIT(0),
    UCT_MONARCH_RC_MAIL_FAILED        = UCS_BIT(1),
    UCT_MONARCH_RC_MAIL_LAST_WQE      = UCS_BIT(2),
    UCT_MONARCH_RC_MAIL_TWIN_LAST_WQE = UCS_BIT(3)
};

typedef struct {
    ucs_status_t status;
    const char *cause;
    int error;             /* errno, or 0 */
    const char *operation; /* these three if a request failed */
    enum ibv_wc_status wc_status;
    unsigned vendor_code;
} uct_monarch_rc_failure_t;

/*
 * A connection's flow control. It counts messages since the connection began,
 * and nothing in it depends on the queue pair that carries them.
 */
typedef struct {
    /* As sender */
    int is_unlimited;
    int held;       /* credits that are not in the queue pair's am_room */
    int window;     /* credits after the last grant */
    uint16_t limit; /* messages that may have been sent */
    uint8_t asked;  /* the strongest kind sent since the last grant */
    /* As receiver */
    uint8_t owes; /* the next message should carry `granted` */
    uint16_t granted;
    uint16_t share; /* the window that the peer was last given */
    unsigned epoch; /* in which it last asked */
} uct_monarch_rc_credits_t;

struct uct_monarch_rc_qp {
    int32_t room;      /* not negative while any operation fits */
    int32_t am_room;   /* not negative while a message needs no thought */
    int32_t quiet;     /* units that may yet be posted without a signal */
    uint16_t pi;       /* units posted */
    uint16_t ci;       /* units completed */
    uint8_t fence;     /* the path's flag, if the next request is fenced */
    uint8_t is_dirty;  /* has written since the last remote flush */
    uint8_t is_reader; /* is in the iface's list of readers */
    uint8_t is_waited; /* its endpoint has pending requests */
    uct_monarch_buffer_t *ops; /* operations, oldest first */
    uct_monarch_buffer_t **ops_tail;

    uct_monarch_rc_ep_t *ep;
    uct_monarch_rc_iface_t *iface;
    struct ibv_qp *verbs; /* NULL if the device would not make one */
    uct_monarch_rc_role_t role;
    uint16_t size;
    uint16_t lost;     /* units that the provider refused to post */
    unsigned receives; /* posted to its own queue, if there is no SRQ */
    unsigned owed;
    int32_t awaited_room; /* by a list that did not fit; it closes the gate */
    uct_monarch_rc_op_t *loop;
    uct_monarch_rc_split_t *split; /* a get that has reads left to post */
    uint8_t is_fencing; /* its gate is closed until `ci` reaches fence_end */
    uint16_t fence_end;
    uct_monarch_rc_credits_t credits;
    ucs_list_link_t owing;
    ucs_list_link_t reading;

    /* Written while it connects; fixed once is_connected is set. */
    int is_connected;
    uint8_t path_index;
    uint8_t psn;
    uint8_t peer_has_masked;
    uint8_t awaited_mail; /* a LAST_WQE for each QP that could receive */
    uint32_t peer_qpn;
    uint32_t flush_key;
    uct_monarch_rc_peer_t peer;

    /* With tag matching: the queue pair that the peer sends to. */
    struct {
        struct ibv_qp *verbs;
        uct_monarch_listener_t listener;
        uint32_t rndv_id;
        uint32_t sent_imm; /* the high half of the last immediate value */
        uint32_t received_imm;
        uct_monarch_buffer_t *declined; /* answers that wait for room */
    } twin;

    /* Stopping: its status is set, then it halts, drains, and is destroyed. */
    uct_monarch_rc_failure_t failure;
    uint8_t is_halted;
    uint8_t is_written_off; /* no completion is awaited any more */
    uint8_t saw_error;
    uint8_t seen_mail;
    double deadline;
    ucs_list_link_t stopping;

    /* Under the iface's lock */
    uct_monarch_listener_t listener;
    unsigned table_slots; /* its own number, then its twin's */
    ucs_list_link_t list;
    ucs_list_link_t mailbox;
    unsigned mail;
    uct_monarch_rc_failure_t mail_failure;
    struct {
        uint64_t id;
        int is_known;
        int heard_goodbye;
        double retry_at;
        double interval;
        double deadline;
        ucs_list_link_t unanswered;
    } handshake;
};

struct uct_monarch_rc_ep {
    uct_monarch_ep_t super;
    uct_monarch_rc_qp_t *tx; /* `qp`, or the iface's closed one */
    uct_monarch_rc_qp_t *qp; /* NULL before its first use */
    ucs_status_t status;     /* what operations return once it has failed */
    uint8_t is_canceled;
    uint8_t is_watched; /* is probed at UCP's keepalive interval */
    uint8_t path_index;
    uct_monarch_rc_peer_t peer; /* if it connects to an iface */
};

/* How a path sends: one of the instances of template.h. */
typedef struct {
    void (*set_ops)(uct_iface_ops_t *ops);
    void (*set_masked_ops)(uct_iface_ops_t *ops); /* if the path has them */

    /* Posts a signalled request whose data, if any, is the 8 bytes of `op`. */
    void (*post)(uct_monarch_rc_qp_t *qp,
                 const uct_monarch_rc_request_t *request,
                 const uct_monarch_rc_op_t *op);

    /* Posts one read of a get. */
    void (*read)(uct_monarch_rc_qp_t *qp, const struct ibv_sge *piece,
                 uint64_t remote_addr, uct_rkey_t rkey, int is_last);
} uct_monarch_rc_sender_t;

/* Puts, one for each index. */
typedef struct {
    void *const *buffers;
    const size_t *lengths;
    uct_mem_h const *memhs;
    const uint64_t *remote_addrs;
    const uct_rkey_t *rkeys;
    size_t count;
} uct_monarch_rc_list_t;

/* How a path sends several requests with one doorbell. */
typedef struct {
    const uct_monarch_rc_sender_t *sender; /* adds to the batch */
    unsigned max_requests; /* of a list, that are sure to share one */

    /* Into an empty batch. The list fits, and its last piece is not empty. */
    void (*put_list)(uct_monarch_rc_qp_t *qp, const uct_monarch_rc_list_t *list,
                     uct_completion_t *comp);

    /* Hands the batch to the NIC, with `flags` added to its last request. */
    void (*ring)(uct_monarch_rc_qp_t *qp, unsigned flags);
} uct_monarch_rc_batcher_t;

/* The rest of what verbs/ and mlx5/ supply. No data path calls these. */
typedef struct {
    size_t qp_size;
    uint8_t fence_flag;
    uint8_t has_nop;
    uct_iface_progress_func_t progress;
    const uct_monarch_rc_batcher_t *batcher;

    /* Creates a queue pair, or returns NULL and sets errno. */
    struct ibv_qp *(*qp_create)(uct_monarch_rc_iface_t *iface,
                                struct ibv_qp_init_attr_ex *attr);

    /* Sets up a new queue pair's own fields. Returns its length in units. */
    unsigned (*qp_attach)(uct_monarch_rc_qp_t *qp,
                          const struct ibv_qp_cap *cap);

    /* To the SRQ if `qp` is NULL. Returns how many it could post. */
    unsigned (*post_receives)(uct_monarch_rc_iface_t *iface,
                              uct_monarch_rc_qp_t *qp, unsigned count);

    unsigned (*poll_rx)(uct_monarch_rc_iface_t *iface);

    /* Runs no callback of the user's. */
    unsigned (*poll_tx)(uct_monarch_rc_iface_t *iface);

    /* Returns UCS_ERR_BUSY if a completion is waiting. */
    ucs_status_t (*arm)(uct_monarch_rc_iface_t *iface, int all_sends,
                        int receives);

    /* Frees what the path allocated, but not the iface or its verbs objects. */
    void (*cleanup)(uct_monarch_rc_iface_t *iface);
} uct_monarch_rc_path_t;

struct uct_monarch_rc_iface {
    uct_monarch_iface_t super;

    struct {
        int32_t cq_room;   /* not negative while any operation fits */
        int32_t cq_low;    /* below this, every request is signalled */
        int32_t quiet_max; /* a queue pair's `quiet` after a signal */
        uint32_t max_inline;
        uint32_t max_inline_header; /* in front of buffers */
        size_t max_zcopy;
        uint32_t max_iov;
        uint32_t max_read_iov;
        uint32_t max_list;  /* pieces */
        uint32_t max_units; /* of one request */
        uint32_t queue_units;
        int32_t cq_reserve; /* the protocol may go this far below zero */
        int32_t cq_empty;   /* cq_room with nothing outstanding */
        unsigned strain;
        int is_kicked;
        uct_monarch_buffer_t *done; /* completed, but the user does not know */
        uct_monarch_buffer_t **done_tail;
        uct_monarch_rc_op_t *sink;  /* for replies that nobody reads */
        uct_monarch_rc_op_t *blank; /* with tag matching, an empty header */
        struct ibv_cq *cq;
        struct ibv_qp_cap cap; /* to ask for */
        uct_monarch_pool_t ops;
        uct_monarch_pool_t buffers;
    } tx;

    struct {
        uct_monarch_rc_qp_t *qp; /* has requests that the NIC has not seen */
        unsigned withheld;       /* the signal, if one of them wanted it */
        unsigned withholds;      /* all ones if only the last may have it */
    } batch;

    struct {
        struct ibv_cq *cq;
        struct ibv_srq *srq;
        unsigned cq_size;
        unsigned max;    /* receives to have posted at most */
        unsigned posted; /* atomic if there is no SRQ */
        unsigned epoch;  /* these four estimate how many peers are sending */
        unsigned asks;
        unsigned senders;
        unsigned last_senders;
    } rx;

    uct_monarch_rc_settings_t settings;
    const uct_monarch_rc_path_t *path;
    const uct_monarch_rc_sender_t *sender;
    uct_monarch_rc_tags_t *tags; /* NULL without tag matching */
    struct ibv_td *td;
    struct ibv_pd *pd; /* the parent domain, if there is a thread domain */
    uint32_t flush_key;
    uint32_t cookie;
    int has_atomics;
    int refused_atomic;  /* and has said why */
    int has_masked;      /* the masked atomics of a ConnectX */
    int wants_alignment; /* of the messages that it delivers */
    unsigned num_loops;
    ucs_list_link_t owing;
    ucs_list_link_t readers;
    ucs_list_link_t stopping;
    double probe_at;
    double watch_at;
    double watch_interval;
    double starved_at;          /* when to probe peers that owe us credits */
    uct_monarch_rc_qp_t closed; /* has no room, ever */

    struct {
        size_t connections;
        size_t failures;
        size_t grants;
        size_t dropped;
    } counters;

    /* Under the lock. The table may be read without. */
    uct_monarch_rc_page_t *table[UCT_MONARCH_RC_TABLE_SIZE];
    ucs_list_link_t qps;
    unsigned num_qps;
    ucs_list_link_t mailbox;
    int is_broken; /* the device, a CQ or the SRQ has failed */
    double wake_at;
    uct_monarch_alarm_t alarm;
    uct_monarch_watcher_t watcher;
    uct_monarch_rc_handshake_t *handshake; /* NULL in the 'ep' mode */
};

UCT_MONARCH_INLINE uct_monarch_rc_iface_t *
uct_monarch_rc_iface(uct_iface_h iface)
{
    return ucs_derived_of(iface, uct_monarch_rc_iface_t);
}

UCT_MONARCH_INLINE uct_monarch_rc_ep_t *uct_monarch_rc_ep(uct_ep_h ep)
{
    return ucs_derived_of(ep, uct_monarch_rc_ep_t);
}

UCT_MONARCH_INLINE uct_monarch_rc_iface_t *
uct_monarch_rc_ep_iface(const uct_monarch_rc_ep_t *ep)
{
    return uct_monarch_rc_iface(ep->super.super.iface);
}

UCT_MONARCH_INLINE void *uct_monarch_rc_op_data(const uct_monarch_rc_op_t *op)
{
    return (void *)(op + 1);
}

#endif
