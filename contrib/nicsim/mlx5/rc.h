/* SPDX-License-Identifier: BSD-3-Clause */

/* One RC request, from the requester to the responder and back. */

#ifndef NICSIM_MLX5_RC_H_
#define NICSIM_MLX5_RC_H_

#include "cq.h"
#include "wqe.h"

typedef struct {
    uint32_t psn;
    uint32_t room;    /* for packets, if nothing acknowledges them */
    bool is_oldest;   /* only that one can take its reply */
    bool is_repeat;   /* the responder has had it before */
    bool is_deferred; /* see arrival_t */

    /* Set by rc_execute(). */
    bool is_passed;   /* later requests can follow it */
    bool is_answered; /* which acknowledges all before it */
} attempt_t;

/* `cqe` is the requester's, which may come to hold the reply. */
outcome_t rc_execute(qp_t *qp, wqe_t *wqe, cqe_t *cqe, attempt_t *attempt);

/* The responder expects the next request, and no packet will be lost. */
bool rc_is_clear(const qp_t *qp);

#endif
