/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Control messages that have yet to leave: in order for one peer, in turn for
 * all. It is under the iface's lock.
 */

#ifndef UCT_MONARCH_BASE_OUTBOX_H_
#define UCT_MONARCH_BASE_OUTBOX_H_

#include "base/control.h"

/* The messages to one peer. It goes with the last of them. */
typedef struct {
    uct_monarch_peer_t peer;
    ucs_queue_head_t waiting;
    unsigned num_waiting;
    unsigned in_flight;
    ucs_list_link_t turn;
} uct_monarch_outbox_dest_t;

typedef struct {
    ucs_queue_elem_t link;
    uct_monarch_outbox_dest_t *dest;
    uct_monarch_ah_t *ah; /* while it is posted */
    double added;         /* when */
    size_t length;
    char data[UCT_MONARCH_CONTROL_MAX_MESSAGE];
} uct_monarch_outbox_msg_t;

KHASH_TYPE(uct_monarch_outbox, const uct_monarch_peer_t *,
           uct_monarch_outbox_dest_t *)

typedef struct {
    khash_t(uct_monarch_outbox) dests;
    ucs_list_link_t ready; /* those that may have another message in flight */
    unsigned share;        /* most messages in flight to one peer */
    ucs_mpool_t mpool;
} uct_monarch_outbox_t;

ucs_status_t
uct_monarch_outbox_init(uct_monarch_outbox_t *outbox, unsigned share);
void uct_monarch_outbox_cleanup(uct_monarch_outbox_t *outbox);

/* Drops the message if memory is short. */
void uct_monarch_outbox_add(uct_monarch_outbox_t *outbox,
                            const uct_monarch_peer_t *peer, const void *data,
                            size_t length);

unsigned uct_monarch_outbox_waiting(const uct_monarch_outbox_t *outbox,
                                    const uct_monarch_peer_t *peer);

/*
 * These two return a message, which now counts as in flight, or NULL: the next
 * of the peer whose turn it is, or that of `dest` if it was added before
 * `when`.
 */
uct_monarch_outbox_msg_t *uct_monarch_outbox_take(uct_monarch_outbox_t *outbox);
uct_monarch_outbox_msg_t *
uct_monarch_outbox_take_older(uct_monarch_outbox_t *outbox,
                              uct_monarch_outbox_dest_t *dest, double when);

/* These two end a flight. */
void uct_monarch_outbox_retry(uct_monarch_outbox_t *outbox,
                              uct_monarch_outbox_msg_t *msg);
void uct_monarch_outbox_done(uct_monarch_outbox_t *outbox,
                             uct_monarch_outbox_msg_t *msg);

#endif
