/* SPDX-License-Identifier: BSD-3-Clause */

/* Showing a program the requests that each of its doorbells announces. */

#ifndef NICSIM_WATCH_H_
#define NICSIM_WATCH_H_

#include "fabric.h"

EXPORT nicsim_watch_t nicsim_watch;

/* A doorbell covers blocks `first` up to `end` of the send ring at `ring`. */
void watch_doorbell(const qp_t *qp, uint64_t ring, uint16_t first,
                    uint16_t end);

#endif
