/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What all transports do about an interrupted connection: how long they try,
 * and what the log says. These are for the iface's owner.
 */

#ifndef UCT_MONARCH_BASE_RESUME_H_
#define UCT_MONARCH_BASE_RESUME_H_

#include "base/conn.h"

/*
 * Without the lock: counts an attempt, and asks the peer until the connection
 * leaves its state. No warning is given unless the user's operations wait.
 */
void uct_monarch_resume_ask(uct_monarch_conn_t *conn, int is_noticeable);

/* Without the lock: counts an attempt that has failed before it could ask. */
void uct_monarch_resume_count(uct_monarch_conn_t *conn);

/* Whether attempts have got no request through for this part of the time-out.
 */
int uct_monarch_resume_is_fruitless(const uct_monarch_conn_t *conn,
                                    double part);

/* With the lock, which it may let go of: it is ready again, or has stopped. */
void uct_monarch_resume_end(uct_monarch_conn_t *conn);

/* A request has got through. */
static inline void uct_monarch_resume_succeed(uct_monarch_conn_t *conn)
{
    conn->resume.attempts = 0;
}

#endif
