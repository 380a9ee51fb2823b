/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef UCT_MONARCH_DEVICE_ROUTING_H_
#define UCT_MONARCH_DEVICE_ROUTING_H_

#include <infiniband/verbs.h>

/*
 * Whether the kernel has a route to a RoCE v2 address from one of our GIDs.
 * Where the kernel cannot be asked, the answer is yes.
 */
int uct_monarch_routing_reaches(const struct ibv_gid_entry *source,
                                const union ibv_gid *target);

#endif
