/* SPDX-License-Identifier: BSD-3-Clause */

/* Tag matching: the list of a tag-matching SRQ, and messages that meet it. */

#ifndef NICSIM_MLX5_TAGS_H_
#define NICSIM_MLX5_TAGS_H_

#include "cq.h"
#include "wqe.h"

#define MAX_TAGS              1023
#define MAX_RENDEZVOUS_HEADER 64

bool tags_are_supported(const config_t *config);

/* A list operation, posted to a QP of the SRQ. */
outcome_t tags_execute(qp_t *qp, const wqe_t *wqe);

/* Like recv_deliver(), for a receiver with such an SRQ. */
outcome_t tags_deliver(qp_t *sender, qp_t *qp, cqe_t *cqe, uint8_t opcode,
                       const span_t *message);

void tags_release(srq_t *srq);

#endif
