/* SPDX-License-Identifier: BSD-3-Clause */

/* Sending with ibv_post_send. */

#include "rc/verbs/wqe.h"

UCT_MONARCH_INLINE void
uct_monarch_verbs_fill_request(struct ibv_send_wr *wr,
                               const uct_monarch_rc_request_t *request)
{
    switch (request->opcode) {
    case UCT_MONARCH_RC_OPCODE_SEND:
        wr->opcode   = IBV_WR_SEND_WITH_IMM;
        wr->imm_data = htole32(request->word);
        break;
    case UCT_MONARCH_RC_OPCODE_ADD:
    case UCT_MONARCH_RC_OPCODE_CSWAP:
        wr->wr.atomic.remote_addr = request->remote_addr;
        wr->wr.atomic.rkey        = request->rkey;
        wr->wr.atomic.swap        = request->value;
        if (request->opcode == UCT_MONARCH_RC_OPCODE_ADD) {
            wr->opcode                = IBV_WR_ATOMIC_FETCH_AND_ADD;
            wr->wr.atomic.compare_add = request->value;
        } else {
            wr->opcode                = IBV_WR_ATOMIC_CMP_AND_SWP;
            wr->wr.atomic.compare_add = request->compare;
        }
        break;
    default:
        wr->opcode = (request->opcode == UCT_MONARCH_RC_OPCODE_READ) ?
                             IBV_WR_RDMA_READ :
                             IBV_WR_RDMA_WRITE;
        wr->wr.rdma.remote_addr = request->remote_addr;
        wr->wr.rdma.rkey        = request->rkey;
    }
}

UCT_MONARCH_INLINE void
uct_monarch_rc_wqe_post(uct_monarch_rc_wqe_t *wqe, unsigned flags)
{
    struct ibv_send_wr *wr = &wqe->iface->wr;
    int error;

    if (wqe->is_inline) {
        flags |= IBV_SEND_INLINE;
        uct_monarch_rc_wqe_buffer(wqe, (uintptr_t)wqe->inline_data,
                                  wqe->inline_length, 0);
    }

    wr->wr_id      = uct_monarch_verbs_next_id(wqe);
    wr->num_sge    = wqe->num_sge;
    wr->send_flags = flags;
    uct_monarch_verbs_fill_request(wr, &wqe->request);

    error = ibv_post_send(wqe->qp->super.verbs, wr, &wqe->iface->bad_wr);
    if (ucs_unlikely(error != 0)) {
        uct_monarch_rc_qp_refused(&wqe->qp->super, error);
    }
}

#define UCT_MONARCH_RC_SENDER uct_monarch_verbs_classic_sender
#include "rc/template.h"
