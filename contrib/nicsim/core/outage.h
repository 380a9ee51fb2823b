/* SPDX-License-Identifier: BSD-3-Clause */

/* Which packets get from one device to another. */

#ifndef NICSIM_OUTAGE_H_
#define NICSIM_OUTAGE_H_

#include "fabric.h"

/* A requester's device and its responder's. */
typedef struct {
    unsigned requester, responder;
} path_t;

typedef enum {
    WAY_OUT, /* requests and datagrams */
    WAY_BACK /* acknowledgements and replies */
} way_t;

/* An outage is in force on the path, or waits for outage_after. */
bool outage_is_set(path_t path);

/* OUTAGE_*, for the next packet that goes this way. */
uint64_t outage_now(path_t path, way_t way);

/* The worse of the two ways. */
uint64_t outage_either_way(path_t path);

/* Send packets. Returns how many arrive, which are the first. */
uint32_t outage_pass(path_t path, way_t way, uint32_t packets);

#endif
