/* SPDX-License-Identifier: BSD-3-Clause */

/* With doorbell=trap: the rules for each single store to a register. */

#ifndef NICSIM_MLX5_BLUEFLAME_H_
#define NICSIM_MLX5_BLUEFLAME_H_

#include "state.h"
#include "../core/trap.h"

trap_handler_t blueflame_store;

/* Check the doorbells that the calling thread can no longer be writing. */
void blueflame_end_own_bursts(uar_t *uar);

#endif
