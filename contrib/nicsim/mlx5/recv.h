/* SPDX-License-Identifier: BSD-3-Clause */

/* Receive queues, shared or not. The sender's process runs all of this. */

#ifndef NICSIM_MLX5_RECV_H_
#define NICSIM_MLX5_RECV_H_

#include "cq.h"

int srq_create(srq_t *srq, const command_t *command);

uint32_t recv_posted(const object_t *qp_or_srq);
bool recv_is_ready(qp_t *qp);
cq_t *recv_cq(const qp_t *qp);

/*
 * Use up a receive for a message, and complete it with a CQE that the caller
 * has begun. `payload` is NULL if the message has none to place. Returns what
 * the sender learns.
 */
outcome_t
recv_deliver(qp_t *qp, cqe_t *cqe, uint8_t opcode, const span_t *payload);

/*
 * The same for some packets of a message, which go at `offset`. The QP holds
 * the receive from the first packet to the last.
 */
outcome_t recv_deliver_part(qp_t *qp, cqe_t *cqe, uint8_t opcode,
                            const span_t *payload, uint64_t offset,
                            bool is_last);

/* Use up a receive for a message that failed, and fail the QP. */
outcome_t recv_refuse(qp_t *qp, uint8_t syndrome);

/* A QP that fails may be in the middle of a message. */
void recv_hold_entry(qp_t *qp);

/* For a QP in the error state. True if its last event is still to come. */
bool recv_flush(qp_t *qp, unsigned *work_p);

#endif
