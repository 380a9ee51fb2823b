/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An endpoint address has no room to say where its iface takes control
 * messages, which a resume needs. So an iface writes that into the 8 bytes that
 * remote flushes read, and a paired connection reads them before its first
 * request. Then it tells the peer the same of itself.
 */

#ifndef UCT_MONARCH_RC_CONN_PAIR_H_
#define UCT_MONARCH_RC_CONN_PAIR_H_

#include "rc/conn/types.h"

/* Once the iface has its handshake, if any. Sets its `flush_key`. */
ucs_status_t uct_monarch_rc_flush_region_open(uct_monarch_rc_iface_t *iface);
void uct_monarch_rc_flush_region_close(uct_monarch_rc_iface_t *iface);

/* Once a paired connection knows its peer's queue pair. */
void uct_monarch_rc_pair_init(uct_monarch_rc_conn_t *conn);

/* Before a request of the user's, if the connection `is_stranger`. */
void uct_monarch_rc_pair_introduce(uct_monarch_rc_conn_t *conn);

/* Its id as the other end has it. */
static inline uint64_t uct_monarch_rc_pair_mirror(uint64_t id)
{
    return ((id & UCS_MASK(24)) << 24) | ((id >> 24) & UCS_MASK(24));
}

#endif
