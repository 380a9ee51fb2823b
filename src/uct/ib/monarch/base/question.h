/* SPDX-License-Identifier: BSD-3-Clause */

/* What answer.c needs of handshake.c. All is called with the lock. */

#ifndef UCT_MONARCH_BASE_QUESTION_H_
#define UCT_MONARCH_BASE_QUESTION_H_

#include "base/directory.h"

extern const char *const uct_monarch_msg_names[];

int uct_monarch_handshake_knows_seats(const uct_monarch_iface_t *iface,
                                      const uct_monarch_peer_t *peer);

/* Answers a message that no connection stands behind. */
void uct_monarch_handshake_decline(uct_monarch_iface_t *iface,
                                   const uct_monarch_msg_t *msg,
                                   uct_monarch_msg_type_t type,
                                   unsigned reason);

/* The question is over. A passive end asks the next one by itself. */
void uct_monarch_handshake_rest(uct_monarch_conn_t *conn);

/*
 * No user waits for a passive end to fail, but its initiator may be waiting for
 * a grant, with nothing in flight. So it tries for as long as it would probe.
 */
double uct_monarch_handshake_resume_time_left(const uct_monarch_conn_t *conn);

/* Its place is free at once, though its queues take a while to go. */
void uct_monarch_handshake_on_gone(uct_monarch_conn_t *conn,
                                   const uct_monarch_failure_t *failure);

void uct_monarch_handshake_give_up(uct_monarch_conn_t *conn,
                                   const uct_monarch_failure_t *failure);

/* Seconds for which a leave may go unanswered. */
float uct_monarch_handshake_leave_time_left(const uct_monarch_conn_t *conn);

#endif
