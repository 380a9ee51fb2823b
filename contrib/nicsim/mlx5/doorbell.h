/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Doorbell registers. A store to memory tells nobody, so the model either
 * samples a page of them, or makes every store to it trap (see blueflame.h).
 */

#ifndef NICSIM_MLX5_DOORBELL_H_
#define NICSIM_MLX5_DOORBELL_H_

#include "state.h"

int method_alloc_uar(context_t *context, method_call_t *call);
int method_destroy_uar(context_t *context, method_call_t *call);

/*
 * The first eight bytes of a WQE were written. Returns its QP, if it has one.
 */
qp_t *doorbell_ring(const uar_t *uar, uint64_t value);

void doorbell_read_all(void);
bool doorbell_sweep(void);

#endif
