/* SPDX-License-Identifier: BSD-3-Clause */

/* Gets as reads of one packet each, for a device that fails at longer ones. */

#ifndef UCT_MONARCH_RC_SPLIT_H_
#define UCT_MONARCH_RC_SPLIT_H_

#include "rc/types.h"

void uct_monarch_rc_split_set_ops(uct_iface_ops_t *ops);

/* Posts the next read of `qp->split`. */
void uct_monarch_rc_split_post(uct_monarch_rc_qp_t *qp);

/* Hands a get that waits for room to the end of a failed queue pair. */
void uct_monarch_rc_split_abort(uct_monarch_rc_qp_t *qp);

#endif
