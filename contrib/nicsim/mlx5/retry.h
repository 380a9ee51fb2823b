/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An RC requester's timers. The model tries again at every turn, and these say
 * when a device would give up: they return the outcome, or that error.
 */

#ifndef NICSIM_MLX5_RETRY_H_
#define NICSIM_MLX5_RETRY_H_

#include "state.h"

static inline bool is_silence(outcome_t outcome)
{
    return (outcome == WAIT_FOR_ANSWER) || (outcome == WAIT_FOR_NETWORK);
}

/* Only the oldest request that has not completed can time out. */
outcome_t retry_apply(qp_t *qp, outcome_t outcome, bool is_oldest);

#endif
