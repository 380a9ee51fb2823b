/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * From INTERRUPTED to READY: the queue pair is stopped, reset and given the
 * journal again, as rc/proto/resume.h has the two ends agree.
 */

#ifndef UCT_MONARCH_RC_CONN_RESUME_H_
#define UCT_MONARCH_RC_CONN_RESUME_H_

#include "rc/conn/types.h"

/* Both are of uct_monarch_conn_ops_t. */
const char *uct_monarch_rc_conn_why_final(const uct_monarch_conn_t *conn);
int uct_monarch_rc_conn_resume(uct_monarch_conn_t *conn, unsigned events);

/* With the lock. `gid_index` is the one that a new path to the peer has. */
void uct_monarch_rc_conn_on_question(uct_monarch_rc_conn_t *conn,
                                     const uct_monarch_rc_resume_body_t *body,
                                     unsigned gid_index);

#endif
