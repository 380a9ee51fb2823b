/* SPDX-License-Identifier: BSD-3-Clause */

/* What the user, and the person who reads the log, hear of a failure. */

#ifndef UCT_MONARCH_BASE_REPORT_H_
#define UCT_MONARCH_BASE_REPORT_H_

#include "base/conn.h"

/* Appends the one line that tells a person about its failure or interruption.
 */
void uct_monarch_conn_describe(const uct_monarch_conn_t *conn,
                               ucs_string_buffer_t *strb);

/*
 * Runs the endpoint's error handler, and logs the failure. It does not return
 * if the handler declines.
 */
void uct_monarch_conn_report(uct_monarch_conn_t *conn);

/* These log a failure of this side that no endpoint will hear of. */

/* Without the lock: an endpoint has got no connection. */
void uct_monarch_iface_report_no_memory(uct_monarch_iface_t *iface);

/* Without the lock: a request gets no answer. Silent unless for a shortage. */
void uct_monarch_iface_report_no_path(uct_monarch_iface_t *iface,
                                      const uct_monarch_peer_t *peer,
                                      int error);

/* With the lock, which it lets go of meanwhile. `conn` is passive, or NULL. */
void uct_monarch_conn_report_refusal(const uct_monarch_conn_t *conn);

/* For a connection that has no address handle. */
uct_monarch_failure_t uct_monarch_failure_no_path(int error);

#endif
