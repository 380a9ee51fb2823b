/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What stands in for the device's processors: a thread in each process, which
 * runs that process's send queues and delivers its events.
 */

#ifndef NICSIM_ENGINE_H_
#define NICSIM_ENGINE_H_

#include "fabric.h"

int engine_start(void);
void engine_forget_parent(void);

/* See nicsim_step_t and nicsim_resume_t. */
unsigned engine_step(void);
void engine_resume(void);
bool engine_is_stepped(void);

/* Have the owner's engine look at the QP. */
void engine_wake_qp(qp_t *qp);
void engine_forget_qp(qp_t *qp);

/* Run one local QP and deliver its events. True if it is left waiting. */
bool engine_run_qp(qp_t *qp, unsigned *work_p);

/*
 * Whether something put off at time `since` is due, under a DELAY_* setting. A
 * brief delay lasts two milliseconds, or until the next step.
 */
bool engine_is_due(uint64_t delay, uint64_t since);

#endif
