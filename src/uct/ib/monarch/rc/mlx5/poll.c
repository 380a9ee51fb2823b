/* SPDX-License-Identifier: BSD-3-Clause */

/* Completions and receives, on the rings. */

#include "rc/complete.h"
#include "rc/credits.h"
#include "rc/iface.h"
#include "rc/mlx5/mlx5.h"

#define UCT_MONARCH_MLX5_QPN_MASK 0xffffff

/* The words of a CQ's doorbell record. */
enum {
    UCT_MONARCH_MLX5_RECORD_CI,
    UCT_MONARCH_MLX5_RECORD_ARM
};

/* An entry that was never written has the wrong owner too, from the start. */
UCT_MONARCH_INLINE int
uct_monarch_mlx5_cq_is_ready(const uct_monarch_mlx5_cq_t *cq)
{
    return !((*(volatile uint8_t *)&cq->next->op_own ^ cq->owner) &
             MLX5_CQE_OWNER_MASK);
}

UCT_MONARCH_INLINE struct mlx5_cqe64 *
uct_monarch_mlx5_cq_take(uct_monarch_mlx5_cq_t *cq, size_t cqe_size)
{
    struct mlx5_cqe64 *cqe = cq->next;

    cq->next = UCS_PTR_BYTE_OFFSET(cqe, cqe_size);
    if (ucs_unlikely(cq->next == cq->end)) {
        cq->next = cq->first;
        cq->owner ^= MLX5_CQE_OWNER_MASK;
    }

    uct_monarch_barrier_after_owner();
    return cqe;
}

UCT_MONARCH_INLINE void
uct_monarch_mlx5_cq_return(uct_monarch_mlx5_cq_t *cq, unsigned count)
{
    cq->ci += count;
    uct_monarch_barrier_before_reuse();
    cq->record[UCT_MONARCH_MLX5_RECORD_CI] = htobe32(cq->ci & UCS_MASK(24));
}

UCT_MONARCH_INLINE uint32_t
uct_monarch_mlx5_cqe_qpn(const struct mlx5_cqe64 *cqe)
{
    return be32toh(cqe->sop_drop_qpn) & UCT_MONARCH_MLX5_QPN_MASK;
}

static enum ibv_wc_status
uct_monarch_mlx5_status(const struct mlx5_err_cqe *cqe)
{
    static const uint8_t statuses[UINT8_MAX + 1] = {
            [MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR]     = IBV_WC_LOC_LEN_ERR,
            [MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR]      = IBV_WC_LOC_QP_OP_ERR,
            [MLX5_CQE_SYNDROME_LOCAL_PROT_ERR]       = IBV_WC_LOC_PROT_ERR,
            [MLX5_CQE_SYNDROME_WR_FLUSH_ERR]         = IBV_WC_WR_FLUSH_ERR,
            [MLX5_CQE_SYNDROME_MW_BIND_ERR]          = IBV_WC_MW_BIND_ERR,
            [MLX5_CQE_SYNDROME_BAD_RESP_ERR]         = IBV_WC_BAD_RESP_ERR,
            [MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR]     = IBV_WC_LOC_ACCESS_ERR,
            [MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR] = IBV_WC_REM_INV_REQ_ERR,
            [MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR]    = IBV_WC_REM_ACCESS_ERR,
            [MLX5_CQE_SYNDROME_REMOTE_OP_ERR]        = IBV_WC_REM_OP_ERR,
            [MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR] = IBV_WC_RETRY_EXC_ERR,
            [MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR]  = IBV_WC_RNR_RETRY_EXC_ERR,
            [MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR] = IBV_WC_REM_ABORT_ERR};

    return (statuses[cqe->syndrome] != IBV_WC_SUCCESS) ?
                   statuses[cqe->syndrome] :
                   IBV_WC_GENERAL_ERR;
}

static UCT_MONARCH_COLD void
uct_monarch_mlx5_send_failed(uct_monarch_rc_qp_t *qp, uint16_t end,
                             const struct mlx5_wqe_ctrl_seg *control,
                             const struct mlx5_err_cqe *cqe)
{
    static const uint8_t opcodes[UINT8_MAX + 1] = {
            [MLX5_OPCODE_SEND_IMM]         = UCT_MONARCH_RC_OPCODE_SEND,
            [MLX5_OPCODE_RDMA_WRITE]       = UCT_MONARCH_RC_OPCODE_WRITE,
            [MLX5_OPCODE_RDMA_READ]        = UCT_MONARCH_RC_OPCODE_READ,
            [MLX5_OPCODE_ATOMIC_FA]        = UCT_MONARCH_RC_OPCODE_ADD,
            [MLX5_OPCODE_ATOMIC_CS]        = UCT_MONARCH_RC_OPCODE_CSWAP,
            [MLX5_OPCODE_ATOMIC_MASKED_FA] = UCT_MONARCH_RC_OPCODE_ADD,
            [MLX5_OPCODE_ATOMIC_MASKED_CS] = UCT_MONARCH_RC_OPCODE_CSWAP};

    uct_monarch_rc_retire_error(
            qp, end, opcodes[(uint8_t)be32toh(control->opmod_idx_opcode)],
            uct_monarch_mlx5_status(cqe), cqe->vendor_err_synd);
}

UCT_MONARCH_INLINE void uct_monarch_mlx5_sent(uct_monarch_rc_iface_t *iface,
                                              const struct mlx5_cqe64 *cqe)
{
    uct_monarch_rc_qp_t *qp =
            uct_monarch_rc_qp_find(iface, uct_monarch_mlx5_cqe_qpn(cqe));
    uint16_t counter = be16toh(cqe->wqe_counter);
    const struct mlx5_wqe_ctrl_seg *control;

    /* A queue pair that never drained was destroyed all the same. */
    if (ucs_unlikely(qp == NULL)) {
        return;
    }

    /* The CQE names a request's first block, and that has its size. */
    control = uct_monarch_mlx5_block(uct_monarch_mlx5_qp(qp), counter);
    counter += uct_monarch_mlx5_blocks((uint8_t)be32toh(control->qpn_ds));
    if (ucs_likely((cqe->op_own >> 4) == MLX5_CQE_REQ)) {
        uct_monarch_rc_retire(iface, qp, counter, UCS_OK);
    } else {
        uct_monarch_mlx5_send_failed(qp, counter, control, (const void *)cqe);
    }
}

unsigned uct_monarch_mlx5_poll_tx(uct_monarch_rc_iface_t *iface)
{
    uct_monarch_mlx5_cq_t *cq = &uct_monarch_mlx5_iface(iface)->tx_cq;
    unsigned count            = 0;

    while (uct_monarch_mlx5_cq_is_ready(cq)) {
        uct_monarch_mlx5_sent(
                iface, uct_monarch_mlx5_cq_take(cq, UCT_MONARCH_MLX5_TX_CQE));
        if (++count == iface->settings.tx_max_poll) {
            break;
        }
    }

    if (count > 0) {
        uct_monarch_mlx5_cq_return(cq, count);
        uct_monarch_rc_polled(iface);
    }

    return count;
}

static void uct_monarch_mlx5_srq_fill(uct_monarch_mlx5_iface_t *iface,
                                      unsigned index, void *message)
{
    const uct_monarch_receiver_t *receiver = &iface->super.super.receiver;

    iface->srq.messages[index] = message;
    mlx5dv_set_data_seg(&iface->srq.entries[index].data,
                        uct_monarch_rc_iface_receive_size(&iface->super),
                        uct_monarch_receiver_buffer(receiver, message)->lkey,
                        (uintptr_t)message);
}

UCT_MONARCH_INLINE void
uct_monarch_mlx5_srq_link(uct_monarch_mlx5_srq_t *srq, uint16_t index)
{
    srq->entries[srq->tail].link.next_wqe_index = htobe16(index);
    srq->tail                                   = index;
}

UCT_MONARCH_INLINE void
uct_monarch_mlx5_srq_post(uct_monarch_mlx5_srq_t *srq, unsigned count)
{
    srq->counter += count;
    uct_monarch_barrier_before_reuse();
    *srq->record = htobe32(srq->counter);
}

unsigned uct_monarch_mlx5_post_receives(uct_monarch_rc_iface_t *rc_iface,
                                        uct_monarch_rc_qp_t *qp, unsigned count)
{
    uct_monarch_mlx5_iface_t *iface = uct_monarch_mlx5_iface(rc_iface);
    uct_monarch_mlx5_srq_t *srq     = &iface->srq;
    unsigned posted                 = 0;
    void *message;

    for (; (posted < count) && (srq->fresh <= srq->last); ++srq->fresh) {
        message = uct_monarch_receiver_get(&rc_iface->super.receiver);
        if (message == NULL) {
            break;
        }

        /* The very first entry is the whole chain. */
        uct_monarch_mlx5_srq_fill(iface, srq->fresh, message);
        if (srq->fresh != srq->tail) {
            uct_monarch_mlx5_srq_link(srq, srq->fresh);
            ++posted;
        }
    }

    /* Entries that a poll has linked, and not yet counted, come before these.
     */
    uct_monarch_mlx5_srq_post(srq, posted);
    return posted;
}

/* Returns whether there is a message to deliver. */
static UCS_F_NOINLINE int
uct_monarch_mlx5_inspect(uct_monarch_rc_iface_t *iface,
                         const struct mlx5_cqe64 *cqe)
{
    const struct mlx5_err_cqe *error = (const void *)cqe;
    uint32_t qpn                     = uct_monarch_mlx5_cqe_qpn(cqe);

    switch (cqe->op_own >> 4) {
    case MLX5_CQE_RESP_SEND_IMM:
        return uct_monarch_rc_credits_receive(iface, qpn,
                                              le32toh(cqe->imm_inval_pkey),
                                              be32toh(cqe->byte_cnt));
    case MLX5_CQE_RESP_ERR:
        uct_monarch_rc_receive_failed(iface, qpn,
                                      uct_monarch_mlx5_status(error),
                                      error->vendor_err_synd);
        return 0;
    default:
        uct_monarch_rc_drop(iface, qpn, "its id is unknown");
        return 0;
    }
}

UCT_MONARCH_INLINE void
uct_monarch_mlx5_received(uct_monarch_mlx5_iface_t *iface,
                          struct mlx5_cqe64 *cqe)
{
    uct_monarch_receiver_t *receiver = &iface->super.super.receiver;
    uint32_t word                    = le32toh(cqe->imm_inval_pkey);
    const uct_am_handler_t *handler;
    uint16_t index;

    if ((ucs_likely((cqe->op_own >> 4) == MLX5_CQE_RESP_SEND_IMM) &&
         ucs_likely(word < UCT_AM_ID_MAX)) ||
        uct_monarch_mlx5_inspect(&iface->super, cqe)) {
        handler = &iface->super.super.super
                           .am[word & UCT_MONARCH_RC_WORD_ID_MASK];
        index = be16toh(cqe->wqe_counter);
        if (cqe->op_own & (MLX5_INLINE_SCATTER_32 | MLX5_INLINE_SCATTER_64)) {
            handler->cb(handler->arg,
                        (cqe->op_own & MLX5_INLINE_SCATTER_32) ? cqe :
                                                                 (cqe - 1),
                        be32toh(cqe->byte_cnt), 0);
        } else if (uct_monarch_receiver_deliver(receiver, handler,
                                                iface->srq.messages[index],
                                                be32toh(cqe->byte_cnt))) {
            uct_monarch_mlx5_srq_fill(
                    iface, index,
                    uct_monarch_receiver_replace(receiver,
                                                 iface->srq.messages[index]));
        }
    }

    uct_monarch_mlx5_srq_link(&iface->srq, be16toh(cqe->wqe_counter));
}

unsigned uct_monarch_mlx5_poll_rx(uct_monarch_rc_iface_t *rc_iface)
{
    uct_monarch_mlx5_iface_t *iface = uct_monarch_mlx5_iface(rc_iface);
    unsigned count                  = 0;

    while (uct_monarch_mlx5_cq_is_ready(&iface->rx_cq)) {
        uct_monarch_mlx5_received(
                iface, uct_monarch_mlx5_cq_take(&iface->rx_cq,
                                                UCT_MONARCH_MLX5_RX_CQE));
        if (++count == rc_iface->settings.rx_max_poll) {
            break;
        }
    }

    /* The CQ first, so that it has room for whatever the SRQ can take. */
    if (count > 0) {
        uct_monarch_mlx5_cq_return(&iface->rx_cq, count);
        uct_monarch_mlx5_srq_post(&iface->srq, count);
    }

    return count;
}

static UCS_F_NOINLINE unsigned
uct_monarch_mlx5_work(uct_monarch_mlx5_iface_t *iface)
{
    uct_monarch_iface_t *base = &iface->super.super;
    unsigned count            = 0;

    if (ucs_unlikely(base->depth > 0)) {
        return 0;
    }

    uct_monarch_iface_enter(base);
    if (uct_monarch_mlx5_cq_is_ready(&iface->rx_cq) &&
        uct_monarch_iface_may_receive(base)) {
        count = uct_monarch_mlx5_poll_rx(&iface->super);
    }

    if (uct_monarch_mlx5_cq_is_ready(&iface->tx_cq)) {
        count += uct_monarch_mlx5_poll_tx(&iface->super);
    }

    return uct_monarch_rc_progress_end(&iface->super, count);
}

unsigned uct_monarch_mlx5_progress(uct_iface_h tl_iface)
{
    uct_monarch_mlx5_iface_t *iface =
            uct_monarch_mlx5_iface(uct_monarch_rc_iface(tl_iface));

    return (uct_monarch_mlx5_cq_is_ready(&iface->rx_cq) ||
            uct_monarch_mlx5_cq_is_ready(&iface->tx_cq) ||
            uct_monarch_iface_needs_attention(&iface->super.super)) ?
                   uct_monarch_mlx5_work(iface) :
                   0;
}

static void
uct_monarch_mlx5_count_event(uct_monarch_iface_t *base, struct ibv_cq *cq)
{
    uct_monarch_mlx5_iface_t *iface = (uct_monarch_mlx5_iface_t *)base;

    ++((cq == iface->super.tx.cq) ? &iface->tx_cq : &iface->rx_cq)->events;
}

/* The NIC sends an event at once if the CQ has entries beyond `ci`. */
static void uct_monarch_mlx5_cq_arm(uct_monarch_mlx5_cq_t *cq, uint32_t command)
{
    uint32_t word =
            ((cq->events % 4) << 28) | command | (cq->ci & UCS_MASK(24));

    cq->record[UCT_MONARCH_MLX5_RECORD_ARM] = htobe32(word);
    uct_monarch_barrier_register();
    *(volatile __be64 *)UCS_PTR_BYTE_OFFSET(cq->uar, MLX5_CQ_DOORBELL) =
            htobe64(((uint64_t)word << 32) | cq->number);
    uct_monarch_barrier_register();
}

ucs_status_t uct_monarch_mlx5_arm(uct_monarch_rc_iface_t *rc_iface,
                                  int all_sends, int receives)
{
    uct_monarch_mlx5_iface_t *iface = uct_monarch_mlx5_iface(rc_iface);

    uct_monarch_iface_drain_events(&rc_iface->super,
                                   uct_monarch_mlx5_count_event);
    if (uct_monarch_mlx5_cq_is_ready(&iface->tx_cq) ||
        (receives && uct_monarch_mlx5_cq_is_ready(&iface->rx_cq))) {
        return UCS_ERR_BUSY;
    }

    uct_monarch_mlx5_cq_arm(&iface->tx_cq, all_sends ? MLX5_CQ_DB_REQ_NOT :
                                                       MLX5_CQ_DB_REQ_NOT_SOL);
    if (receives) {
        uct_monarch_mlx5_cq_arm(&iface->rx_cq, MLX5_CQ_DB_REQ_NOT);
    }

    return UCS_OK;
}
