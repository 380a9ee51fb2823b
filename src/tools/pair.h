/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A port here, connected to a port of the peer. Both hosts make the same calls
 * in the same order, and get the same results.
 */

#ifndef MONARCH_INFO_PAIR_H_
#define MONARCH_INFO_PAIR_H_

#include "peer_link.h"

typedef struct {
    link_t *link;
    uct_md_h md;
    loopback_t loop; /* its attributes are what both ends have */
    trial_t trial;
    unsigned pings; /* that have come, and are not yet answered */
    unsigned pongs;
    unsigned idle;          /* calls of progress in a row */
    link_verdict_t verdict; /* the latest */
    int is_peers_verdict;
} pair_t;

enum {
    PAIR_PING_AM_ID = TRIAL_LAST_AM_ID,
    PAIR_PONG_AM_ID,
    PAIR_SINK_AM_ID
};

/* Those that return an int return whether the verdict is good. */

/* The verdict is UCS_ERR_UNREACHABLE if UCP would not try these two ports. */
int pair_open(pair_t *pair, link_t *link, const char *component,
              const char *transport, const char *port);

/* Also after an open that failed. */
void pair_close(pair_t *pair);

/* Each end gives its status, and both take the worse. */
int pair_agree(pair_t *pair, ucs_status_t status, const char *stage);

/* Is the other end's target until that calls pair_conclude. */
int pair_serve(pair_t *pair);

/* Sends the verdict. */
int pair_conclude(pair_t *pair);

/* Makes progress. Returns 1 now and then while nothing happens. */
int pair_spin(pair_t *pair);

/* measure.c */

/* What measures bandwidth. */
const char *measure_operation(const pair_t *pair);

int measure_run(pair_t *pair, int leads, link_figures_t *figures);

#endif
