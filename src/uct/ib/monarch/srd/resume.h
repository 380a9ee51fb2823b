/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Resume on EFA. A request that has timed out keeps its place in the send
 * queue, and is posted again once the peer's channel answers a probe. The
 * channel drops a message that it has had, by its sequence number.
 */

#ifndef UCT_MONARCH_SRD_RESUME_H_
#define UCT_MONARCH_SRD_RESUME_H_

#include "srd/types.h"

/* Stands for the code of the first request of an endpoint that has given up. */
#define UCT_MONARCH_SRD_GIVEN_UP UINT8_MAX

/* Both are of uct_monarch_conn_ops_t. */
const char *uct_monarch_srd_conn_why_final(const uct_monarch_conn_t *conn);
int uct_monarch_srd_conn_resume(uct_monarch_conn_t *conn, unsigned events);

/* For a request that has failed. Returns whether it is kept for a resume. */
int uct_monarch_srd_journal_keep(uct_monarch_srd_op_t *op, unsigned code,
                                 const uct_monarch_failure_t *failure);

/* For an endpoint that has stopped: has progress end those. */
void uct_monarch_srd_journal_cancel(uct_monarch_srd_ep_t *ep);

#endif
