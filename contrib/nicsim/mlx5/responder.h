/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What an RC responder does with the packets that reach it, by their PSNs. The
 * requester's process runs all of this.
 */

#ifndef NICSIM_MLX5_RESPONDER_H_
#define NICSIM_MLX5_RESPONDER_H_

#include "wqe.h"

typedef struct {
    qp_t *sender, *qp;
    wqe_t *wqe;
    uint32_t psn;     /* of its first packet */
    uint32_t packets; /* that arrived, from the first on */
    bool is_deferred; /* a read or atomic takes its PSNs, and runs later */

    /* Set by the responder. */
    bool is_passed;  /* it expects a PSN after this request's */
    uint64_t result; /* of an atomic */
} arrival_t;

/*
 * These return the answer, or WAIT_FOR_ANSWER if there is none. The first takes
 * a send or a write, and uses up the WQE's span.
 */
outcome_t responder_store(arrival_t *arrival);
outcome_t responder_fetch(arrival_t *arrival, span_t *reply);

/* Fail the QP for a request that it cannot serve. Returns `syndrome`. */
outcome_t responder_refuse(qp_t *qp, uint8_t syndrome);

/* The memory that a request names, if the responder allows that access. */
bool responder_translate(const qp_t *qp, uint32_t rkey, uint64_t address,
                         uint64_t length, uint32_t access, span_t *span);

#endif
