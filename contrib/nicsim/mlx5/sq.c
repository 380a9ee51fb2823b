/* SPDX-License-Identifier: BSD-3-Clause */

#include "sq.h"
#include "rc.h"
#include "tags.h"
#include "ud.h"
#include "umr.h"
#include "../core/engine.h"
#include "../core/faults.h"
#include "../core/qp.h"

#define ENDLESS_RNR_RETRY 7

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
    counters->wqes_fenced += !!(wqe->ctrl.fm_ce_se & MLX5_WQE_CTRL_FENCE);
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

/* The codes stand for 10, 20, 30, 40, 60, 80... microseconds; 0 comes last. */
static uint64_t rnr_delay(unsigned code)
{
    code = code ? code : 32;
    return (code == 1) ? MICROSECONDS(10) :
                         (MICROSECONDS((code % 2) ? 15 : 10) << (code / 2));
}

/* The model tries again at every turn, and gives up when a device would. */
static outcome_t apply_retries(qp_t *qp, outcome_t outcome)
{
    const struct ib_uverbs_modify_qp *attr = &qp->attr;
    mlx5_qp_t *state                       = mlx5_qp(qp);
    const qp_t *peer;
    uint64_t waited;

    if (outcome >= SUCCESS) {
        state->stall = 0;
        return outcome;
    }

    if (state->stall != outcome) {
        state->stall      = outcome;
        state->stalled_at = fabric_time();
        state->attempts   = 0;
        COUNTERS(qp)->rnr += (outcome == WAIT_FOR_RECEIVE);
        COUNTERS(qp)->early_sends += (outcome == WAIT_FOR_PEER);
    }

    waited = fabric_time() - state->stalled_at;
    peer   = qp_find(attr->dest_qp_num);
    ++state->attempts;
    if ((outcome == WAIT_FOR_RECEIVE) &&
        (attr->rnr_retry != ENDLESS_RNR_RETRY) &&
        (state->attempts > attr->rnr_retry) && (peer != NULL) &&
        (waited >= attr->rnr_retry * rnr_delay(peer->attr.min_rnr_timer))) {
        return SYNDROME(RNR_RETRY_EXC);
    } else if ((outcome == WAIT_FOR_PEER) && (attr->timeout != 0) &&
               (state->attempts > attr->retry_cnt) &&
               (waited >= (attr->retry_cnt + 1) * (4096ul << attr->timeout))) {
        return SYNDROME(TRANSPORT_RETRY_EXC);
    }
    return outcome;
}

static outcome_t execute(qp_t *qp, wqe_t *wqe, cqe_t *cqe)
{
    uint64_t length = wqe->local.length;
    outcome_t outcome;

    switch (wqe->class) {
    case WQE_NOP:
        return SUCCESS;
    case WQE_UMR:
        return umr_execute(qp, wqe);
    case WQE_TAG:
        return tags_execute(qp, wqe);
    default:
        outcome = (qp->type == IBV_QPT_UD) ?
                          ud_execute(qp, wqe) :
                          apply_retries(qp, rc_execute(qp, wqe, cqe));
        COUNTERS(qp)->bytes += (outcome == SUCCESS) ? length : 0;
        return outcome;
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

    if (syndrome != SUCCESS) {
        *cqe = (cqe_t){0};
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

static bool fetches(const wqe_t *wqe)
{
    return (wqe->class == WQE_READ) || (wqe->class == WQE_ATOMIC);
}

/*
 * Start the next WQE, unless it must wait. With defer_reads, reads and atomics
 * are passed over here, and whatever follows them runs but does not complete.
 */
static bool start_next(qp_t *qp)
{
    mlx5_qp_t *state = mlx5_qp(qp);
    bool is_oldest   = (state->started == state->completed);
    cqe_t cqe        = {0};
    outcome_t outcome;
    bool is_deferred;
    wqe_t wqe;

    if ((state->started == state->rung) || (state->syndrome != SUCCESS)) {
        return false;
    }

    wqe_read(qp, state->started, &wqe);
    if (!is_oldest && (wqe.ctrl.fm_ce_se & MLX5_WQE_CTRL_FENCE)) {
        return false;
    }

    outcome = wqe_decode(qp, &wqe);
    if (!state->is_counted) {
        state->is_counted = true;
        count(qp, &wqe);
        outcome = (outcome == SUCCESS) ? injected_error(qp) : outcome;
    }

    is_deferred = fetches(&wqe) &&
                  (!is_oldest || (CONFIG(qp)->defer_reads != DELAY_NONE));
    if ((outcome == SUCCESS) && !is_deferred) {
        outcome = execute(qp, &wqe, &cqe);
    }

    if (outcome < SUCCESS) {
        return false;
    } else if (is_oldest && (!is_deferred || (outcome != SUCCESS))) {
        complete(qp, &wqe, &cqe, outcome);
    } else if (outcome != SUCCESS) {
        state->syndrome = outcome;
    } else {
        state->started += wqe.blocks;
        state->is_counted = false;
    }
    return true;
}

/* Complete the oldest WQE that start_next() left, unless it must wait. */
static bool finish_oldest(qp_t *qp)
{
    mlx5_qp_t *state  = mlx5_qp(qp);
    outcome_t outcome = SUCCESS;
    cqe_t cqe         = {0};
    wqe_t wqe;

    if ((state->completed == state->started) && (state->syndrome == SUCCESS)) {
        return false;
    }

    wqe_read(qp, state->completed, &wqe);
    if (state->completed == state->started) {
        outcome = state->syndrome;
    } else if (fetches(&wqe)) {
        if (CONFIG(qp)->defer_reads == DELAY_HOLD) {
            return false;
        }
        outcome = wqe_decode(qp, &wqe);
        outcome = (outcome == SUCCESS) ? execute(qp, &wqe, &cqe) : outcome;
    }

    if (outcome >= SUCCESS) {
        complete(qp, &wqe, &cqe, outcome);
    }
    return outcome >= SUCCESS;
}

bool sq_run(qp_t *qp, unsigned *work_p)
{
    mlx5_qp_t *state = mlx5_qp(qp);
    cqe_t cqe;
    wqe_t wqe;

    while ((qp->state == IBV_QPS_RTS) &&
           (start_next(qp) || finish_oldest(qp))) {
        ++*work_p;
    }

    while ((qp->state == IBV_QPS_ERR) && (state->completed != state->rung)) {
        state->started = state->completed;
        wqe_read(qp, state->completed, &wqe);
        complete(qp, &wqe, &cqe, SYNDROME(WR_FLUSH));
        ++*work_p;
    }
    return state->completed != state->rung;
}
