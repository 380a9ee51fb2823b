/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A connection: its state, its failure, its events and its deadline. Transports
 * add credits, operations and queues. docs/architecture.md has the state table.
 *
 * Only the iface's owner changes the state, and it does so under the lock. Any
 * other thread posts an event, which progress serves.
 */

#ifndef UCT_MONARCH_BASE_CONN_H_
#define UCT_MONARCH_BASE_CONN_H_

#include "base/origin.h"
#include "base/pending.h"
#include "base/sync.h"
#include "ucx/log.h"

typedef enum {
    UCT_MONARCH_CONN_IDLE,        /* has no queue, and nothing outstanding */
    UCT_MONARCH_CONN_WAITING,     /* for a seat under the bound */
    UCT_MONARCH_CONN_CONNECTING,  /* awaits the peer's address */
    UCT_MONARCH_CONN_READY,       /* the only state that takes operations */
    UCT_MONARCH_CONN_DRAINING,    /* finishes them, to be evicted */
    UCT_MONARCH_CONN_INTERRUPTED, /* keeps its operations, and may resume */
    UCT_MONARCH_CONN_STOPPING,    /* the device is finishing its requests */
    UCT_MONARCH_CONN_FAILED,
    UCT_MONARCH_CONN_STATE_LAST
} uct_monarch_conn_state_t;

typedef enum {
    UCT_MONARCH_CONN_ACTIVE,  /* an endpoint's, made to an iface address */
    UCT_MONARCH_CONN_PASSIVE, /* its other end, which has no endpoint */
    UCT_MONARCH_CONN_PAIRED /* an endpoint's, to another endpoint; both send */
} uct_monarch_conn_role_t;

enum {
    UCT_MONARCH_CONN_EVENT_REPLY = UCS_BIT(0), /* the peer's address is known */
    UCT_MONARCH_CONN_EVENT_READY = UCS_BIT(1), /* it has entered that state */
    UCT_MONARCH_CONN_EVENT_FAILURE = UCS_BIT(2), /* see `failure` */
    UCT_MONARCH_CONN_EVENT_ALIVE   = UCS_BIT(3), /* a probe was answered */
    UCT_MONARCH_CONN_EVENT_SILENCE = UCS_BIT(4), /* probes go unanswered */
    UCT_MONARCH_CONN_EVENT_GOODBYE = UCS_BIT(5), /* the peer closes its iface */
    UCT_MONARCH_CONN_EVENT_TIMER   = UCS_BIT(6), /* its deadline has come */
    UCT_MONARCH_CONN_EVENT_WATCH   = UCS_BIT(7), /* see `is_watched` */
    UCT_MONARCH_CONN_EVENT_SEAT    = UCS_BIT(12), /* its wait is over */
    UCT_MONARCH_CONN_EVENT_LEAVE   = UCS_BIT(13), /* its seat is wanted */
    UCT_MONARCH_CONN_EVENT_QUEUE   = UCS_BIT(8),  /* a stopped queue has news */
    UCT_MONARCH_CONN_EVENT_INTERRUPT = UCS_BIT(9), /* its queue is of no use */
    UCT_MONARCH_CONN_EVENT_RESUME =
            UCS_BIT(10) /* the peer has a word on that */
};

typedef struct {
    ucs_status_t status;
    uint8_t is_vague;    /* a failed request may yet tell more */
    uint8_t is_harmless; /* it has hit nothing that the user asked for */
    uint8_t is_eviction; /* its endpoint goes on, with another connection */
    unsigned code;       /* the vendor's if there is an operation, else errno */
    const char *cause;   /* with the cure, if there is one */
    const char *operation; /* of the request that failed, or NULL */
    const char *result;    /* of that request, or NULL */
    const char *why_final; /* why it did not resume, or NULL */
} uct_monarch_failure_t;

/* What only the transport knows of a connection. */
typedef struct {
    unsigned outstanding;
    unsigned unsignaled; /* of those: done or not, they leave no completion */
    int credits;         /* negative if they have no limit */
    uint32_t mark;       /* changes with each request and each completion */
} uct_monarch_conn_load_t;

struct uct_monarch_conn {
    uct_monarch_iface_t *iface;
    uct_monarch_ep_t *ep; /* NULL if it is passive, or that was destroyed */
    uct_monarch_peer_t peer;
    uint32_t qpn; /* these two are of the queue pairs that carry its data */
    uint32_t peer_qpn;
    unsigned evictions; /* of its endpoint's earlier connections */
    uint8_t role;
    uint8_t is_watched;    /* its user has asked to hear of a dead peer */
    uint8_t peer_has_left; /* atomic: it has said that it closes its iface */

    /* Under the lock. The owner reads the first two without. */
    uint8_t state;
    double since; /* when it entered that state */
    /* The owner's alone once it has stopped. With no status, an interruption.
     */
    uct_monarch_failure_t failure;
    unsigned events;
    ucs_list_link_t mailbox;
    ucs_list_link_t list;
    uct_monarch_deadline_t deadline;
    uct_monarch_seat_t seat;

    /* Under the lock, and written by handshake.c alone */
    struct {
        uint64_t id;
        float interval;  /* until the question is asked again */
        float time_left; /* seconds of asking that are left */
        uint8_t question;
        uint8_t was_answered;
        uint8_t is_resuming; /* its question keeps its deadline near */
        uint8_t is_known;    /* messages can find it */
    } handshake;

    /* The owner's, and written under the lock */
    struct {
        double since;      /* the first of the attempts */
        unsigned count;    /* times that it has resumed */
        uint16_t attempts; /* since a request last got through */
        uint8_t is_announced;
    } resume;

    /* The peer's. Written under the lock, before the connection is ready. */
    uct_monarch_origin_t origin;

    /* Under the lock: since when inspect.c has found the same load */
    struct {
        double when;
        uint32_t mark;
    } seen;
};

/* What a transport does in each state. The iface's owner calls these. */
struct uct_monarch_conn_ops {
    /* Makes an endpoint's idle connection. Returns NULL if memory is short. */
    uct_monarch_conn_t *(*create)(uct_monarch_ep_t *ep);

    /*
     * These two return whether they worked. If not, they have posted why, or
     * the connection waits for a seat.
     */
    int (*open)(uct_monarch_conn_t *conn);    /* gets what a request names */
    int (*connect)(uct_monarch_conn_t *conn); /* acts on the reply */

    /* Acts on the events of a connection that is ready. */
    void (*serve)(uct_monarch_conn_t *conn, unsigned events);

    /* With the lock. Returns NULL, or why a time-out has to be final. */
    const char *(*why_final)(const uct_monarch_conn_t *conn);

    /* Takes an interrupted one on. Returns whether it has posted all again. */
    int (*resume)(uct_monarch_conn_t *conn, unsigned events);

    /* Takes the next step of an active one that is asked to leave. */
    void (*leave)(uct_monarch_conn_t *conn);

    /* Stops its requests. Returns whether the device has finished them all. */
    int (*drain)(uct_monarch_conn_t *conn);

    /* Runs the callbacks of all operations of a connection that has failed. */
    void (*complete)(uct_monarch_conn_t *conn);

    /* Gives up its queues. Returns 0 if that has to be tried again. */
    int (*release)(uct_monarch_conn_t *conn);

    /* Frees it, with whatever it still has, and calls conn_cleanup. */
    void (*destroy)(uct_monarch_conn_t *conn);

    /* Whether a passive one can end or resume with no help from the user's
     * thread. */
    int (*can_borrow)(const uct_monarch_conn_t *conn);

    /* Opens or closes the one test that each operation makes. */
    void (*update_gate)(uct_monarch_conn_t *conn);

    /* For the async thread, with the lock. The connection has an endpoint. */
    void (*get_load)(const uct_monarch_conn_t *conn,
                     uct_monarch_conn_load_t *load);

    uct_monarch_verdict_func_t verdict;
};

extern const uct_monarch_failure_t uct_monarch_failure_device;

/* `conn` is zeroed. It is idle, and so far belongs to the caller's thread. */
void uct_monarch_conn_init(uct_monarch_conn_t *conn, uct_monarch_iface_t *iface,
                           uct_monarch_conn_role_t role);
void uct_monarch_conn_cleanup(uct_monarch_conn_t *conn);

/* With the lock. Nothing else changes the state. */
void uct_monarch_conn_set_state(uct_monarch_conn_t *conn,
                                uct_monarch_conn_state_t state);

/* With the lock. Events wait while another thread is making the connection. */
void uct_monarch_conn_post(uct_monarch_conn_t *conn, unsigned events);

/* With the lock. The first failure stands. */
void uct_monarch_conn_post_failure(uct_monarch_conn_t *conn,
                                   const uct_monarch_failure_t *failure);

/*
 * With the lock: for a failure that a resume could mend. Returns 0 if it has
 * been posted as a failure all the same.
 */
int uct_monarch_conn_post_interruption(uct_monarch_conn_t *conn,
                                       const uct_monarch_failure_t *failure);

/* With the lock: turns its interruption into a failure. Returns 0. */
int uct_monarch_conn_post_final(uct_monarch_conn_t *conn, const char *why);

/* With the lock. Returns NULL if it could resume, and "" if that is off. */
const char *uct_monarch_conn_why_final(const uct_monarch_conn_t *conn);

/* With the lock. An infinite time clears the deadline. */
void uct_monarch_conn_set_deadline(uct_monarch_conn_t *conn, double when);

/* uct_monarch_conn_post, for a thread that lacks the lock. */
void uct_monarch_conn_notify(uct_monarch_conn_t *conn, unsigned events);

/* The same for a failure, which has an errno unless `error` is 0. Returns 0. */
int uct_monarch_conn_fail(uct_monarch_conn_t *conn, ucs_status_t status,
                          const char *cause, int error);

/* For the owner: fails it, and closes its gate at once. Progress does the rest.
 */
void uct_monarch_conn_stop(uct_monarch_conn_t *conn,
                           const uct_monarch_failure_t *failure);

/* The same for a failure that a resume could mend. */
void uct_monarch_conn_interrupt(uct_monarch_conn_t *conn,
                                const uct_monarch_failure_t *failure);

const char *uct_monarch_conn_state_name(const uct_monarch_conn_t *conn);
const char *uct_monarch_conn_role_name(const uct_monarch_conn_t *conn);

/* From any thread: fails every connection, now and from now on. */
UCT_MONARCH_COLD void uct_monarch_iface_break(uct_monarch_iface_t *iface);

/* Whether it takes new operations. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_conn_is_open(const uct_monarch_conn_t *conn)
{
    return conn->state == UCT_MONARCH_CONN_READY;
}

/* Whether requests can be posted, if only to finish the operations it has. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_conn_is_ready(const uct_monarch_conn_t *conn)
{
    return (conn->state == UCT_MONARCH_CONN_READY) ||
           (conn->state == UCT_MONARCH_CONN_DRAINING);
}

static UCS_F_ALWAYS_INLINE int
uct_monarch_conn_is_interrupted(const uct_monarch_conn_t *conn)
{
    return conn->state == UCT_MONARCH_CONN_INTERRUPTED;
}

/* Whether its operations are going to complete, be it after a resume. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_conn_is_established(const uct_monarch_conn_t *conn)
{
    return uct_monarch_conn_is_ready(conn) ||
           uct_monarch_conn_is_interrupted(conn);
}

/* With the lock: whether it is interrupted, or is about to be. */
static inline int uct_monarch_conn_must_resume(const uct_monarch_conn_t *conn)
{
    return uct_monarch_conn_is_interrupted(conn) ||
           (conn->events & UCT_MONARCH_CONN_EVENT_INTERRUPT);
}

static UCS_F_ALWAYS_INLINE int
uct_monarch_conn_has_stopped(const uct_monarch_conn_t *conn)
{
    return conn->state >= UCT_MONARCH_CONN_STOPPING;
}

/* Seconds in its present state. */
static inline double uct_monarch_conn_age(const uct_monarch_conn_t *conn)
{
    return uct_monarch_now() - conn->since;
}

/*
 * Seconds between probes of a peer that owes credits. A sender that waits for
 * them has nothing in flight that could fail, and UCP's keepalive needs one
 * too.
 */
#define UCT_MONARCH_CONN_STARVED_INTERVAL 1.0

/* Each line has the connection's address, by which a reader can follow it. */
#define uct_monarch_conn_log(_level, _conn, _format, ...) \
    uct_monarch_log(_level, "%s: conn %p: " _format, \
                    (_conn)->iface->port.name, (const void *)(_conn), \
                    ##__VA_ARGS__)

#endif
