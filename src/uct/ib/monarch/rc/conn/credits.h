/* SPDX-License-Identifier: BSD-3-Clause */

/* The receiver's side of flow control: receives to back the credits it grants.
 */

#ifndef UCT_MONARCH_RC_CONN_CREDITS_H_
#define UCT_MONARCH_RC_CONN_CREDITS_H_

#include "rc/conn/types.h"

/* Receives of the SRQ at open. */
#define UCT_MONARCH_RC_FIRST_RECEIVES 48

/* For any thread: chooses the peer's first window, and promises its receives.
 */
void uct_monarch_rc_credits_open(uct_monarch_rc_conn_t *conn);

/* Takes back what the connection has promised. */
void uct_monarch_rc_credits_close(uct_monarch_rc_conn_t *conn);

/* For any thread. Returns 0 if the queue pair cannot have its receives. */
int uct_monarch_rc_credits_init(uct_monarch_rc_conn_t *conn, unsigned offered);

/* Posts receives for a connection that has become ready. */
void uct_monarch_rc_credits_on_ready(uct_monarch_rc_conn_t *conn);

/* Acts on a word that is more than an id. Returns whether to deliver it. */
int uct_monarch_rc_credits_receive(uct_monarch_rc_iface_t *iface, uint32_t qpn,
                                   uint32_t word, size_t length);

/* A receive that the protocol cannot have sent, or that has failed. */
void uct_monarch_rc_drop(uct_monarch_rc_iface_t *iface, uint32_t qpn,
                         const char *why);

void uct_monarch_rc_receive_failed(uct_monarch_rc_iface_t *iface, uint32_t qpn,
                                   enum ibv_wc_status status,
                                   unsigned vendor_code);

/* Gives a reset queue pair's own queue these. Returns 0 if it cannot. */
int uct_monarch_rc_credits_restore(uct_monarch_rc_conn_t *conn,
                                   unsigned receives);

#endif
