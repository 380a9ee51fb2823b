/* SPDX-License-Identifier: BSD-3-Clause */

/* One RC request, from the requester to the responder and back. */

#ifndef NICSIM_MLX5_RC_H_
#define NICSIM_MLX5_RC_H_

#include "cq.h"
#include "wqe.h"

/* `cqe` is the requester's, which may come to hold the reply. */
outcome_t rc_execute(qp_t *qp, wqe_t *wqe, cqe_t *cqe);

/* The memory that a request names, if the responder allows that access. */
bool rc_translate(const qp_t *responder, uint32_t rkey, uint64_t address,
                  uint64_t length, uint32_t access, span_t *span);

#endif
