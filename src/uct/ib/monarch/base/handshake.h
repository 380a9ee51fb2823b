/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The handshake: how the two ends of a connection find each other, ask whether
 * the other is still there, and part. RC and SRD differ only in how a message
 * is encoded.
 *
 * Questions are repeated until an answer comes: a request, a probe, a resume, a
 * ping, a leave, and an initiator's disconnect. Nothing else is repeated: each
 * copy of a question gets its answer, and a message for a connection that is
 * gone is answered with a disconnect.
 */

#ifndef UCT_MONARCH_BASE_HANDSHAKE_H_
#define UCT_MONARCH_BASE_HANDSHAKE_H_

#include "base/conn.h"
#include "base/control.h"

typedef enum {
    UCT_MONARCH_MSG_NONE,
    UCT_MONARCH_MSG_REQUEST, /* for a passive end */
    UCT_MONARCH_MSG_REPLY,
    UCT_MONARCH_MSG_REJECT,
    UCT_MONARCH_MSG_PROBE,
    UCT_MONARCH_MSG_ALIVE,
    UCT_MONARCH_MSG_DISCONNECT, /* the sender's end is gone */
    UCT_MONARCH_MSG_CLOSED,     /* answers an initiator's disconnect */
    UCT_MONARCH_MSG_BUSY,       /* the request waits for a seat */
    UCT_MONARCH_MSG_EXHAUSTED,  /* the same, since the device has run out */
    UCT_MONARCH_MSG_LEAVE,      /* the target wants the seat back */
    UCT_MONARCH_MSG_LEAVING,
    UCT_MONARCH_MSG_PING, /* a probe from an idle connection */
    UCT_MONARCH_MSG_PONG,
    UCT_MONARCH_MSG_GOODBYE, /* a target, or a paired end, closes */
    UCT_MONARCH_MSG_RESUME,  /* the sender's end is interrupted */
    UCT_MONARCH_MSG_RESUMED  /* how it may go on, or that it has to wait */
} uct_monarch_msg_type_t;

typedef struct {
    uct_monarch_msg_type_t type;
    uct_monarch_conn_role_t role; /* of the end on this iface */
    uct_monarch_peer_t peer;
    uint64_t id;       /* the initiator's, which never uses it again */
    const void *body;  /* the transport's, of a message that has arrived */
    unsigned reason;   /* the transport's, of a rejection that is sent */
    const char *cause; /* of a rejection that has arrived */
    uct_monarch_origin_t origin; /* of a request or reply that has arrived */
} uct_monarch_msg_t;

/* What a target has to say to a request. */
typedef struct {
    uct_monarch_conn_t *conn; /* idle, maybe with a failure; or NULL */
    unsigned reason;          /* for a rejection */
    int is_full; /* it might succeed later; with no failure, it waits for a seat
                  */
} uct_monarch_accept_result_t;

typedef struct {
    uct_monarch_control_ops_t control;
    double first_repeat; /* seconds; they double up to the next */
    double last_repeat;
    uint64_t id_mask;

    /* On the async thread: makes the passive end, ready to receive. */
    uct_monarch_accept_result_t (*accept)(uct_monarch_iface_t *iface,
                                          const uct_monarch_msg_t *request,
                                          unsigned num_accepted);

    /* These two are NULL unless the transport has seats. */

    /* On the async thread: the rest of `accept`, for one that has waited. */
    uct_monarch_accept_result_t (*admit)(uct_monarch_conn_t *conn);

    /* Whether a peer knows the messages about seats, and confirms a disconnect.
     */
    int (*knows_seats)(const uct_monarch_peer_t *peer);

    /* With the lock: encodes and sends. `conn` is NULL if there is none. */
    void (*send)(uct_monarch_iface_t *iface, const uct_monarch_msg_t *msg,
                 const uct_monarch_conn_t *conn);

    /* With the lock: keeps what progress needs of an answer. */
    void (*keep_answer)(uct_monarch_conn_t *conn, const uct_monarch_msg_t *msg);

    /* With the lock: takes up a resume. NULL if the wire has only probes. */
    void (*keep_resume)(uct_monarch_conn_t *conn, const uct_monarch_msg_t *msg);
} uct_monarch_handshake_ops_t;

/* In seconds. */
typedef struct {
    double connect_timeout;
    double probe_interval; /* of passive connections */
    double probe_timeout;
} uct_monarch_handshake_times_t;

/*
 * Sets iface->handshake and iface->control. Returns UCS_ERR_UNSUPPORTED, and
 * logs nothing, if the device lacks the control queue pair's type.
 */
ucs_status_t
uct_monarch_handshake_open(uct_monarch_iface_t *iface,
                           const uct_monarch_handshake_ops_t *ops,
                           const uct_monarch_handshake_times_t *times);

/* Once the async thread has let go of the iface: takes leave of every peer. */
void uct_monarch_handshake_close(uct_monarch_iface_t *iface);

/* For the async thread, without the lock: acts on a message. */
void uct_monarch_handshake_receive(uct_monarch_iface_t *iface,
                                   const uct_monarch_msg_t *msg);

/* What a reliable device has learnt by sending a question. */
typedef enum {
    UCT_MONARCH_DELIVERY_DONE,    /* the peer's queue pair exists */
    UCT_MONARCH_DELIVERY_TIMEOUT, /* its host does not answer */
    UCT_MONARCH_DELIVERY_REFUSED  /* its queue pair is gone */
} uct_monarch_delivery_t;

/* The same for that. `failure` says it in the device's words. */
void uct_monarch_handshake_delivered(uct_monarch_iface_t *iface,
                                     const uct_monarch_msg_t *msg,
                                     uct_monarch_delivery_t delivery,
                                     const uct_monarch_failure_t *failure);

/* For the owner, without the lock: the active connection of an id, or NULL. */
uct_monarch_conn_t *
uct_monarch_handshake_find_active(uct_monarch_iface_t *iface, uint64_t id);

/* The rest is called with the lock. */

/* Gives an active connection its id, and asks for its other end. */
void uct_monarch_handshake_begin(uct_monarch_conn_t *conn);

/* Asks the peer whether it is there. The outcome is an event. */
void uct_monarch_handshake_probe(uct_monarch_conn_t *conn);

/* Lets messages find a paired connection. Both ends know the id. */
void uct_monarch_handshake_pair(uct_monarch_conn_t *conn, uint64_t id);

/* Between these two an interrupted connection asks how to go on. */
void uct_monarch_handshake_resume(uct_monarch_conn_t *conn);
void uct_monarch_handshake_resumed(uct_monarch_conn_t *conn);

/* Sends an answer that nobody has just asked for. */
void uct_monarch_handshake_tell(const uct_monarch_conn_t *conn,
                                uct_monarch_msg_type_t type);

/* The same for an idle connection. Returns 0 if the peer would not answer. */
int uct_monarch_handshake_ping(uct_monarch_conn_t *conn);

/* For the async thread: answers the requests that have got their seats. */
void uct_monarch_handshake_admit(uct_monarch_iface_t *iface);

/* The part of CONNECT_TIMEOUT that the endpoint's next handshake has lost. */
float uct_monarch_handshake_waited(const uct_monarch_conn_t *conn);

/* Tells the peer that the connection has ended, unless that has been done. */
void uct_monarch_handshake_end(uct_monarch_conn_t *conn);

/* Acts on a connection's deadline. Returns 0 if that was not the handshake's.
 */
int uct_monarch_handshake_expire(uct_monarch_conn_t *conn, double now);

/* Passive connections that have not ended. */
unsigned uct_monarch_handshake_num_accepted(const uct_monarch_iface_t *iface);

#endif
