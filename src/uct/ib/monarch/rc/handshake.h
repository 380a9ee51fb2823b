/* SPDX-License-Identifier: BSD-3-Clause */

/* Connections to an iface, made over UD on the async thread. */

#ifndef UCT_MONARCH_RC_HANDSHAKE_H_
#define UCT_MONARCH_RC_HANDSHAKE_H_

#include "rc/types.h"

/* Leaves iface->handshake NULL in the 'ep' mode. */
ucs_status_t uct_monarch_rc_handshake_open(uct_monarch_rc_iface_t *iface);

/* Tells every peer goodbye. Nothing is accepted afterwards. */
void uct_monarch_rc_handshake_close(uct_monarch_rc_iface_t *iface);

/* 0 in the 'ep' mode. */
uint32_t uct_monarch_rc_handshake_qpn(const uct_monarch_rc_iface_t *iface);

/* The rest is called with the iface's lock. */

/* Connects an active queue pair; the outcome goes into its mail. */
void uct_monarch_rc_handshake_begin(uct_monarch_rc_qp_t *qp);

/* The queue pair is ending. */
void uct_monarch_rc_handshake_forget(uct_monarch_rc_qp_t *qp);

/* Repeats or gives up the requests that are due. */
void uct_monarch_rc_handshake_tick(uct_monarch_rc_iface_t *iface, double now);

/* Does what the async thread must leave to progress. */
void uct_monarch_rc_handshake_attend(uct_monarch_rc_iface_t *iface);

/* Acts on any bytes that have arrived. `arg` is the iface. */
void uct_monarch_rc_handshake_receive(void *arg, const void *data,
                                      size_t length);

unsigned uct_monarch_rc_handshake_passives(const uct_monarch_rc_iface_t *iface);

#endif
