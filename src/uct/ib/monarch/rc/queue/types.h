/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An RC iface's queues, and what a path (verbs/ or mlx5/) supplies to drive
 * them. Unless a field says otherwise, it belongs to the iface's owner.
 *
 * Send queues are measured in units: requests on verbs, blocks on mlx5.
 */

#ifndef UCT_MONARCH_RC_QUEUE_TYPES_H_
#define UCT_MONARCH_RC_QUEUE_TYPES_H_

#include "rc/proto/config.h"
#include "rc/proto/wire.h"

/* Two levels of table find a connection by a 24-bit queue pair number. */
#define UCT_MONARCH_RC_TABLE_BITS 12
#define UCT_MONARCH_RC_TABLE_SIZE UCS_BIT(UCT_MONARCH_RC_TABLE_BITS)

typedef struct uct_monarch_rc_iface uct_monarch_rc_iface_t;

/* This layer only stores pointers to these. */
typedef struct uct_monarch_rc_conn uct_monarch_rc_conn_t;
typedef struct uct_monarch_rc_op uct_monarch_rc_op_t;
typedef struct uct_monarch_rc_tags uct_monarch_rc_tags_t;

/* It goes with its last queue pair, since devices move on to new numbers. */
typedef struct {
    uct_monarch_rc_conn_t *conns[UCT_MONARCH_RC_TABLE_SIZE];
    unsigned refcount;
} uct_monarch_rc_page_t;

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
    int is_grant; /* a send that has nothing but credits */
} uct_monarch_rc_request_t;

/* A queue pair, as a resource of the connection that hears its events. */
typedef struct {
    uct_monarch_listener_t listener;
    uct_monarch_conn_t *conn;
    struct ibv_qp *verbs;
    void *shadow;      /* a path's copy of a send ring that it cannot read */
    unsigned receives; /* posted to its own queue, if there is no SRQ */
    uint8_t uses_srq;  /* atomic: from RTR until its last receive is reported */
    uint8_t is_stopped;
    uint8_t is_in_table; /* which has room for its number */
} uct_monarch_rc_qp_t;

/* The state of a queue pair's send queue. A path extends it. */
typedef struct {
    int32_t available;  /* not negative while any operation fits */
    int32_t unsignaled; /* units that may yet be posted without a signal */
    uint16_t pi;        /* units posted */
    uint16_t ci;        /* units completed */
    uint16_t size;
    uint16_t refused; /* units that the provider would not post */
    uint16_t
            flushed; /* if `has_error`: units that have ended, retired or not */
    uint8_t fence;   /* the path's flag, if the next request is fenced */
    uint8_t has_error;       /* a request has completed with one */
    uct_monarch_rc_qp_t *qp; /* NULL while the connection has none */

    /* Together, these give the next packet's sequence number. */
    uint32_t packets;  /* requests that are known to have just one */
    uint64_t bytes;    /* of the others, each rounded up to the MTU */
    uint64_t mtu_mask; /* the MTU, negated */
} uct_monarch_rc_txq_t;

/* What a request that was posted is. */
typedef struct {
    uct_monarch_rc_opcode_t opcode;
    uint32_t word; /* of a send */
    unsigned units;
    size_t length;
} uct_monarch_rc_entry_t;

/* Puts, one for each index. */
typedef struct {
    void *const *buffers;
    const size_t *lengths;
    uct_mem_h const *memhs;
    const uint64_t *remote_addrs;
    const uct_rkey_t *rkeys;
    size_t count;
} uct_monarch_rc_list_t;

/* What a resume can rely on, of the device's sequence numbers. */
typedef enum {
    UCT_MONARCH_RC_PSN_UNTESTED,
    UCT_MONARCH_RC_PSN_NOTHING,
    UCT_MONARCH_RC_PSN_CUT,
    UCT_MONARCH_RC_PSN_REPEATS /* with their old numbers, and the cut too */
} uct_monarch_rc_psn_result_t;

/* How a path sends: one of the instances of rc/uct/template.h. */
typedef struct {
    void (*set_ops)(uct_iface_ops_t *ops);
    void (*set_masked_ops)(uct_iface_ops_t *ops); /* if the path has them */

    /* Posts a signaled request whose data, if any, is the 8 bytes of `op`. */
    void (*post)(uct_monarch_rc_conn_t *conn,
                 const uct_monarch_rc_request_t *request,
                 const uct_monarch_rc_op_t *op);

    /* Posts one read of a get. */
    void (*read)(uct_monarch_rc_conn_t *conn, const struct ibv_sge *piece,
                 uint64_t remote_addr, uct_rkey_t rkey, int is_last);

    /* Into an empty batch. The list fits, and its last piece is not empty. */
    void (*put_list)(uct_monarch_rc_conn_t *conn,
                     const uct_monarch_rc_list_t *list, uct_completion_t *comp);

    /* Posts the copy of an earlier request's units, signaled. */
    void (*repost)(uct_monarch_rc_conn_t *conn, const void *copy);

    /* Hands the batch, which is not empty, to the NIC. */
    void (*ring)(uct_monarch_rc_iface_t *iface);
} uct_monarch_rc_sender_t;

/* The rest of what a path supplies. Tag offload puts its own in front. */
typedef struct {
    size_t txq_size;
    unsigned max_list; /* requests that are sure to share a doorbell */
    uint8_t fence_flag;
    uint8_t has_nop;
    uct_iface_progress_func_t progress;

    /* With UCT_MONARCH_QP_ flags. Returns NULL and sets errno. */
    struct ibv_qp *(*qp_create)(uct_monarch_rc_iface_t *iface,
                                struct ibv_qp_init_attr_ex *attr,
                                unsigned flags);

    /* Sets up the path's part of a send queue. Returns its length in units. */
    unsigned (*txq_init)(uct_monarch_rc_txq_t *txq,
                         const struct ibv_qp_cap *cap);

    /* A unit of a send queue. It stays as it is until it has completed. */
    const void *(*unit)(const uct_monarch_rc_txq_t *txq, uint16_t index);

    /* Reads a request from a copy in which its units follow each other. */
    uct_monarch_rc_entry_t (*describe)(const void *copy);

    /* To the SRQ if `qp` is NULL. Returns how many it could post. */
    unsigned (*post_receives)(uct_monarch_rc_iface_t *iface,
                              uct_monarch_rc_qp_t *qp, unsigned count);

    /*
     * Makes the unread messages of a stopped queue pair independent of it and
     * of its number. Returns 0 if that has to be tried again.
     */
    int (*detach_rx)(uct_monarch_rc_iface_t *iface, uct_monarch_rc_qp_t *qp);

    /* May be NULL: takes out of the CQ what resetting a queue pair would. */
    void (*save_rx)(uct_monarch_rc_iface_t *iface);

    /* Runs no callback of the user's. */
    unsigned (*poll_tx)(uct_monarch_rc_iface_t *iface);

    /* Returns UCS_ERR_BUSY if a completion is waiting. */
    ucs_status_t (*arm)(uct_monarch_rc_iface_t *iface, int all_sends,
                        int receives);

    /* Frees what the path allocated, but not the iface or its verbs objects. */
    void (*cleanup)(uct_monarch_rc_iface_t *iface);

    /* May be NULL: runs once the iface has its plain operations and pools. */
    void (*start)(uct_monarch_rc_iface_t *iface);

    /* May be NULL: cancels the operations that wait for the peer's answer. */
    void (*purge)(uct_monarch_rc_conn_t *conn);
} uct_monarch_rc_path_t;

struct uct_monarch_rc_iface {
    uct_monarch_iface_t super;

    struct {
        int32_t cq_available;   /* not negative while any operation fits */
        int32_t cq_low;         /* below this, every request is signaled */
        int32_t max_unsignaled; /* a send queue's `unsignaled` after a signal */
        uint32_t max_inline;
        uint32_t max_inline_header; /* in front of buffers */
        size_t max_zcopy;
        uint32_t max_iov;
        uint32_t max_read_iov;
        uint32_t max_list;  /* pieces */
        uint32_t max_units; /* of one request */
        uint32_t queue_units;
        uint32_t unit_size; /* bytes */
        int32_t cq_reserve; /* control requests may go this far below zero */
        int32_t cq_empty;   /* cq_available with nothing outstanding */
        unsigned low_polls; /* that have left it below cq_low */
        int is_signaled; /* all send queues were, since the last completion */
        ucs_queue_head_t completed; /* operations whose callbacks are due */
        uct_monarch_rc_op_t *sink;  /* for replies that nobody reads */
        uct_monarch_rc_op_t *blank; /* with tag matching, an empty header */
        struct ibv_cq *cq;
        struct ibv_qp_cap cap; /* to ask for */
        uct_monarch_pool_t ops;
        uct_monarch_pool_t buffers;
    } tx;

    struct {
        uct_monarch_rc_txq_t *txq; /* has requests that the NIC has not seen */
        unsigned signal; /* the flag, if one of them has left it to the last */
        unsigned moderates; /* all ones if only the last may be signaled */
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
    struct ibv_mr *flush_mr;
    uint32_t flush_key;
    uint32_t cookie;
    struct ibv_ece ece; /* to offer; its vendor is 0 if the device has none */
    int has_relaxed;    /* a connection that is, or was */
    int has_atomics;
    int refused_atomic;  /* and has said why */
    int has_masked;      /* the masked atomics of a ConnectX */
    int wants_alignment; /* of the messages that it delivers */
    unsigned num_qps;    /* atomic */
    unsigned num_holds;  /* of all connections */

    /* Written by the async thread, under the lock */
    struct {
        uct_monarch_rc_psn_result_t result;
        double not_before;
    } psn_test;

    /* Connections that... */
    ucs_list_link_t active;  /* may have operations outstanding */
    ucs_list_link_t dirty;   /* have none, but writes for a remote flush */
    ucs_list_link_t readers; /* have read since their last fence */
    ucs_list_link_t blocked; /* have control requests that do not fit */

    /* Written under the lock, and read without. */
    uct_monarch_rc_page_t *table[UCT_MONARCH_RC_TABLE_SIZE];
};

static UCS_F_ALWAYS_INLINE uct_monarch_rc_iface_t *
uct_monarch_rc_iface(uct_iface_h iface)
{
    return ucs_derived_of(iface, uct_monarch_rc_iface_t);
}

static inline int
uct_monarch_rc_entry_is_grant(const uct_monarch_rc_entry_t *entry)
{
    return (entry->opcode == UCT_MONARCH_RC_OPCODE_SEND) &&
           (uct_monarch_rc_word_kind(entry->word) == UCT_MONARCH_RC_GRANT);
}

static inline int
uct_monarch_rc_has_quirk(const uct_monarch_rc_iface_t *iface, unsigned quirk)
{
    return !!(iface->super.port.device->quirks & quirk);
}

static inline size_t
uct_monarch_rc_iface_max_short(const uct_monarch_rc_iface_t *iface)
{
    return ucs_max(iface->tx.max_inline, UCT_MONARCH_RC_MIN_SHORT);
}

/* What a receive buffer holds. */
static inline size_t
uct_monarch_rc_iface_receive_size(const uct_monarch_rc_iface_t *iface)
{
    return uct_monarch_align_up(iface->settings.seg_size,
                                UCT_MONARCH_RC_SEGMENT_UNIT);
}

#endif
