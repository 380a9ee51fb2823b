/* SPDX-License-Identifier: BSD-3-Clause */

/* Deadlines in a pairing heap: the earliest is at hand, and none allocates. */

#ifndef UCT_MONARCH_BASE_DEADLINE_H_
#define UCT_MONARCH_BASE_DEADLINE_H_

typedef struct uct_monarch_deadline uct_monarch_deadline_t;

struct uct_monarch_deadline {
    double when; /* infinite while it is in no heap */
    uct_monarch_deadline_t *child;
    uct_monarch_deadline_t *sibling;
    uct_monarch_deadline_t **link; /* the pointer that leads here */
};

/* Adds, moves or, if `when` is infinite, removes it. A heap is its root. */
void uct_monarch_deadline_set(uct_monarch_deadline_t **heap,
                              uct_monarch_deadline_t *deadline, double when);

#endif
