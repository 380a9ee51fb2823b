/* SPDX-License-Identifier: BSD-3-Clause */

/* The plugin's time, which passes only when an input says so. */

#ifndef FUZZ_CLOCK_H_
#define FUZZ_CLOCK_H_

#include "base/types.h"

/* From now on the caller does the async thread's work, so inputs replay. */
void fuzz_dismiss_async_thread(uct_monarch_iface_t *iface);

/* Lets time pass until the next deadline, if there is one, and acts on it. */
void fuzz_tick(uct_monarch_iface_t *iface);

/* Runs the model and the iface until neither has work. */
void fuzz_run_until_idle(uct_monarch_iface_t *iface);

/* Ends the passive connections, and waits until no connection is left. */
void fuzz_end_connections(uct_monarch_iface_t *iface);

#endif
