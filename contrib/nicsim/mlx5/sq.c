/* SPDX-License-Identifier: BSD-3-Clause */

#include "sq.h"
#include "doorbell.h"
#include "rc.h"
#include "retry.h"
#include "tags.h"
#include "ud.h"
#include "umr.h"
#include "writes.h"
#include "../core/engine.h"
#include "../core/faults.h"
#include "../core/qp.h"

#include <sys/param.h>

/* Stock UCX knows this value of a WQE's fence mode; libmlx5 does not. */
#define FENCE_MODE_MASK   (7 << 5)
#define FENCE_MODE_STRONG (3 << 5)

static bool is_strong(const wqe_t *wqe)
{
    return (wqe->ctrl.fm_ce_se & FENCE_MODE_MASK) == FENCE_MODE_STRONG;
}

static bool is_fenced(const wqe_t *wqe)
{
    return (wqe->ctrl.fm_ce_se & MLX5_WQE_CTRL_FENCE) || is_strong(wqe);
}

void sq_ring(qp_t *qp, uint16_t end)
{
    mlx5_qp_t *state = mlx5_qp(qp);
    uint16_t used    = end - state->reported;

    state->rung           = end;
    state->overdue_sweeps = 0;
    if ((qp->state != IBV_QPS_RTS) && (qp->state != IBV_QPS_ERR)) {
        violation(&qp->object, "qp-state", "a doorbell rang before RTS");
    } else if (used > qp->sq_size) {
        violation(&qp->object, "sq-overrun",
                  "%u blocks since the last CQE, in a ring of %u", used,
                  qp->sq_size);
        qp_fail_with_event(qp, IBV_EVENT_QP_FATAL);
    } else {
        engine_wake_qp(qp);
        return;
    }

    state->reported = state->completed = state->started = end;
}

static void count(const qp_t *qp, const wqe_t *wqe)
{
    counters_t *counters = COUNTERS(qp);

    ++counters->wqes;
    counters->wqes_ud += (qp->type == IBV_QPT_UD);
    counters->wqes_send += (wqe->class == WQE_SEND) && (qp->type == IBV_QPT_RC);
    counters->wqes_write += (wqe->class == WQE_WRITE);
    counters->wqes_read += (wqe->class == WQE_READ);
    counters->wqes_atomic += (wqe->class == WQE_ATOMIC);
    counters->wqes_nop += (wqe->class == WQE_NOP);
    counters->wqes_umr += (wqe->class == WQE_UMR);
    counters->wqes_tag += (wqe->class == WQE_TAG);
    counters->wqes_fenced += is_fenced(wqe);
    counters->wqes_signalled +=
            !!(wqe->ctrl.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE);
    counters->wqes_inline += wqe->has_inline_data;
}

static outcome_t injected_error(const qp_t *qp)
{
    /* libmlx5 reports any syndrome that it does not know as a general error. */
    static const uint8_t syndromes[] = {
            [IBV_WC_LOC_LEN_ERR]       = SYNDROME(LOCAL_LENGTH),
            [IBV_WC_LOC_QP_OP_ERR]     = SYNDROME(LOCAL_QP_OP),
            [IBV_WC_LOC_PROT_ERR]      = SYNDROME(LOCAL_PROT),
            [IBV_WC_WR_FLUSH_ERR]      = SYNDROME(WR_FLUSH),
            [IBV_WC_MW_BIND_ERR]       = SYNDROME(MW_BIND),
            [IBV_WC_BAD_RESP_ERR]      = SYNDROME(BAD_RESP),
            [IBV_WC_LOC_ACCESS_ERR]    = SYNDROME(LOCAL_ACCESS),
            [IBV_WC_REM_INV_REQ_ERR]   = SYNDROME(REMOTE_INVAL_REQ),
            [IBV_WC_REM_ACCESS_ERR]    = SYNDROME(REMOTE_ACCESS),
            [IBV_WC_REM_OP_ERR]        = SYNDROME(REMOTE_OP),
            [IBV_WC_RETRY_EXC_ERR]     = SYNDROME(TRANSPORT_RETRY_EXC),
            [IBV_WC_RNR_RETRY_EXC_ERR] = SYNDROME(RNR_RETRY_EXC),
            [IBV_WC_REM_ABORT_ERR]     = SYNDROME(REMOTE_ABORTED),
            [IBV_WC_GENERAL_ERR]       = 0xff};

    return (qp->type == IBV_QPT_RC) ? syndromes[faults_fail_wqe(qp)] : SUCCESS;
}

static outcome_t execute(qp_t *qp, wqe_t *wqe, cqe_t *cqe, attempt_t *attempt)
{
    switch (wqe->class) {
    case WQE_NOP:
        return SUCCESS;
    case WQE_UMR:
        return umr_execute(qp, wqe);
    case WQE_TAG:
        return tags_execute(qp, wqe);
    default:
        return (qp->type == IBV_QPT_UD) ? ud_execute(qp, wqe) :
                                          rc_execute(qp, wqe, cqe, attempt);
    }
}

/* Of the oldest WQE that has not completed. */
static void complete(qp_t *qp, const wqe_t *wqe, cqe_t *cqe, uint8_t syndrome)
{
    bool has_cqe = (syndrome != SUCCESS) ||
                   (wqe->ctrl.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE);
    mlx5_qp_t *state = mlx5_qp(qp);
    cq_t *cq         = &fabric->cqs[qp->send_cq];

    if (state->started == state->completed) {
        state->started += wqe->blocks;
        state->is_counted = false;
    }

    /* A list operation is answered, if at all, on the SRQ's CQ. */
    state->completed += wqe->blocks;
    if (has_cqe || (wqe->class == WQE_TAG)) {
        state->reported = state->completed;
    }

    state->replied = 0;
    if (syndrome != SUCCESS) {
        *cqe = (cqe_t){0};
    } else {
        COUNTERS(qp)->bytes += wqe->length;
    }

    cqe->fields.sop_drop_qpn = htobe32((uint32_t)wqe->opcode << 24);
    cqe->fields.wqe_counter  = htobe16(wqe->index);
    if (syndrome != SUCCESS) {
        qp_fail(qp);
        cq_push_error(cq, qp, cqe, MLX5_CQE_REQ_ERR, syndrome);
    } else if (has_cqe) {
        cq_push(cq, qp, cqe, MLX5_CQE_REQ);
    }
}

/* A fence waits for reads and atomics, and so does one too many of them. */
static bool must_wait(const qp_t *qp, const wqe_t *wqe, unsigned open_fetches)
{
    return (open_fetches > 0) &&
           (is_fenced(wqe) ||
            (wqe_fetches(wqe) && (open_fetches >= qp->attr.max_rd_atomic)));
}

/* How many more packets may go before one is acknowledged. */
static uint32_t window_room(const qp_t *qp)
{
    uint32_t unacked = mlx5_qp(qp)->open_psns - mlx5_qp(qp)->acked_psns;

    return CONFIG(qp)->ack_window - MIN(CONFIG(qp)->ack_window, unacked);
}

/*
 * The model stops at a request that is lost. A device does not know of the loss
 * and sends on, which only its sq_psn shows.
 */
static void look_ahead(qp_t *qp)
{
    mlx5_qp_t *state = mlx5_qp(qp);
    unsigned fetches = state->open_fetches;
    uint32_t room = window_room(qp), sent = 0;
    wqe_t wqe;

    if ((qp->psns_ahead != 0) && (state->looked_ahead == state->rung)) {
        return;
    }

    for (uint16_t index = state->started;
         (index != state->rung) && (sent < room); index += wqe.blocks) {
        wqe_read(qp, index, &wqe);
        if (must_wait(qp, &wqe, fetches) || (wqe_decode(qp, &wqe) != SUCCESS)) {
            break;
        }

        fetches += wqe_fetches(&wqe);
        sent += wqe_fetches(&wqe) ? wqe.packets : MIN(wqe.packets, room - sent);
    }

    qp->psns_ahead      = sent;
    state->looked_ahead = state->rung;
}

/*
 * A deferred atomic has its PSN before it runs, so a brief delay is only for
 * those that are sure to run in this turn.
 */
static bool defers_fetches(const qp_t *qp)
{
    uint64_t delay = CONFIG(qp)->defer_reads;

    return (mlx5_qp(qp)->deferred_fetches > 0) || (delay == DELAY_HOLD) ||
           ((delay == DELAY_BRIEF) && !mlx5_qp(qp)->lacks_answer &&
            rc_is_clear(qp));
}

/* Go on past a WQE that cannot complete yet. */
static void leave_open(qp_t *qp, const wqe_t *wqe, const attempt_t *attempt,
                       outcome_t outcome)
{
    mlx5_qp_t *state = mlx5_qp(qp);

    state->started += wqe->blocks;
    state->is_counted = false;
    state->open_psns += wqe->packets;
    state->open_fetches += wqe_fetches(wqe);
    state->deferred_fetches += attempt->is_deferred;
    state->lacks_answer |= (outcome != SUCCESS);
    if (attempt->is_answered) {
        state->acked_psns = state->open_psns;
    }
}

/*
 * Start the next WQE, unless it must wait. What follows a deferred read or
 * atomic, or a request that got no answer, runs but does not complete.
 */
static bool start_next(qp_t *qp)
{
    mlx5_qp_t *state  = mlx5_qp(qp);
    attempt_t attempt = {.psn       = qp->send_psn,
                         .room      = window_room(qp),
                         .is_oldest = (state->started == state->completed)};
    cqe_t cqe         = {0};
    outcome_t outcome;
    wqe_t wqe;

    if ((state->started == state->rung) || (state->syndrome != SUCCESS)) {
        return false;
    }

    wqe_read(qp, state->started, &wqe);
    if (must_wait(qp, &wqe, state->open_fetches)) {
        return false;
    }

    if (is_strong(&wqe)) {
        writes_settle();
    }

    outcome = wqe_decode(qp, &wqe);
    if (!state->is_counted) {
        state->is_counted = true;
        count(qp, &wqe);
        outcome = (outcome == SUCCESS) ? injected_error(qp) : outcome;
    }

    if (outcome == SUCCESS) {
        attempt.is_deferred = wqe_fetches(&wqe) && defers_fetches(qp);
        outcome             = execute(qp, &wqe, &cqe, &attempt);
    }

    if ((outcome == SUCCESS) || (is_silence(outcome) && attempt.is_passed)) {
        qp->send_psn   = (qp->send_psn + wqe.packets) & PSN_MASK;
        qp->psns_ahead = 0;
        if ((outcome != SUCCESS) || !attempt.is_oldest || attempt.is_deferred) {
            state->stall = 0;
            leave_open(qp, &wqe, &attempt, outcome);
            return true;
        }
    } else if (is_silence(outcome)) {
        look_ahead(qp);
    } else if (attempt.is_answered) {
        state->acked_psns = state->open_psns;
    }

    outcome = retry_apply(qp, outcome, attempt.is_oldest);
    if (outcome < SUCCESS) {
        return false;
    } else if (attempt.is_oldest) {
        complete(qp, &wqe, &cqe, outcome);
    } else {
        state->syndrome = outcome;
    }
    return true;
}

/* Get the answer to the oldest open WQE, if a later one's did not cover it. */
static outcome_t settle(qp_t *qp, wqe_t *wqe, cqe_t *cqe)
{
    mlx5_qp_t *state = mlx5_qp(qp);
    bool is_deferred = wqe_fetches(wqe) &&
                       (state->deferred_fetches == state->open_fetches);
    attempt_t attempt = {.psn  = (qp->send_psn - state->open_psns) & PSN_MASK,
                         .room = 1,
                         .is_oldest = true,
                         .is_repeat = !is_deferred};
    outcome_t outcome;

    if (is_deferred && (CONFIG(qp)->defer_reads == DELAY_HOLD)) {
        return WAIT_FOR_NETWORK;
    }

    outcome = wqe_decode(qp, wqe);
    if ((outcome == SUCCESS) && !wqe_fetches(wqe) &&
        (wqe->packets <= state->acked_psns)) {
        state->silent_since = 0;
        return SUCCESS;
    } else if (outcome == SUCCESS) {
        outcome = rc_execute(qp, wqe, cqe, &attempt);
    }

    state->deferred_fetches -= is_deferred && attempt.is_passed;
    return retry_apply(qp, outcome, true);
}

/* Complete the oldest WQE that start_next() left, unless it must wait. */
static bool finish_oldest(qp_t *qp)
{
    mlx5_qp_t *state  = mlx5_qp(qp);
    outcome_t outcome = state->syndrome;
    cqe_t cqe         = {0};
    wqe_t wqe;

    if ((state->completed == state->started) && (outcome == SUCCESS)) {
        return false;
    }

    wqe_read(qp, state->completed, &wqe);
    if (state->completed != state->started) {
        outcome = settle(qp, &wqe, &cqe);
        if (outcome < SUCCESS) {
            return false;
        }

        state->open_psns -= wqe.packets;
        state->acked_psns -= MIN(state->acked_psns, wqe.packets);
        state->open_fetches -= wqe_fetches(&wqe);
    }

    complete(qp, &wqe, &cqe, outcome);
    state->lacks_answer &= (state->completed != state->started);
    return true;
}

bool sq_run(qp_t *qp, unsigned *work_p)
{
    mlx5_qp_t *state  = mlx5_qp(qp);
    uint16_t reported = state->reported;
    cqe_t cqe;
    wqe_t wqe;

    while ((qp->state == IBV_QPS_RTS) &&
           (start_next(qp) || finish_oldest(qp))) {
        ++*work_p;
    }

    /* What was posted in the same turn did not wait for these completions. */
    if (state->reported != reported) {
        writes_settle();
    }

    while ((qp->state == IBV_QPS_ERR) && (state->completed != state->rung)) {
        state->started = state->completed;
        wqe_read(qp, state->completed, &wqe);
        complete(qp, &wqe, &cqe, SYNDROME(WR_FLUSH));
        ++*work_p;
    }
    return state->completed != state->rung;
}

void sq_run_list_operations(const qp_t *sender, const srq_t *srq)
{
    unsigned work = 0;
    wqe_t wqe;

    if (!object_is_local(&srq->object) || engine_is_stepped()) {
        return;
    }

    doorbell_read_all();
    for_each_object(qp_t, qp, KIND_QP, self)
    {
        if ((qp != sender) && (qp->srq == srq->object.index) &&
            (mlx5_qp(qp)->started != mlx5_qp(qp)->rung)) {
            wqe_read(qp, mlx5_qp(qp)->started, &wqe);
            if (wqe.class == WQE_TAG) {
                sq_run(qp, &work);
            }
        }
    }
}
