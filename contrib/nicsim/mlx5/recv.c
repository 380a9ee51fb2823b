/* SPDX-License-Identifier: BSD-3-Clause */

#include "recv.h"
#include "tags.h"
#include "wqe.h"
#include "../core/engine.h"
#include "../core/events.h"
#include "../core/memory.h"
#include "../core/qp.h"
#include "../core/queues.h"

#include <errno.h>

int srq_create(srq_t *srq, const command_t *command)
{
    const struct mlx5_ib_create_srq *in = command->driver_in;
    struct mlx5_ib_create_srq_resp *out = command->driver_out;
    mlx5_srq_t *state                   = mlx5_srq(srq);

    srq->size     = round_up_to_power_of_2(srq->size);
    state->ring   = in->buf_addr;
    state->record = in->db_addr;
    state->stride = SEGMENT_SIZE * round_up_to_power_of_2(srq->max_sge + 1);
    out->srqn     = srq->object.index;

    if ((srq->tag_cq != 0) && !tags_are_supported(CONFIG(srq))) {
        return EOPNOTSUPP;
    } else if ((srq->max_sge >= round_up_to_power_of_2(CONFIG(srq)->sge + 1)) ||
               (srq->max_tags > MAX_TAGS) || (in->flags != 0)) {
        return EINVAL;
    }
    return memory_pin_ring(&srq->object, state->ring,
                           (uint64_t)srq->size * state->stride);
}

static uint16_t read_record(const object_t *owner, uint64_t record)
{
    uint32_t word;

    ring_read(owner, record, &word, sizeof(word));
    return be32toh(word);
}

uint32_t recv_posted(const object_t *object)
{
    const qp_t *qp = (const qp_t *)object;
    const mlx5_srq_t *shared;

    if (object->kind == KIND_SRQ) {
        shared = mlx5_srq((const srq_t *)object);
        return (uint16_t)(read_record(object, shared->record) -
                          shared->fetched) +
               shared->ready_count;
    } else if ((qp->rq_size == 0) || (qp->state == IBV_QPS_RESET)) {
        return 0;
    }
    return (uint16_t)(read_record(object, mlx5_qp(qp)->record) -
                      mlx5_qp(qp)->rq_consumed);
}

cq_t *recv_cq(const qp_t *qp)
{
    uint32_t tag_cq = qp->srq ? fabric->srqs[qp->srq].tag_cq : 0;

    return &fabric->cqs[tag_cq ? tag_cq : qp->recv_cq];
}

static uint64_t srq_entry(const srq_t *srq, uint16_t index)
{
    return mlx5_srq(srq)->ring + ((uint64_t)index * mlx5_srq(srq)->stride);
}

/* The device follows an entry's link as it takes the entry: hence the spare. */
static bool srq_fetch(srq_t *srq)
{
    mlx5_srq_t *state = mlx5_srq(srq);
    struct mlx5_wqe_srq_next_seg link;
    uint16_t next;
    bool is_taken;

    if (state->posted == state->fetched) {
        state->posted = read_record(&srq->object, state->record);
    }

    if (state->posted == state->fetched) {
        return false;
    } else if ((uint16_t)(state->posted - state->fetched) + state->ready_count +
                       0u >=
               srq->size) {
        violation(&srq->object, "srq-overrun",
                  "SRQ 0x%x has %u entries, one of them spare, and %u receives",
                  srq->object.index, srq->size, recv_posted(&srq->object));
        state->fetched = state->posted;
        return false;
    }

    ring_read(&srq->object, srq_entry(srq, state->head), &link, sizeof(link));
    next     = be16toh(link.next_wqe_index);
    is_taken = (next == state->head);

    for (unsigned i = 0; i < state->ready_count; ++i) {
        is_taken |= (state->ready[i] == next);
    }
    if (is_taken || (next >= srq->size)) {
        violation(&srq->object, "srq-link",
                  "entry %u of SRQ 0x%x links to %u, which is %s", state->head,
                  srq->object.index, next,
                  is_taken ? "in use" : "past its end");
    }

    state->ready[state->ready_count] = state->head;
    STAGE(state->ready_count, state->ready_count + 1);
    STAGE(state->fetched, state->fetched + 1);
    STAGE(state->head, next & (srq->size - 1));
    journal_commit();
    return true;
}

static bool srq_is_ready(srq_t *srq, bool is_ooo)
{
    unsigned depth = (CONFIG(srq)->srq_shuffle || is_ooo) ? SHUFFLE_DEPTH : 1;

    while ((mlx5_srq(srq)->ready_count < depth) && srq_fetch(srq)) {
    }
    return mlx5_srq(srq)->ready_count > 0;
}

static bool rq_is_ready(qp_t *qp)
{
    mlx5_qp_t *state = mlx5_qp(qp);

    if ((qp->rq_size > 0) && (state->rq_posted == state->rq_consumed)) {
        state->rq_posted = read_record(&qp->object, state->record);
    }

    if ((uint16_t)(state->rq_posted - state->rq_consumed) > qp->rq_size) {
        violation(&qp->object, "rq-overrun", "%u receives in a ring of %u",
                  recv_posted(&qp->object), qp->rq_size);
        state->rq_consumed = state->rq_posted;
    }
    return state->rq_posted != state->rq_consumed;
}

bool recv_is_ready(qp_t *qp)
{
    return qp->srq ? srq_is_ready(&fabric->srqs[qp->srq], qp->is_ooo) :
                     rq_is_ready(qp);
}

/*
 * Of a QP that is ready. Returns what a CQE calls the entry, which stays in its
 * queue until the journal is committed.
 */
static uint16_t take_entry(qp_t *qp)
{
    mlx5_srq_t *shared = mlx5_srq(&fabric->srqs[qp->srq]);
    unsigned choice;

    if (qp->srq == 0) {
        STAGE(mlx5_qp(qp)->rq_consumed, mlx5_qp(qp)->rq_consumed + 1);
        return mlx5_qp(qp)->rq_consumed;
    }

    choice = (shared->ready_count > 1) ? fabric_random(shared->ready_count) : 0;
    STAGE(shared->ready[choice], shared->ready[shared->ready_count - 1]);
    STAGE(shared->ready_count, shared->ready_count - 1);
    return shared->ready[choice];
}

static uint8_t read_buffers(const qp_t *qp, uint16_t entry, span_t *buffers)
{
    struct mlx5_wqe_data_seg segments[MAX_RECV_SIZE / SEGMENT_SIZE];
    const srq_t *srq = object_find(KIND_SRQ, qp->srq);
    uint32_t size    = mlx5_qp(qp)->rq_stride;
    uint64_t address = mlx5_qp(qp)->rq + ((entry & (qp->rq_size - 1)) * size);

    if (srq != NULL) {
        size    = mlx5_srq(srq)->stride - SEGMENT_SIZE;
        address = srq_entry(srq, entry) + SEGMENT_SIZE;
    }

    ring_read(&qp->object, address, segments, size);
    span_init(buffers, &qp->object);
    for (unsigned i = 0; (i < size / SEGMENT_SIZE) &&
                         (segments[i].lkey != htobe32(MLX5_INVALID_LKEY));
         ++i) {
        if (!wqe_translate(qp, srq ? srq->pd : qp->pd, &segments[i],
                           IBV_ACCESS_LOCAL_WRITE, buffers)) {
            return SYNDROME(LOCAL_PROT);
        }
    }
    return SUCCESS;
}

static void push_error(const qp_t *qp, uint16_t entry, uint8_t syndrome)
{
    cqe_t cqe = {.fields.wqe_counter = htobe16(entry)};

    cq_push_error(recv_cq(qp), qp, &cqe, MLX5_CQE_RESP_ERR, syndrome);
}

static outcome_t fail_entry(qp_t *qp, uint16_t entry, uint8_t syndrome)
{
    push_error(qp, entry, syndrome);
    qp_fail(qp);

    switch (syndrome) {
    case SYNDROME(LOCAL_LENGTH):
        return SYNDROME(REMOTE_INVAL_REQ);
    case SYNDROME(REMOTE_ABORTED):
        return SYNDROME(LOCAL_PROT);
    default:
        return SYNDROME(REMOTE_OP);
    }
}

outcome_t recv_refuse(qp_t *qp, uint8_t syndrome)
{
    return recv_is_ready(qp) ? fail_entry(qp, take_entry(qp), syndrome) :
                               WAIT_FOR_RECEIVE;
}

static uint8_t place(qp_t *qp, uint16_t entry, cqe_t *cqe,
                     const span_t *payload, uint64_t offset)
{
    span_t target;
    uint8_t syndrome = read_buffers(qp, entry, &target);

    if (syndrome != SUCCESS) {
        return syndrome;
    } else if (target.length < offset + payload->length) {
        return SYNDROME(LOCAL_LENGTH);
    }

    span_skip(&target, offset);
    if ((qp->type == IBV_QPT_RC) && (offset == 0) &&
        (mlx5_qp(qp)->flags & MLX5_QP_FLAG_SCATTER_CQE)) {
        cq_scatter_target(recv_cq(qp), cqe, payload->length, &target);
    }

    switch (dma_copy(&target, payload)) {
    case DMA_OK:
        return SUCCESS;
    case DMA_BAD_SOURCE:
        return SYNDROME(REMOTE_ABORTED);
    default:
        return SYNDROME(LOCAL_PROT);
    }
}

outcome_t
recv_deliver(qp_t *qp, cqe_t *cqe, uint8_t opcode, const span_t *payload)
{
    uint8_t syndrome;
    uint16_t entry;

    if (!recv_is_ready(qp)) {
        return WAIT_FOR_RECEIVE;
    }

    entry = take_entry(qp);
    if (payload != NULL) {
        syndrome = place(qp, entry, cqe, payload, 0);
        if (syndrome != SUCCESS) {
            return fail_entry(qp, entry, syndrome);
        }
        cqe->fields.byte_cnt = htobe32(payload->length);
    }

    cqe->fields.wqe_counter = htobe16(entry);
    cq_push(recv_cq(qp), qp, cqe, opcode);
    return SUCCESS;
}

/* False if it holds no receive, and there is none. */
static bool hold_entry(qp_t *qp)
{
    mlx5_qp_t *state = mlx5_qp(qp);

    if (!state->has_held_entry && recv_is_ready(qp)) {
        state->held_entry = take_entry(qp);
        STAGE(state->has_held_entry, true);
        journal_commit();
    }
    return state->has_held_entry;
}

outcome_t recv_deliver_part(qp_t *qp, cqe_t *cqe, uint8_t opcode,
                            const span_t *payload, uint64_t offset,
                            bool is_last)
{
    mlx5_qp_t *state = mlx5_qp(qp);
    uint8_t syndrome;

    if (!hold_entry(qp)) {
        return WAIT_FOR_RECEIVE;
    }

    syndrome = place(qp, state->held_entry, cqe, payload, offset);
    if ((syndrome == SUCCESS) && !is_last) {
        return SUCCESS;
    }

    STAGE(state->has_held_entry, false);
    if (syndrome != SUCCESS) {
        return fail_entry(qp, state->held_entry, syndrome);
    }

    cqe->fields.byte_cnt    = htobe32(offset + payload->length);
    cqe->fields.wqe_counter = htobe16(state->held_entry);
    cq_push(recv_cq(qp), qp, cqe, opcode);
    return SUCCESS;
}

void recv_hold_entry(qp_t *qp)
{
    if ((CONFIG(qp)->late_events != DELAY_NONE) && (qp->srq != 0) &&
        (qp->state != IBV_QPS_INIT)) {
        hold_entry(qp);
    }
}

bool recv_flush(qp_t *qp, unsigned *work_p)
{
    mlx5_qp_t *state = mlx5_qp(qp);

    while ((qp->srq == 0) && hold_entry(qp)) {
        STAGE(state->has_held_entry, false);
        push_error(qp, state->held_entry, SYNDROME(WR_FLUSH));
        ++*work_p;
    }

    if (qp->owes_last_wqe &&
        engine_is_due(CONFIG(qp)->late_events, qp->failed_at)) {
        if (state->has_held_entry) {
            push_error(qp, state->held_entry, SYNDROME(WR_FLUSH));
        }

        events_raise(&qp->object, &qp->events, IBV_EVENT_QP_LAST_WQE_REACHED);
        qp->events.since  = qp->failed_at;
        qp->owes_last_wqe = state->has_held_entry = false;
    }
    return qp->owes_last_wqe;
}
