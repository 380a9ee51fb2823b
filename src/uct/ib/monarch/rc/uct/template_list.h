/* SPDX-License-Identifier: BSD-3-Clause */

/* Part of template.h: puts of many pieces. */

#ifndef UCT_MONARCH_RC_TEMPLATE_LIST_H_
#define UCT_MONARCH_RC_TEMPLATE_LIST_H_

#include "rc/uct/template_post.h"

/* Returns 0 for an empty piece, which gets no request. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_rc_put_listed(const uct_monarch_rc_tx_t *tx,
                          const uct_monarch_rc_list_t *list, size_t i,
                          unsigned flags)
{
    size_t length = list->lengths[i];
    uct_monarch_rc_wqe_t wqe;

    if (ucs_unlikely(length == 0)) {
        return 0;
    }

    uct_monarch_rc_begin(
            &wqe, tx,
            (uct_monarch_rc_request_t){.opcode = UCT_MONARCH_RC_OPCODE_WRITE,
                                       .remote_addr = list->remote_addrs[i],
                                       .rkey        = list->rkeys[i]});
    uct_monarch_rc_add_piece(&wqe, list->buffers[i], length, list->memhs[i]);
    uct_monarch_rc_wqe_add(&wqe, flags);
    return 1;
}

static void uct_monarch_rc_put_list(uct_monarch_rc_conn_t *conn,
                                    const uct_monarch_rc_list_t *pieces,
                                    uct_completion_t *comp)
{
    uct_monarch_rc_tx_t tx     = uct_monarch_rc_conn_tx(conn);
    uct_monarch_rc_list_t list = *pieces; /* which no store can change */
    unsigned flags             = conn->txq.fence;
    uint16_t start             = conn->txq.pi;
    uint16_t units;
    size_t i;

    /* The first request takes the fence, and the last one the signal. */
    for (i = 0; (i < list.count - 1) && (flags != 0); ++i) {
        flags = uct_monarch_rc_put_listed(&tx, &list, i, flags) ? 0 : flags;
    }

    for (; i < list.count - 1; ++i) {
        uct_monarch_rc_put_listed(&tx, &list, i, 0);
    }

    uct_monarch_rc_put_listed(&tx, &list, i, flags | UCT_MONARCH_RC_WQE_SIGNAL);

    units                = conn->txq.pi - start;
    conn->txq.fence      = 0;
    conn->is_dirty       = 1;
    conn->txq.unsignaled = tx.iface->tx.max_unsignaled;
    conn->txq.available -= units;
    tx.iface->tx.cq_available -= units;
    uct_monarch_rc_notify(&tx, comp);
}

#endif
