/* SPDX-License-Identifier: BSD-3-Clause */

#include "retry.h"

#define ENDLESS_RNR_RETRY 7

/* The codes stand for 10, 20, 30, 40, 60, 80... microseconds; 0 comes last. */
static uint64_t rnr_delay(unsigned code)
{
    code = code ? code : 32;
    return (code == 1) ? MICROSECONDS(10) :
                         (MICROSECONDS((code % 2) ? 15 : 10) << (code / 2));
}

/* A time-out of 0 never ends. */
static bool has_timed_out(const qp_t *qp, uint64_t waited)
{
    return (qp->attr.timeout != 0) &&
           (waited >= (qp->attr.retry_cnt + 1) * (4096ul << qp->attr.timeout));
}

/* Unless it is asked to, the model does not spend the time. */
static outcome_t await_answer(qp_t *qp)
{
    mlx5_qp_t *state = mlx5_qp(qp);
    uint64_t now     = fabric_time();

    if (state->silent_since == 0) {
        state->silent_since = now;
    }

    if (CONFIG(qp)->timed_retries &&
        !has_timed_out(qp, now - state->silent_since)) {
        return WAIT_FOR_ANSWER;
    }

    ++COUNTERS(qp)->timeouts;
    return SYNDROME(TRANSPORT_RETRY_EXC);
}

static outcome_t await_peer(qp_t *qp, outcome_t outcome)
{
    const struct ib_uverbs_modify_qp *attr = &qp->attr;
    mlx5_qp_t *state                       = mlx5_qp(qp);
    const qp_t *peer                       = qp_find(attr->dest_qp_num);
    uint64_t waited;

    if (state->stall != outcome) {
        state->stall      = outcome;
        state->stalled_at = fabric_time();
        state->attempts   = 0;
        COUNTERS(qp)->rnr += (outcome == WAIT_FOR_RECEIVE);
        COUNTERS(qp)->early_sends += (outcome == WAIT_FOR_PEER);
    }

    waited = fabric_time() - state->stalled_at;
    ++state->attempts;
    if ((outcome == WAIT_FOR_RECEIVE) &&
        (attr->rnr_retry != ENDLESS_RNR_RETRY) &&
        (state->attempts > attr->rnr_retry) && (peer != NULL) &&
        (waited >= attr->rnr_retry * rnr_delay(peer->attr.min_rnr_timer))) {
        return SYNDROME(RNR_RETRY_EXC);
    } else if ((outcome == WAIT_FOR_PEER) &&
               (state->attempts > attr->retry_cnt) &&
               has_timed_out(qp, waited)) {
        ++COUNTERS(qp)->timeouts;
        return SYNDROME(TRANSPORT_RETRY_EXC);
    }
    return outcome;
}

outcome_t retry_apply(qp_t *qp, outcome_t outcome, bool is_oldest)
{
    mlx5_qp_t *state = mlx5_qp(qp);

    if (is_oldest && (outcome != WAIT_FOR_ANSWER)) {
        state->silent_since = 0;
    }

    if ((outcome == WAIT_FOR_RECEIVE) || (outcome == WAIT_FOR_PEER)) {
        return await_peer(qp, outcome);
    } else if (is_oldest && (outcome == WAIT_FOR_ANSWER)) {
        return await_answer(qp);
    }

    state->stall = 0;
    return outcome;
}
