/* SPDX-License-Identifier: BSD-3-Clause */

/* RC's part in a connection's state machine. */

#ifndef UCT_MONARCH_RC_CONN_CONN_H_
#define UCT_MONARCH_RC_CONN_CONN_H_

#include "rc/conn/types.h"

extern const uct_monarch_conn_ops_t uct_monarch_rc_conn_ops;

#endif
