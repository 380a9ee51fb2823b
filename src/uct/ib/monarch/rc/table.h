/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds a queue pair by its number, with no lock and no search. */

#ifndef UCT_MONARCH_RC_TABLE_H_
#define UCT_MONARCH_RC_TABLE_H_

#include "rc/types.h"

/* With the lock: makes room for a number. Returns 0 if memory is short. */
int uct_monarch_rc_table_hold(uct_monarch_rc_iface_t *iface, uint32_t qpn);

/* With the lock: from now on, progress may find `qp`. */
void uct_monarch_rc_table_publish(uint32_t qpn, uct_monarch_rc_qp_t *qp);

/* Without the lock, on the thread that polls. */
void uct_monarch_rc_table_release(uct_monarch_rc_iface_t *iface, uint32_t qpn);

UCT_MONARCH_INLINE uct_monarch_rc_qp_t *
uct_monarch_rc_qp_find(const uct_monarch_rc_iface_t *iface, uint32_t qpn)
{
    uct_monarch_rc_page_t *page =
            __atomic_load_n(&iface->table[(qpn >> UCT_MONARCH_RC_TABLE_BITS) %
                                          UCT_MONARCH_RC_TABLE_SIZE],
                            __ATOMIC_ACQUIRE);

    return ucs_unlikely(page == NULL) ?
                   NULL :
                   __atomic_load_n(&page->qps[qpn % UCT_MONARCH_RC_TABLE_SIZE],
                                   __ATOMIC_ACQUIRE);
}

#endif
