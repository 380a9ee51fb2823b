/* SPDX-License-Identifier: BSD-3-Clause */

/* What quota.c keeps in an iface and in a connection. It is under the lock. */

#ifndef UCT_MONARCH_BASE_SEAT_H_
#define UCT_MONARCH_BASE_SEAT_H_

#include "ucx/queue.h"

typedef enum {
    UCT_MONARCH_SEAT_NONE,
    UCT_MONARCH_SEAT_PINNED,  /* it cannot be evicted */
    UCT_MONARCH_SEAT_WAITING, /* for a seat */
    UCT_MONARCH_SEAT_GIVEN,   /* it is about to make its queue pair */
    UCT_MONARCH_SEAT_HELD,
    UCT_MONARCH_SEAT_GOING, /* it is ending, or was asked to leave */
    UCT_MONARCH_SEAT_LATE,  /* at that, so nobody counts on it any more */
    UCT_MONARCH_SEAT_LOST,  /* to an initiator that is away; beyond the bound */
    UCT_MONARCH_SEAT_LAST
} uct_monarch_seat_place_t;

typedef struct {
    ucs_list_link_t list; /* of its role and place, oldest first */
    double since;
    uint8_t place;
    uint8_t num_pinned;
    uint8_t is_dismissed; /* by the target */
} uct_monarch_seat_t;

typedef struct {
    unsigned max_qps;
    int is_strict; /* the bound also holds for those that cannot be evicted */
    int can_evict; /* any of its connections */
    double time_left; /* seconds for which the device may refuse */
} uct_monarch_quota_params_t;

typedef struct {
    uct_monarch_quota_params_t params;
    unsigned num_pinned;
    unsigned num_spared; /* since a seat last came free */

    /* What the device has lately allowed */
    unsigned ceiling;
    double shed_at;
    double refused_since; /* 0 if its last answer was a queue pair */
    int is_paused;        /* until a seat comes free, or the next look */
    double passive_left_at;
    double next_look;
    int must_remind; /* then, those that have yet to leave */

    /* By role, active or passive, and by place */
    struct {
        ucs_list_link_t list;
        unsigned count;
    } places[2][UCT_MONARCH_SEAT_LAST];
} uct_monarch_quota_t;

#endif
