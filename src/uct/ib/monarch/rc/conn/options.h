/* SPDX-License-Identifier: BSD-3-Clause */

/* What the two ends of a connection agree on: adaptive routing, and ECE. */

#ifndef UCT_MONARCH_RC_CONN_OPTIONS_H_
#define UCT_MONARCH_RC_CONN_OPTIONS_H_

#include "rc/conn/types.h"

/* Once an iface has queues: checks its settings, and completes its address. */
ucs_status_t uct_monarch_rc_options_init(uct_monarch_rc_iface_t *iface);

/* Sets the options of a new connection that is not passive. */
void uct_monarch_rc_options_propose(uct_monarch_rc_conn_t *conn);

/* Turns a request's into the reply's. Returns 0 if they cannot be met. */
int uct_monarch_rc_options_accept(const uct_monarch_rc_iface_t *iface,
                                  uct_monarch_rc_options_t *options);

void uct_monarch_rc_options_take_reply(uct_monarch_rc_conn_t *conn,
                                       const uct_monarch_rc_options_t *reply);

/* What a connection's queue pairs are to be given. */
struct ibv_ece uct_monarch_rc_options_ece(const uct_monarch_rc_conn_t *conn);

/* Notes what has come of them, once its queue pair is in RTS. */
void uct_monarch_rc_options_on_rts(uct_monarch_rc_conn_t *conn);

/*
 * Whether a NIC may take the connection's packets out of order, as agreed or as
 * an administrator has forced it. A next expected PSN then does not tell what
 * has arrived. It is known once connected, and outlasts the queue pair. An
 * initiator knows it of both ends, any other connection of its own.
 */
static inline int
uct_monarch_rc_conn_may_reorder(const uct_monarch_rc_conn_t *conn)
{
    return conn->may_reorder;
}

#endif
