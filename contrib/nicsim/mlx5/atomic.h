/* SPDX-License-Identifier: BSD-3-Clause */

/* The arithmetic of atomics, standard and masked. */

#ifndef NICSIM_MLX5_ATOMIC_H_
#define NICSIM_MLX5_ATOMIC_H_

#include "wqe.h"

bool atomic_is_supported(const config_t *config, const wqe_t *wqe);

/*
 * Change the target, and put the bytes of the reply at `reply`. It is atomic
 * among the fabric's devices, and like a real one not against a processor.
 */
bool atomic_apply(const config_t *requester, const wqe_t *wqe,
                  const span_t *target, void *reply);

#endif
