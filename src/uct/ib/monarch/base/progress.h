/* SPDX-License-Identifier: BSD-3-Clause */

/* Moving connections from state to state, as their events come. */

#ifndef UCT_MONARCH_BASE_PROGRESS_H_
#define UCT_MONARCH_BASE_PROGRESS_H_

#include "base/conn.h"

/* Gives an endpoint an idle connection, unless it has one. Returns 0 if not. */
int uct_monarch_ep_add_conn(uct_monarch_ep_t *ep);

/* Begins the handshake of an idle connection, or its wait for a seat. */
void uct_monarch_conn_start(uct_monarch_conn_t *conn);

/* Finishes connecting if the reply has come. It runs no callback. */
void uct_monarch_conn_check_reply(uct_monarch_conn_t *conn);

/* Asks an idle connection's peer whether it is there, if it can with no QP. */
void uct_monarch_conn_ping(uct_monarch_conn_t *conn);

/*
 * Ends an active connection that has nothing outstanding. Its endpoint is idle
 * again, and connects anew when it is used.
 */
void uct_monarch_conn_evict(uct_monarch_conn_t *conn);

/* Asks for a TIMER event, unless an answer or an earlier one is due. */
void uct_monarch_conn_set_timer(uct_monarch_conn_t *conn, double seconds);

/* Asks a ready connection's peer whether it is there. The outcome is an event.
 */
void uct_monarch_conn_probe(uct_monarch_conn_t *conn);

/* Tells the peer that a connection has ended, unless that has been done. */
void uct_monarch_conn_disconnect(uct_monarch_conn_t *conn);

/* For progress: serves the connections that have events. Returns how many. */
unsigned uct_monarch_iface_serve_conns(uct_monarch_iface_t *iface);

/* For the async thread: acts on the deadlines that have come by `now`. */
void uct_monarch_iface_expire(uct_monarch_iface_t *iface, double now);

#endif
