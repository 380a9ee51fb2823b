/* SPDX-License-Identifier: BSD-3-Clause */

/* The control queue pair of an RC iface, which is of the type UD. */

#ifndef UCT_MONARCH_RC_QUEUE_UD_H_
#define UCT_MONARCH_RC_QUEUE_UD_H_

#include "base/types.h"

#define UCT_MONARCH_RC_UD_QKEY 0x4d4f4e41

/* See uct_monarch_control_ops_t. */
ucs_status_t uct_monarch_rc_ud_create(uct_monarch_iface_t *iface,
                                      struct ibv_qp_init_attr *attr,
                                      struct ibv_qp **qp_p);
int uct_monarch_rc_ud_restart(uct_monarch_iface_t *iface, struct ibv_qp *qp);
const char *uct_monarch_rc_ud_path(uct_monarch_iface_t *iface,
                                   const uct_monarch_address_t *port,
                                   struct ibv_ah_attr *attr);

#endif
