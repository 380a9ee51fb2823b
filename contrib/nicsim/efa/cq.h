/* SPDX-License-Identifier: BSD-3-Clause */

/* Completion queues. */

#ifndef NICSIM_EFA_CQ_H_
#define NICSIM_EFA_CQ_H_

#include "state.h"

#define MAX_CQ_SIZE 32768

int efa_cq_create(cq_t *cq, const command_t *command);

/* Which of a CQ's rings takes a QP's completions. */
unsigned efa_cq_ring_of(uint32_t cqn, const qp_t *qp);

/* From any process. Commits what the caller has staged. */
void efa_cq_push(uint32_t cqn, const qp_t *qp, cqe_t *cqe);

/* Of this process's CQs. */
void efa_cq_read_arm_requests(void);
unsigned efa_cq_notify_all(void);

#endif
