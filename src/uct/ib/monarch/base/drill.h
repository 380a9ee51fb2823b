/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Lets `monarch_info --peer` try a resume on a network that works. UCT has no
 * call for that, so the plugin exports these, for the thread of the endpoint.
 */

#ifndef UCT_MONARCH_BASE_DRILL_H_
#define UCT_MONARCH_BASE_DRILL_H_

#include <uct/api/uct.h>

/* The endpoint has carried traffic. */
typedef struct {
    /* Returns NULL, or why it would not resume, or has not. */
    const char *(*why_final)(uct_ep_h ep);

    /* Does what a time-out of its requests would. */
    void (*interrupt)(uct_ep_h ep);

    /* How often it has resumed. */
    unsigned (*count)(uct_ep_h ep);
} uct_monarch_drill_t;

extern const uct_monarch_drill_t uct_monarch_drill;

#endif
