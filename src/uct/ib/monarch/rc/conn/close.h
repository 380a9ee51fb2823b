/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * From STOPPING to the end, by failure or by the user's wish. The queue pairs
 * go to the error state; their requests drain; the endpoint hears of it; and
 * once the NIC is done with their receives too, they are destroyed.
 */

#ifndef UCT_MONARCH_RC_CONN_CLOSE_H_
#define UCT_MONARCH_RC_CONN_CLOSE_H_

#include "rc/conn/types.h"

/* Seconds to wait for completions and events that a sick device never sends. */
#define UCT_MONARCH_RC_DRAIN_TIMEOUT 10.0

/* See uct_monarch_conn_ops_t. */
int uct_monarch_rc_conn_drain(uct_monarch_conn_t *conn);
void uct_monarch_rc_conn_complete(uct_monarch_conn_t *conn);
int uct_monarch_rc_conn_release(uct_monarch_conn_t *conn);
void uct_monarch_rc_conn_destroy(uct_monarch_conn_t *conn);
int uct_monarch_rc_conn_can_borrow(const uct_monarch_conn_t *conn);

/* Runs the callbacks of a stopped connection now, since its endpoint is going.
 */
void uct_monarch_rc_conn_cancel_ops(uct_monarch_rc_conn_t *conn);

#endif
