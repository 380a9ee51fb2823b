/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A work request for rc/uct/template.h. It is collected here, where the
 * compiler sees through it, and reaches the provider only when it is posted.
 */

#ifndef UCT_MONARCH_RC_VERBS_WQE_H_
#define UCT_MONARCH_RC_VERBS_WQE_H_

#include "rc/verbs/verbs.h"

#define UCT_MONARCH_RC_WQE_SIGNAL IBV_SEND_SIGNALED
#define UCT_MONARCH_RC_WQE_MIXES  0
#define UCT_MONARCH_RC_WQE_SMALL  UINT32_MAX

typedef struct {
    uct_monarch_verbs_iface_t *iface;
    uct_monarch_verbs_txq_t *txq;
    uct_monarch_rc_request_t request;
    const void *inline_data; /* these two if it is inline */
    size_t inline_length;
    int is_inline;
    unsigned num_sge; /* in the iface's list */
} uct_monarch_rc_wqe_t;

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_begin(uct_monarch_rc_wqe_t *wqe,
                         uct_monarch_rc_iface_t *iface,
                         uct_monarch_rc_txq_t *txq,
                         const uct_monarch_rc_request_t *request)
{
    *wqe = (uct_monarch_rc_wqe_t){
            .iface   = uct_monarch_verbs_iface(iface),
            .txq     = ucs_derived_of(txq, uct_monarch_verbs_txq_t),
            .request = *request};
}

/* One piece, since a NIC may take no more and a list costs more than a copy. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_inline(uct_monarch_rc_wqe_t *wqe, const void *head,
                          size_t head_length, const void *tail,
                          size_t tail_length)
{
    wqe->is_inline     = 1;
    wqe->inline_data   = tail;
    wqe->inline_length = head_length + tail_length;
    if (head_length > 0) {
        wqe->inline_data = wqe->iface->scratch;
        uct_monarch_copy(wqe->iface->scratch, head, head_length);
        uct_monarch_copy(wqe->iface->scratch + head_length, tail, tail_length);
    }
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_buffer(uct_monarch_rc_wqe_t *wqe, uint64_t address,
                          uint32_t length, uint32_t lkey)
{
    wqe->iface->sge[wqe->num_sge++] = (struct ibv_sge){address, length, lkey};
}

static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_rc_wqe_units(const uct_monarch_rc_wqe_t *wqe)
{
    return 1;
}

/* Counts the request, and returns its id. */
static UCS_F_ALWAYS_INLINE uint64_t
uct_monarch_verbs_next_id(uct_monarch_rc_wqe_t *wqe)
{
    return wqe->txq->id |
           (wqe->request.opcode << UCT_MONARCH_VERBS_ID_OPCODE_SHIFT) |
           (wqe->request.is_grant << UCT_MONARCH_VERBS_ID_GRANT_SHIFT) |
           ++wqe->txq->super.pi;
}

static UCS_F_ALWAYS_INLINE void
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

/* Counts the request, and describes all but its pieces for ibv_post_send. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_verbs_fill(struct ibv_send_wr *wr, uct_monarch_rc_wqe_t *wqe,
                       unsigned flags)
{
    wr->wr_id      = uct_monarch_verbs_next_id(wqe);
    wr->num_sge    = wqe->num_sge;
    wr->send_flags = flags | (wqe->is_inline ? IBV_SEND_INLINE : 0);
    uct_monarch_verbs_fill_request(wr, &wqe->request);
}

#endif
