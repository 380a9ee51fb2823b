/* SPDX-License-Identifier: BSD-3-Clause */

/* RC's encoding of the handshake, and how it accepts a connection. */

#ifndef UCT_MONARCH_RC_CONN_HANDSHAKE_H_
#define UCT_MONARCH_RC_CONN_HANDSHAKE_H_

#include "base/handshake.h"
#include "rc/conn/types.h"

extern const uct_monarch_handshake_ops_t uct_monarch_rc_handshake_ops;

/* Leaves the iface without a handshake in the 'ep' mode. */
ucs_status_t uct_monarch_rc_handshake_open(uct_monarch_rc_iface_t *iface);

#endif
