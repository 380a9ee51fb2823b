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
static inline bool outage_is_set(path_t path)
{
    const config_t *here  = &fabric->options.device[path.requester];
    const config_t *there = &fabric->options.device[path.responder];

    return (here->outage | here->port | here->fatal | there->outage |
            there->port | there->fatal) != 0;
}

/* OUTAGE_*, for the next packet that goes this way. */
uint64_t outage_now(path_t path, way_t way);

/* The worse of the two ways. */
uint64_t outage_either_way(path_t path);

uint32_t outage_count_packets(path_t path, way_t way, uint32_t packets);

/* Send packets. Returns how many arrive, which are the first. */
static inline uint32_t outage_pass(path_t path, way_t way, uint32_t packets)
{
    return outage_is_set(path) ? outage_count_packets(path, way, packets) :
                                 packets;
}

#endif
