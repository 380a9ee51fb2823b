/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A work request for rc/uct/template.h. Its data is collected in the shadow
 * ring and the rest here, where the compiler sees through it. It reaches the
 * provider only when it is posted.
 */

#ifndef UCT_MONARCH_RC_VERBS_WQE_H_
#define UCT_MONARCH_RC_VERBS_WQE_H_

#include "rc/verbs/verbs.h"

#define UCT_MONARCH_RC_WQE_SIGNAL IBV_SEND_SIGNALED
#define UCT_MONARCH_RC_WQE_MIXES  0
#define UCT_MONARCH_RC_NOW        UCS_F_ALWAYS_INLINE
#define UCT_MONARCH_RC_WQE_SMALL  UINT32_MAX

typedef struct {
    uct_monarch_verbs_iface_t *iface;
    uct_monarch_verbs_txq_t *txq;
    uct_monarch_rc_request_t request;
    uct_monarch_verbs_shadow_t *shadow;
    size_t length;
    int is_inline;
    unsigned num_sge;
    unsigned flags;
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
    wqe->shadow = uct_monarch_verbs_shadow(iface, wqe->txq, txq->pi);
}

/* One piece, since a NIC may take no more and a list costs more than a copy. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_inline(uct_monarch_rc_wqe_t *wqe, const void *head,
                          size_t head_length, const void *tail,
                          size_t tail_length)
{
    char *data = (char *)wqe->shadow->pieces;

    wqe->is_inline = 1;
    wqe->length    = head_length + tail_length;
    uct_monarch_copy(data, head, head_length);
    uct_monarch_copy(data + head_length, tail, tail_length);
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_buffer(uct_monarch_rc_wqe_t *wqe, uint64_t address,
                          size_t length, uint32_t lkey)
{
    wqe->shadow->pieces[wqe->num_sge++] =
            (struct ibv_sge){address, length, lkey};
    wqe->length += length;
}

/* Begins a request as the copy of an earlier one. Returns that one's fence. */
static inline uint8_t uct_monarch_rc_wqe_restore(uct_monarch_rc_wqe_t *wqe,
                                                 uct_monarch_rc_iface_t *iface,
                                                 uct_monarch_rc_txq_t *txq,
                                                 const void *copy)
{
    const uct_monarch_verbs_shadow_t *old = copy;
    uct_monarch_rc_entry_t entry          = uct_monarch_verbs_describe(old);
    uct_monarch_rc_request_t request      = {
                 .opcode      = old->opcode,
                 .word        = old->key,
                 .remote_addr = old->remote_addr,
                 .rkey        = old->key,
                 .is_grant    = uct_monarch_rc_entry_is_grant(&entry)};
    uint64_t operands[2];

    memcpy(operands, &old->pieces[1], sizeof(operands));
    request.value   = operands[0];
    request.compare = operands[1];
    uct_monarch_rc_wqe_begin(wqe, iface, txq, &request);
    memcpy(wqe->shadow, old, iface->tx.unit_size);
    wqe->length    = entry.length;
    wqe->is_inline = !!(old->flags & IBV_SEND_INLINE);
    wqe->num_sge   = wqe->is_inline ? 0 : old->count;
    return old->flags & IBV_SEND_FENCE;
}

static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_rc_wqe_units(const uct_monarch_rc_wqe_t *wqe)
{
    return 1;
}

static UCS_F_ALWAYS_INLINE uint16_t
uct_monarch_rc_wqe_end(const uct_monarch_rc_wqe_t *wqe)
{
    return wqe->txq->super.pi + 1;
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_finish(uct_monarch_rc_wqe_t *wqe, unsigned flags)
{
    wqe->flags = flags;
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_flag(uct_monarch_rc_wqe_t *wqe, unsigned flag)
{
    wqe->flags |= flag;
}

/* A request has one unit, and so never wraps. */
static UCS_F_ALWAYS_INLINE int
uct_monarch_rc_txq_is_straight(const uct_monarch_rc_iface_t *iface,
                               uct_monarch_rc_txq_t *txq)
{
    return 1;
}

static UCS_F_ALWAYS_INLINE void
uct_monarch_rc_wqe_set_straight(uct_monarch_rc_wqe_t *wqe)
{
}

static UCS_F_ALWAYS_INLINE unsigned
uct_monarch_verbs_flags(const uct_monarch_rc_wqe_t *wqe, unsigned flags)
{
    return flags | (wqe->is_inline ? IBV_SEND_INLINE : 0);
}

/* Completes the request's shadow, counts it, and returns its id. */
static UCS_F_ALWAYS_INLINE uint64_t
uct_monarch_verbs_finish(uct_monarch_rc_wqe_t *wqe, unsigned flags)
{
    const uct_monarch_rc_request_t *request = &wqe->request;
    uct_monarch_verbs_shadow_t *shadow      = wqe->shadow;
    const uint64_t operands[] = {request->value, request->compare};

    shadow->opcode = request->opcode;
    shadow->flags  = uct_monarch_verbs_flags(wqe, flags);
    shadow->count  = wqe->is_inline ? wqe->length : wqe->num_sge;
    if (request->opcode == UCT_MONARCH_RC_OPCODE_SEND) {
        shadow->key = request->word;
    } else {
        shadow->key         = request->rkey;
        shadow->remote_addr = request->remote_addr;
    }

    if (request->opcode >= UCT_MONARCH_RC_OPCODE_ADD) {
        memcpy(&shadow->pieces[1], operands, sizeof(operands));
    }

    uct_monarch_rc_txq_count(&wqe->txq->super, wqe->num_sge > 0, wqe->length);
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

/* Finishes the request for ibv_post_send. Inline data needs `sge`. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_verbs_fill(struct ibv_send_wr *wr, struct ibv_sge *sge,
                       uct_monarch_rc_wqe_t *wqe, unsigned flags)
{
    wr->wr_id      = uct_monarch_verbs_finish(wqe, flags);
    wr->send_flags = uct_monarch_verbs_flags(wqe, flags);
    wr->sg_list    = wqe->is_inline ? sge : wqe->shadow->pieces;
    wr->num_sge    = wqe->is_inline ? 1 : wqe->num_sge;
    if (wqe->is_inline) {
        sge->addr   = (uintptr_t)wqe->shadow->pieces;
        sge->length = wqe->length;
    }

    uct_monarch_verbs_fill_request(wr, &wqe->request);
}

#endif
