/* SPDX-License-Identifier: BSD-3-Clause */

/* Datagrams, and what a network may do to them. */

#ifndef NICSIM_MLX5_UD_H_
#define NICSIM_MLX5_UD_H_

#include "wqe.h"

outcome_t ud_execute(qp_t *qp, const wqe_t *wqe);

/* Deliver the datagram that ud_reorder held back, if it is due. */
unsigned ud_run(void);

void ud_forget(void);

#endif
