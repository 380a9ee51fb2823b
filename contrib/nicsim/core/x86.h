/* SPDX-License-Identifier: BSD-3-Clause */

/* Just enough of x86-64 to carry out a store that has faulted. */

#ifndef NICSIM_X86_H_
#define NICSIM_X86_H_

#include "trap.h"

#include <ucontext.h>

const void *x86_instruction(const ucontext_t *context);

/*
 * Fill in the store's size and bytes, and move the thread past it. False if the
 * instruction is anything but a move from a register to memory.
 */
bool x86_skip_store(ucontext_t *context, store_t *store);

#endif
