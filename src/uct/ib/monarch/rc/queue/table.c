/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/queue/table.h"

int uct_monarch_rc_table_hold(uct_monarch_rc_iface_t *iface, uint32_t qpn)
{
    uct_monarch_rc_page_t **page_p =
            &iface->table[qpn >> UCT_MONARCH_RC_TABLE_BITS];
    uct_monarch_rc_page_t *page;

    uct_monarch_iface_lock(&iface->super);
    page = (*page_p != NULL) ? *page_p :
                               ucs_calloc(1, sizeof(*page), "monarch_qp_table");
    if (page != NULL) {
        ++page->refcount;
        __atomic_store_n(page_p, page, __ATOMIC_RELEASE);
    }

    uct_monarch_iface_unlock(&iface->super);
    return page != NULL;
}

void uct_monarch_rc_table_publish(uct_monarch_rc_iface_t *iface, uint32_t qpn,
                                  uct_monarch_rc_conn_t *conn)
{
    uct_monarch_rc_page_t *page = __atomic_load_n(
            &iface->table[qpn >> UCT_MONARCH_RC_TABLE_BITS], __ATOMIC_ACQUIRE);

    __atomic_store_n(&page->conns[qpn % UCT_MONARCH_RC_TABLE_SIZE], conn,
                     __ATOMIC_RELEASE);
}

void uct_monarch_rc_table_release(uct_monarch_rc_iface_t *iface, uint32_t qpn)
{
    uct_monarch_rc_page_t **page_p =
            &iface->table[qpn >> UCT_MONARCH_RC_TABLE_BITS];

    uct_monarch_iface_lock(&iface->super);
    uct_monarch_rc_table_publish(iface, qpn, NULL);
    if (--(*page_p)->refcount == 0) {
        ucs_free(*page_p);
        *page_p = NULL;
    }

    uct_monarch_iface_unlock(&iface->super);
}
