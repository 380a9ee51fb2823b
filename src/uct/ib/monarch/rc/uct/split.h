/* SPDX-License-Identifier: BSD-3-Clause */

/* Gets as reads of one packet each, for a device that fails at longer ones. */

#ifndef UCT_MONARCH_RC_SPLIT_H_
#define UCT_MONARCH_RC_SPLIT_H_

#include "rc/queue/types.h"

void uct_monarch_rc_split_set_ops(uct_iface_ops_t *ops);

#endif
