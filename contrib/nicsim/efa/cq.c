/* SPDX-License-Identifier: BSD-3-Clause */

#include "cq.h"
#include "rings.h"
#include "../core/dma.h"
#include "../core/events.h"
#include "../core/process.h"

#include <errno.h>
#include <unistd.h>

int efa_cq_create(cq_t *cq, const command_t *command)
{
    const struct efa_ibv_create_cq *in = command->driver_in;
    struct efa_ibv_create_cq_resp *out = command->driver_out;
    efa_cq_t *state                    = efa_cq(cq);
    int error;

    if ((cq->size == 0) || (cq->size > MAX_CQ_SIZE) ||
        (in->cq_entry_size > sizeof(cqe_t))) {
        return EINVAL;
    }

    cq->entry_size   = in->cq_entry_size;
    state->sub_cqs   = in->num_sub_cqs;
    out->cq_idx      = cq->object.index;
    out->q_mmap_size = (uint64_t)cq->size * cq->entry_size * state->sub_cqs;

    error          = rings_create(&state->rings, &cq->object, out->q_mmap_size);
    out->comp_mask = EFA_CREATE_CQ_RESP_DB_OFF;
    out->db_mmap_key = state->rings.offset;
    out->q_mmap_key  = state->rings.offset + getpagesize();
    return error;
}

unsigned efa_cq_ring_of(uint32_t cqn, const qp_t *qp)
{
    return qp->qpn % efa_cq(&fabric->cqs[cqn])->sub_cqs;
}

static bool is_full(const cq_t *cq)
{
    return (uint16_t)(cq->produced - efa_cq(cq)->consumed) >= cq->size;
}

static bool has_room(cq_t *cq)
{
    efa_cq_t *state = efa_cq(cq);

    if (is_full(cq)) {
        state->consumed = rings_doorbell(&state->rings, &cq->object);
    }

    if (is_full(cq) && !state->has_overrun) {
        violation(&cq->object, "cq-overrun",
                  "CQ 0x%x of %u entries has had %u CQEs, and its doorbell "
                  "says that %u were read",
                  cq->object.index, cq->size, cq->produced, state->consumed);
        state->has_overrun = true;
    }
    return !state->has_overrun;
}

void efa_cq_push(uint32_t cqn, const qp_t *qp, cqe_t *cqe)
{
    cq_t *cq        = &fabric->cqs[cqn];
    efa_cq_t *state = efa_cq(cq);
    unsigned ring   = efa_cq_ring_of(cqn, qp);
    uint32_t count  = state->produced[ring];
    uint64_t slot   = (uintptr_t)state->rings.pages + getpagesize() +
                    ((uint64_t)((ring * cq->size) + (count % cq->size)) *
                     cq->entry_size);

    if (!has_room(cq)) {
        journal_commit();
        return;
    }

    /* The entry keeps its old phase until the rest of it is there. */
    cqe->qpn = qp->qpn;
    cqe->flags |= (count & cq->size) ? CQE_PHASE : 0;
    ring_write(&cq->object, slot, cqe, cq->entry_size);
    STAGE(cq->produced, cq->produced + 1);
    STAGE(state->produced[ring], count + 1);
    journal_stage_ring_byte(&cq->object, slot + offsetof(cqe_t, flags),
                            cqe->flags ^ CQE_PHASE);
    journal_commit();

    ++COUNTERS(cq)->cqes;
    COUNTERS(cq)->cqes_send += !!(cqe->flags & CQE_SEND);
    COUNTERS(cq)->cqes_recv += !!(cqe->flags & CQE_RECV);
    COUNTERS(cq)->cqes_error += (cqe->status != STATUS_OK);

    if (state->is_armed || OWNER(cq)->is_dozing) {
        process_kick(OWNER(cq));
    }
}

static void read_arm_request(cq_t *cq)
{
    efa_cq_t *state = efa_cq(cq);
    uint32_t value  = rings_doorbell(&state->rings, &cq->object);

    /* The sequence number tells a new request from one already answered. */
    if ((value & CQ_ARM) &&
        (((value >> CQ_SEQUENCE_SHIFT) & 3) == (cq->notifications & 3))) {
        state->armed_at = value;
        state->is_armed = true;
    }
}

void efa_cq_read_arm_requests(void)
{
    for_each_object(cq_t, cq, KIND_CQ, self)
    {
        if (cq->channel != 0) {
            read_arm_request(cq);
        }
    }
}

unsigned efa_cq_notify_all(void)
{
    unsigned count = 0;

    efa_cq_read_arm_requests();
    for_each_object(cq_t, cq, KIND_CQ, self)
    {
        efa_cq_t *state = efa_cq(cq);

        if (state->is_armed && (state->armed_at != (uint16_t)cq->produced) &&
            events_notify(cq)) {
            state->is_armed = false;
            ++count;
        }
    }
    return count;
}
