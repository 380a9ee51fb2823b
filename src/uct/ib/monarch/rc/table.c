/* SPDX-License-Identifier: BSD-3-Clause */

#include "rc/table.h"

int uct_monarch_rc_table_hold(uct_monarch_rc_iface_t *iface, uint32_t qpn)
{
    uct_monarch_rc_page_t **page_p =
            &iface->table[qpn >> UCT_MONARCH_RC_TABLE_BITS];
    uct_monarch_rc_page_t *page = *page_p;

    if (page == NULL) {
        page = calloc(1, sizeof(*page));
        if (page == NULL) {
            return 0;
        }

        __atomic_store_n(page_p, page, __ATOMIC_RELEASE);
    }

    ++page->users;
    return 1;
}

void uct_monarch_rc_table_publish(uint32_t qpn, uct_monarch_rc_qp_t *qp)
{
    uct_monarch_rc_page_t *page =
            qp->iface->table[qpn >> UCT_MONARCH_RC_TABLE_BITS];

    __atomic_store_n(&page->qps[qpn % UCT_MONARCH_RC_TABLE_SIZE], qp,
                     __ATOMIC_RELEASE);
}

void uct_monarch_rc_table_release(uct_monarch_rc_iface_t *iface, uint32_t qpn)
{
    uct_monarch_rc_page_t **page_p =
            &iface->table[qpn >> UCT_MONARCH_RC_TABLE_BITS];

    pthread_mutex_lock(&iface->super.lock);
    (*page_p)->qps[qpn % UCT_MONARCH_RC_TABLE_SIZE] = NULL;
    if (--(*page_p)->users == 0) {
        free(*page_p);
        *page_p = NULL;
    }

    pthread_mutex_unlock(&iface->super.lock);
}
