/* SPDX-License-Identifier: BSD-3-Clause */

/* The processes of a fabric, and the end of their objects. */

#ifndef NICSIM_PROCESS_H_
#define NICSIM_PROCESS_H_

#include "fabric.h"

/* Set `self` and start the engine, unless that is done. 0 or an errno value. */
int process_attach(void);

/* Destroy the objects of processes that have died, as the kernel would. */
void process_reap(void);

/* Wake its engine. */
void process_kick(process_t *process);

void object_destroy(object_t *object);

/* Destroy a context and all that is left in it. */
void context_destroy(context_t *context);

#endif
