/* SPDX-License-Identifier: BSD-3-Clause */

/* The order in which a send queue's WQEs are run and completed. */

#ifndef NICSIM_MLX5_SQ_H_
#define NICSIM_MLX5_SQ_H_

#include "state.h"

/* A doorbell has covered the blocks before `end`. */
void sq_ring(qp_t *qp, uint16_t end);

/* True if a WQE is left waiting. */
bool sq_run(qp_t *qp, unsigned *work_p);

#endif
