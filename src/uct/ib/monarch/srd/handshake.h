/* SPDX-License-Identifier: BSD-3-Clause */

/* SRD's encoding of the handshake, and how it accepts a connection. */

#ifndef UCT_MONARCH_SRD_HANDSHAKE_H_
#define UCT_MONARCH_SRD_HANDSHAKE_H_

#include "base/handshake.h"
#include "srd/types.h"

extern const uct_monarch_handshake_ops_t uct_monarch_srd_handshake_ops;

#endif
