/* SPDX-License-Identifier: BSD-3-Clause */

/* An RC connection, its operations, and the endpoint that sends through it. */

#ifndef UCT_MONARCH_RC_CONN_TYPES_H_
#define UCT_MONARCH_RC_CONN_TYPES_H_

#include "base/progress.h"
#include "rc/proto/fc.h"
#include "rc/proto/resume.h"
#include "rc/queue/qp.h"

/* What is left to do when a request completes. */
typedef enum {
    UCT_MONARCH_RC_OP_NOTIFY,
    UCT_MONARCH_RC_OP_BUFFER, /* only to free its buffer */
    UCT_MONARCH_RC_OP_FLUSH,  /* stands for the requests before it too */
    UCT_MONARCH_RC_OP_UNPACK,
    UCT_MONARCH_RC_OP_FETCH,
    UCT_MONARCH_RC_OP_CUSTOM /* whatever its type says */
} uct_monarch_rc_op_kind_t;

/* An operation that is accepted first, and posted when the queue has room. */
typedef struct {
    /* Posts its next request. Returns whether that was the last. */
    int (*post)(uct_monarch_rc_conn_t *conn, uct_monarch_rc_op_t *op);

    /* For UCT_MONARCH_RC_OP_CUSTOM. Returns 0 if it has deferred `op` again. */
    int (*complete)(uct_monarch_rc_op_t *op);
} uct_monarch_rc_op_type_t;

/* Registered memory follows it, in the next cache line. */
struct uct_monarch_rc_op {
    uct_monarch_buffer_t super;
    uint16_t end; /* the send queue's counter after its request */
    uint8_t kind;
    ucs_status_t status;
    uint32_t length;
    uct_monarch_rc_conn_t *conn; /* once it has completed */
    uct_completion_t *comp;
    void *arg; /* of `unpack` or `type`, or where an atomic's result goes */
    union {
        uct_unpack_callback_t unpack;
        const uct_monarch_rc_op_type_t *type; /* if it was deferred */
    };
};

struct uct_monarch_rc_conn {
    uct_monarch_conn_t super;
    uct_monarch_rc_qp_t *tm_qp; /* with tag matching, what the peer sends to */
    uct_monarch_rc_offer_t offer;     /* the peer's, once it is known */
    uct_monarch_rc_options_t options; /* as proposed, and then as agreed */
    uint8_t may_reorder;  /* see uct_monarch_rc_conn_may_reorder() */
    uint8_t is_unordered; /* its writes may become visible in any order */
    uint8_t is_relaxed;   /* even those that have completed */
    uint8_t path_index;
    uint8_t psn;
    uint8_t gid_index;   /* of its queue pair's path; under the lock */
    uint8_t is_stranger; /* is paired, and has yet to read its peer's card */

    uct_monarch_rc_resume_t resume; /* under the lock */
    struct {
        double stopped_at;
        uint32_t psn;      /* where the last one began */
        unsigned receives; /* that its own queue had */
        unsigned looks;    /* since it stopped */
    } replay;

    /* Each is in the iface's list of that name, or linked to itself. */
    ucs_list_link_t active; /* or in `dirty` */
    ucs_list_link_t readers;
    ucs_list_link_t blocked;

    ucs_queue_head_t deferred; /* operations that have requests left to post */
    unsigned ctrl_pending;     /* control requests that wait for room */

    /* What keeps later operations waiting, besides a lack of room */
    unsigned holds;     /* deferred operations that they must not overtake */
    int32_t list_units; /* that a list needs, beyond one operation's */
    uint16_t fence_end; /* if `is_fencing`: the requests before this one */
    uint8_t is_fencing;

    /* Eviction's: the send queue's counter at the last look, and after the
     * request that drains it */
    uint16_t pi_seen;
    uint16_t drain_end;
    uint8_t has_drain_request;

    /* The data path's */
    uct_monarch_rc_fc_t fc;
    uint8_t is_dirty;     /* has written since the last remote flush */
    uint8_t is_reader;    /* is in the iface's list of readers */
    uint8_t has_waiters;  /* pending requests, or its end, await a completion */
    ucs_queue_head_t ops; /* that are posted, oldest first */
    uct_monarch_rc_txq_t txq; /* last, since a path extends it */
};

typedef struct {
    uct_monarch_ep_t super;
    uct_monarch_rc_conn_t *tx; /* its gate: its connection, or the closed one */
    uct_monarch_peer_t peer;   /* if it connects to an iface */
} uct_monarch_rc_ep_t;

/* It never has room, and nothing writes to it. */
extern uct_monarch_rc_conn_t uct_monarch_rc_conn_closed;

static UCS_F_ALWAYS_INLINE uct_monarch_rc_conn_t *
uct_monarch_rc_conn(uct_monarch_conn_t *conn)
{
    return (uct_monarch_rc_conn_t *)conn;
}

static UCS_F_ALWAYS_INLINE uct_monarch_rc_iface_t *
uct_monarch_rc_conn_iface(const uct_monarch_rc_conn_t *conn)
{
    return ucs_derived_of(conn->super.iface, uct_monarch_rc_iface_t);
}

static UCS_F_ALWAYS_INLINE uct_monarch_rc_ep_t *
uct_monarch_rc_conn_ep(const uct_monarch_rc_conn_t *conn)
{
    return (uct_monarch_rc_ep_t *)conn->super.ep;
}

static UCS_F_ALWAYS_INLINE uct_monarch_rc_ep_t *uct_monarch_rc_ep(uct_ep_h ep)
{
    return ucs_derived_of(ep, uct_monarch_rc_ep_t);
}

static UCS_F_ALWAYS_INLINE uct_monarch_rc_iface_t *
uct_monarch_rc_ep_iface(const uct_monarch_rc_ep_t *ep)
{
    return uct_monarch_rc_iface(ep->super.super.iface);
}

/* NULL before its first use. */
static UCS_F_ALWAYS_INLINE uct_monarch_rc_conn_t *
uct_monarch_rc_ep_conn(const uct_monarch_rc_ep_t *ep)
{
    return uct_monarch_rc_conn(ep->super.conn);
}

/* Units that are going to complete. */
static inline unsigned
uct_monarch_rc_conn_outstanding(const uct_monarch_rc_conn_t *conn)
{
    return (conn->super.state == UCT_MONARCH_CONN_FAILED) ?
                   0 :
                   (uint16_t)(uct_monarch_rc_txq_used(&conn->txq) -
                              conn->txq.refused);
}

static inline int
uct_monarch_rc_conn_is_unsignaled(const uct_monarch_rc_conn_t *conn)
{
    return uct_monarch_rc_txq_is_unsignaled(uct_monarch_rc_conn_iface(conn),
                                            &conn->txq);
}

static inline enum ibv_mtu
uct_monarch_rc_conn_mtu(const uct_monarch_rc_conn_t *conn)
{
    return ucs_min(conn->super.iface->port.address.mtu,
                   conn->super.peer.port.mtu);
}

/* Something that its pending requests may be waiting for has come. */
static inline void
uct_monarch_rc_conn_schedule(const uct_monarch_rc_conn_t *conn)
{
    if (conn->super.ep != NULL) {
        uct_monarch_pending_schedule(conn->super.ep);
    }
}

static UCS_F_ALWAYS_INLINE uct_monarch_rc_op_t *uct_monarch_rc_op_of(void *head)
{
    return head;
}

static UCS_F_ALWAYS_INLINE void *
uct_monarch_rc_op_data(const uct_monarch_rc_op_t *op)
{
    return (void *)(op + 1);
}

static UCS_F_ALWAYS_INLINE uct_monarch_rc_op_t *
uct_monarch_rc_op_take(uct_monarch_pool_t *pool)
{
    return uct_monarch_rc_op_of(uct_monarch_pool_take(pool));
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_op_push(ucs_queue_head_t *queue, uct_monarch_rc_op_t *op)
{
    uct_monarch_queue_push(queue, &op->super.link);
}

/* `op` ends with the last request that was posted. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_op_attach(uct_monarch_rc_conn_t *conn, uct_monarch_rc_op_t *op,
                         uct_monarch_rc_op_kind_t kind)
{
    op->end    = conn->txq.pi;
    op->kind   = kind;
    op->status = UCS_OK;
    uct_monarch_rc_op_push(&conn->ops, op);
}

#endif
