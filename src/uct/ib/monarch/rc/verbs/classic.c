/* SPDX-License-Identifier: BSD-3-Clause */

/* Sending with ibv_post_send. */

#include "rc/verbs/batch.h"

static UCS_F_ALWAYS_INLINE size_t
uct_monarch_rc_wqe_post(uct_monarch_rc_wqe_t *wqe, int wants_completion)
{
    struct ibv_send_wr *wr = &wqe->iface->wr;
    int error;

    if (uct_monarch_verbs_try_batch(wqe, wqe->flags)) {
        return wqe->length;
    }

    uct_monarch_verbs_fill(wr, &wqe->iface->sge, wqe, wqe->flags);

    error = ibv_post_send(wqe->txq->verbs, wr, &wqe->iface->bad_wr);
    if (ucs_unlikely(error != 0)) {
        uct_monarch_rc_txq_refused(&wqe->txq->super, error);
    }

    return wqe->length;
}

#define UCT_MONARCH_RC_SENDER uct_monarch_verbs_classic_sender
#include "rc/uct/template.h"
