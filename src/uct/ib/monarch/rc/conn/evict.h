/* SPDX-License-Identifier: BSD-3-Clause */

/* A connection under the iface's bound: getting a seat, and giving it up. */

#ifndef UCT_MONARCH_RC_CONN_EVICT_H_
#define UCT_MONARCH_RC_CONN_EVICT_H_

#include "rc/conn/types.h"

/* Once it is known whether the iface has a handshake. */
void uct_monarch_rc_set_quota(uct_monarch_rc_iface_t *iface);

/* Gets a seat and makes the queue pairs. See `open` of the conn_ops. */
int uct_monarch_rc_conn_take_seat(uct_monarch_conn_t *conn);

/* Takes the next step of an active connection that is asked to leave. */
void uct_monarch_rc_conn_leave(uct_monarch_conn_t *conn);

#endif
