/* SPDX-License-Identifier: BSD-3-Clause */

/* Sending with the ibv_wr_* calls. */

#include "rc/verbs/batch.h"

static UCS_F_ALWAYS_INLINE void
uct_monarch_verbs_wr_request(struct ibv_qp_ex *qp,
                             const uct_monarch_rc_request_t *request)
{
    switch (request->opcode) {
    case UCT_MONARCH_RC_OPCODE_SEND:
        ibv_wr_send_imm(qp, htole32(request->word));
        break;
    case UCT_MONARCH_RC_OPCODE_READ:
        ibv_wr_rdma_read(qp, request->rkey, request->remote_addr);
        break;
    case UCT_MONARCH_RC_OPCODE_ADD:
        ibv_wr_atomic_fetch_add(qp, request->rkey, request->remote_addr,
                                request->value);
        break;
    case UCT_MONARCH_RC_OPCODE_CSWAP:
        ibv_wr_atomic_cmp_swp(qp, request->rkey, request->remote_addr,
                              request->compare, request->value);
        break;
    default:
        ibv_wr_rdma_write(qp, request->rkey, request->remote_addr);
    }
}

static UCS_F_ALWAYS_INLINE size_t
uct_monarch_rc_wqe_post(uct_monarch_rc_wqe_t *wqe, int wants_completion)
{
    struct ibv_qp_ex *qp      = wqe->txq->extended;
    const struct ibv_sge *sge = wqe->shadow->pieces;
    int error;

    if (uct_monarch_verbs_try_batch(wqe, wqe->flags)) {
        return wqe->length;
    }

    qp->wr_id    = uct_monarch_verbs_finish(wqe, wqe->flags);
    qp->wr_flags = uct_monarch_verbs_flags(wqe, wqe->flags);
    ibv_wr_start(qp);
    uct_monarch_verbs_wr_request(qp, &wqe->request);
    if (wqe->is_inline) {
        ibv_wr_set_inline_data(qp, wqe->shadow->pieces, wqe->length);
    } else if (ucs_likely(wqe->num_sge == 1)) {
        ibv_wr_set_sge(qp, sge->lkey, sge->addr, sge->length);
    } else {
        ibv_wr_set_sge_list(qp, wqe->num_sge, sge);
    }

    error = ibv_wr_complete(qp);
    if (ucs_unlikely(error != 0)) {
        uct_monarch_rc_txq_refused(&wqe->txq->super, error);
    }

    return wqe->length;
}

#define UCT_MONARCH_RC_SENDER uct_monarch_verbs_extended_sender
#include "rc/uct/template.h"
