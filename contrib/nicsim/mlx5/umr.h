/* SPDX-License-Identifier: BSD-3-Clause */

/* Indirect keys: made through DEVX, and given their layout by a UMR WQE. */

#ifndef NICSIM_MLX5_UMR_H_
#define NICSIM_MLX5_UMR_H_

#include "wqe.h"

int method_devx_create(context_t *context, method_call_t *call);
int method_devx_destroy(context_t *context, method_call_t *call);

outcome_t umr_execute(const qp_t *qp, const wqe_t *wqe);

#endif
