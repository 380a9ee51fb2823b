/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Tag matching by the NIC, for both paths. It is a layer over the plain
 * operations, and takes over receiving; without it, none of it runs.
 *
 * Every message then starts with a tag-matching header, and goes to the peer's
 * tm_qp: a second queue pair, which has no send queue, since the NIC uses it to
 * fetch the data of a rendezvous.
 */

#ifndef UCT_MONARCH_RC_TAG_TAG_H_
#define UCT_MONARCH_RC_TAG_TAG_H_

#include "rc/queue/types.h"

/*
 * Comes before a path makes its queues. If it sets iface->tags, it has made the
 * SRQ and the receive CQ, and has put itself in front of iface->path.
 */
ucs_status_t uct_monarch_rc_tags_open(uct_monarch_rc_iface_t *iface,
                                      const uct_iface_params_t *params);

#endif
