/* SPDX-License-Identifier: BSD-3-Clause */

#include "cq.h"
#include "../core/events.h"
#include "../core/memory.h"
#include "../core/process.h"
#include "../core/queues.h"

#include <errno.h>
#include <string.h>

#define INDEX_MASK 0xffffff

/* The first request to arm is all zeroes, so the model marks the idle word. */
#define NO_ARM_REQUEST UINT32_MAX

static uint32_t *arm_word(const cq_t *cq)
{
    return (uint32_t *)mlx5_cq(cq)->record + 1;
}

int cq_create(cq_t *cq, const command_t *command)
{
    const struct mlx5_ib_create_cq *in = command->driver_in;
    struct mlx5_ib_create_cq_resp *out = command->driver_out;
    mlx5_cq_t *state                   = mlx5_cq(cq);

    if (((in->cqe_size != 64) && (in->cqe_size != 128)) ||
        (cq->size >= (1 << 22)) || in->cqe_comp_en ||
        !object_lookup(KIND_UAR, in->uar_page_index, command->context)) {
        return EINVAL;
    }

    cq->size       = round_up_to_power_of_2(cq->size + 1);
    cq->entry_size = in->cqe_size;
    state->ring    = in->buf_addr;
    state->record  = in->db_addr;
    state->uar     = in->uar_page_index;
    out->cqn       = cq->object.index;
    if (cq->channel != 0) {
        *arm_word(cq) = NO_ARM_REQUEST;
    }
    return memory_pin_ring(&cq->object, state->ring,
                           (uint64_t)cq->size * cq->entry_size);
}

bool cq_scatter_target(const cq_t *cq, cqe_t *cqe, uint64_t length,
                       span_t *target)
{
    if ((length == 0) || (length > cq->entry_size / 2)) {
        return false;
    }

    span_wrap(target, (length <= 32) ? (void *)&cqe->fields : cqe->data,
              length);
    cqe->fields.op_own |=
            (length <= 32) ? MLX5_INLINE_SCATTER_32 : MLX5_INLINE_SCATTER_64;
    return true;
}

static bool is_full(const cq_t *cq)
{
    return ((cq->produced - mlx5_cq(cq)->consumed) & INDEX_MASK) >= cq->size;
}

static bool has_room(cq_t *cq)
{
    mlx5_cq_t *state = mlx5_cq(cq);

    if (cq->ignores_overrun || state->has_overrun || !is_full(cq)) {
        return !state->has_overrun;
    }

    ring_read(&cq->object, state->record, &state->consumed,
              sizeof(state->consumed));
    state->consumed = be32toh(state->consumed);
    if (is_full(cq)) {
        violation(&cq->object, "cq-overrun",
                  "CQ 0x%x of %u entries has had %u CQEs, and its record says "
                  "that %u were read",
                  cq->object.index, cq->size, cq->produced, state->consumed);
        events_raise(&cq->object, &cq->events, IBV_EVENT_CQ_ERR);
        state->has_overrun = true;
    }
    return !state->has_overrun;
}

void cq_push(cq_t *cq, const qp_t *qp, cqe_t *cqe, uint8_t opcode)
{
    bool is_error =
            (opcode == MLX5_CQE_REQ_ERR) || (opcode == MLX5_CQE_RESP_ERR);
    bool is_send     = (opcode == MLX5_CQE_REQ_ERR) || (opcode == MLX5_CQE_REQ);
    mlx5_cq_t *state = mlx5_cq(cq);
    uint64_t slot = state->ring + ((uint64_t)(cq->produced & (cq->size - 1)) *
                                   cq->entry_size);

    if (!has_room(cq)) {
        journal_commit();
        return;
    }

    cqe->fields.srqn_uidx = htobe32(mlx5_qp(qp)->user_index);
    cqe->fields.sop_drop_qpn |= htobe32(qp->qpn);
    cqe->fields.op_own |= (opcode << 4) | !!(cq->produced & cq->size);

    /* The last byte hands the entry over. */
    ring_write(&cq->object, slot, (char *)(cqe + 1) - cq->entry_size,
               cq->entry_size - 1);
    STAGE(cq->produced, cq->produced + 1);
    journal_stage_ring_byte(&cq->object, slot + cq->entry_size - 1,
                            cqe->fields.op_own);
    journal_commit();

    if (is_error || (cqe->fields.op_own & CQE_SOLICITED)) {
        state->has_solicited = true;
        state->solicited_end = cq->produced;
    }

    ++COUNTERS(cq)->cqes;
    COUNTERS(cq)->cqes_send += is_send;
    COUNTERS(cq)->cqes_recv += !is_send;
    COUNTERS(cq)->cqes_error += is_error;

    /* Whoever gets a message is likely to ring a doorbell soon. */
    if (state->is_armed || OWNER(cq)->is_dozing) {
        process_kick(OWNER(cq));
    }
}

/* A card has many for each syndrome; these only stand in for them. */
static uint8_t vendor_syndrome(uint8_t syndrome)
{
    static const uint8_t codes[] = {[SYNDROME(LOCAL_LENGTH)]        = 0x68,
                                    [SYNDROME(LOCAL_QP_OP)]         = 0x68,
                                    [SYNDROME(LOCAL_PROT)]          = 0x51,
                                    [SYNDROME(WR_FLUSH)]            = 0xf9,
                                    [SYNDROME(MW_BIND)]             = 0x78,
                                    [SYNDROME(REMOTE_INVAL_REQ)]    = 0x8a,
                                    [SYNDROME(REMOTE_ACCESS)]       = 0x88,
                                    [SYNDROME(REMOTE_OP)]           = 0x89,
                                    [SYNDROME(TRANSPORT_RETRY_EXC)] = 0x81,
                                    [SYNDROME(RNR_RETRY_EXC)]       = 0x87};

    return (syndrome < ARRAY_SIZE(codes)) ? codes[syndrome] : 0;
}

void cq_push_error(cq_t *cq, const qp_t *qp, cqe_t *cqe, uint8_t opcode,
                   uint8_t syndrome)
{
    cqe->error.syndrome        = syndrome;
    cqe->error.vendor_err_synd = vendor_syndrome(syndrome);
    cq_push(cq, qp, cqe, opcode);
}

bool cq_has_arm_request(const cq_t *cq)
{
    return (cq->channel != 0) &&
           (__atomic_load_n(arm_word(cq), __ATOMIC_RELAXED) != NO_ARM_REQUEST);
}

void cq_take_arm_request(cq_t *cq)
{
    mlx5_cq_t *state = mlx5_cq(cq);
    uint32_t request = be32toh(__atomic_exchange_n(arm_word(cq), NO_ARM_REQUEST,
                                                   __ATOMIC_ACQ_REL));

    /* The sequence number tells a new request from one already answered. */
    state->overdue_sweeps = 0;
    if (((request >> 28) & 3) == (cq->notifications & 3)) {
        state->arm_request = request;
        state->is_armed    = true;
    }
}

bool cq_notify(cq_t *cq)
{
    mlx5_cq_t *state = mlx5_cq(cq);
    uint32_t unread  = (cq->produced - state->arm_request) & INDEX_MASK;

    if (!state->is_armed || (unread == 0) ||
        ((state->arm_request & MLX5_CQ_DB_REQ_NOT_SOL) &&
         (!state->has_solicited ||
          (cq->produced - state->solicited_end >= unread))) ||
        !events_notify(cq)) {
        return false;
    }

    state->is_armed = false;
    return true;
}
