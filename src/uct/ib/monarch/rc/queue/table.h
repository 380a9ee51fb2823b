/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds a connection by its queue pair's number, with no lock and no search. */

#ifndef UCT_MONARCH_RC_QUEUE_TABLE_H_
#define UCT_MONARCH_RC_QUEUE_TABLE_H_

#include "rc/queue/types.h"

/* From any thread: makes room for a number. Returns 0 if memory is short. */
int uct_monarch_rc_table_hold(uct_monarch_rc_iface_t *iface, uint32_t qpn);

/* From any thread: from now on, progress may find `conn`. */
void uct_monarch_rc_table_publish(uct_monarch_rc_iface_t *iface, uint32_t qpn,
                                  uct_monarch_rc_conn_t *conn);

void uct_monarch_rc_table_release(uct_monarch_rc_iface_t *iface, uint32_t qpn);

static UCS_F_ALWAYS_INLINE uct_monarch_rc_conn_t *
uct_monarch_rc_conn_find(const uct_monarch_rc_iface_t *iface, uint32_t qpn)
{
    uct_monarch_rc_page_t *page =
            __atomic_load_n(&iface->table[(qpn >> UCT_MONARCH_RC_TABLE_BITS) %
                                          UCT_MONARCH_RC_TABLE_SIZE],
                            __ATOMIC_ACQUIRE);

    return ucs_unlikely(page == NULL) ?
                   NULL :
                   __atomic_load_n(
                           &page->conns[qpn % UCT_MONARCH_RC_TABLE_SIZE],
                           __ATOMIC_ACQUIRE);
}

#endif
