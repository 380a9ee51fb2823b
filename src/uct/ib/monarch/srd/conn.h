/* SPDX-License-Identifier: BSD-3-Clause */

/* SRD's part in a connection's state machine. */

#ifndef UCT_MONARCH_SRD_CONN_H_
#define UCT_MONARCH_SRD_CONN_H_

#include "srd/types.h"

extern const uct_monarch_conn_ops_t uct_monarch_srd_conn_ops;

#endif
