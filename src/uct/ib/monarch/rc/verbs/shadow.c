/* SPDX-License-Identifier: BSD-3-Clause */

/* The shadow ring: making it, and reading requests back from it. */

#include "rc/verbs/verbs.h"

static const uct_monarch_rc_iface_t *
uct_monarch_verbs_txq_iface(const uct_monarch_rc_txq_t *txq)
{
    return ucs_derived_of(txq->qp->conn->iface, uct_monarch_rc_iface_t);
}

size_t uct_monarch_verbs_shadow_size(const uct_monarch_rc_iface_t *iface)
{
    size_t pieces =
            ucs_div_round_up(iface->tx.max_inline, sizeof(struct ibv_sge));

    pieces = ucs_max(pieces, iface->tx.max_iov);
    return sizeof(uct_monarch_verbs_shadow_t) +
           (ucs_max(pieces, 2) * sizeof(struct ibv_sge));
}

int uct_monarch_verbs_shadow_init(uct_monarch_verbs_txq_t *txq, unsigned length)
{
    const uct_monarch_rc_iface_t *iface =
            uct_monarch_verbs_txq_iface(&txq->super);
    size_t size = 1;

    /* A power of two, since the counters wrap. */
    while (size < ucs_min(length, iface->tx.queue_units)) {
        size *= 2;
    }

    txq->mask   = size - 1;
    txq->shadow = ucs_malloc(size * iface->tx.unit_size, "monarch_v_shadow");
    txq->super.qp->shadow = txq->shadow;
    return txq->shadow != NULL;
}

const void *
uct_monarch_verbs_unit(const uct_monarch_rc_txq_t *txq, uint16_t index)
{
    return uct_monarch_verbs_shadow(uct_monarch_verbs_txq_iface(txq),
                                    (const uct_monarch_verbs_txq_t *)txq,
                                    index);
}

uct_monarch_rc_entry_t uct_monarch_verbs_describe(const void *copy)
{
    const uct_monarch_verbs_shadow_t *shadow = copy;
    uct_monarch_rc_entry_t entry             = {
                        .opcode = shadow->opcode, .word = shadow->key, .units = 1};
    unsigned i;

    if (shadow->flags & IBV_SEND_INLINE) {
        entry.length = shadow->count;
        return entry;
    }

    for (i = 0; i < shadow->count; ++i) {
        entry.length += shadow->pieces[i].length;
    }

    return entry;
}
