/* SPDX-License-Identifier: BSD-3-Clause */

/* Seeing each store that a program makes to a page of registers. */

#ifndef NICSIM_TRAP_H_
#define NICSIM_TRAP_H_

#include "fabric.h"

typedef struct {
    unsigned offset, size;
    char bytes[32];
    const char *module; /* the file that the instruction is in */
} store_t;

/* Runs under the lock, in the storing thread. The page itself is unchanged. */
typedef void trap_handler_t(uar_t *uar, const store_t *store);

/* The page's offset in its context's file must be its index, in pages. */
void trap_page(uar_t *uar, trap_handler_t *handler);

void trap_forget(const uar_t *uar);

#endif
