/* SPDX-License-Identifier: BSD-3-Clause */

/* The order in which a send queue's WQEs are run and completed. */

#ifndef NICSIM_MLX5_SQ_H_
#define NICSIM_MLX5_SQ_H_

#include "state.h"

/* A doorbell has covered the blocks before `end`. */
void sq_ring(qp_t *qp, uint16_t end);

/* True if a WQE is left waiting. */
bool sq_run(qp_t *qp, unsigned *work_p);

/*
 * A card takes up a list operation when its doorbell rings, while a message has
 * the network to cross. The model's thread sees both late, and cannot tell
 * which came first, so a message lets the SRQ's operations go ahead. In step
 * mode it does not, so that a test can have the other order.
 */
void sq_run_list_operations(const qp_t *sender, const srq_t *srq);

#endif
