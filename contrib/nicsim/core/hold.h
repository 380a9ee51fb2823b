/* SPDX-License-Identifier: BSD-3-Clause */

/* The option hold_call: a call into the kernel that takes as long as a test
 * wants. */

#ifndef NICSIM_HOLD_H_
#define NICSIM_HOLD_H_

#include <infiniband/verbs.h>

/* Returns once the option does not name this call, which is a HOLD_ value. */
void hold_call(struct ibv_context *context, unsigned call);

#endif
