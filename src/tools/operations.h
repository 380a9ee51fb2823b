/* SPDX-License-Identifier: BSD-3-Clause */

/* All that a transport can advertise, and how the self-test tries each. */

#ifndef MONARCH_INFO_OPERATIONS_H_
#define MONARCH_INFO_OPERATIONS_H_

#include "trial.h"

typedef struct {
    const char *name;
    uint64_t flag; /* that the iface must have */

    /* Where the iface's attributes give the longest; or 0, and `least` is. */
    size_t most_offset;
    size_t least;
    trial_post_t post;
} operation_t;

/* Ends with a NULL name. */
extern const operation_t operations[];

/* Series of operations whose order shows in the target. Ends likewise. */
extern const operation_t orderings[];

int operation_is_advertised(const operation_t *operation,
                            const uct_iface_attr_t *attr);

/*
 * Runs it at lengths from the shortest to the longest, and next to each of
 * `limits`, which end with 0. Returns whether all passed.
 */
int operation_try(trial_t *trial, const operation_t *operation,
                  const size_t *limits);

/* Runs it once, at the longest length. */
int operation_try_longest(trial_t *trial, const operation_t *operation);

/* resume.c. The endpoint has carried traffic. */

/* Returns NULL, or why this end would not resume. */
const char *resume_why_not(const trial_t *trial);

/* Returns whether operations of each kind outlive an interruption. */
int resume_try(trial_t *trial);

/* How often the connection has resumed although nobody here interrupted it. */
unsigned resume_count_unplanned(const trial_t *trial);

/* tags.c */

ucs_status_t tag_eager_short(trial_t *trial);
ucs_status_t tag_eager_bcopy(trial_t *trial);
ucs_status_t tag_eager_zcopy(trial_t *trial);
ucs_status_t tag_rndv_zcopy(trial_t *trial);
ucs_status_t tag_rndv_request(trial_t *trial);

/* atomics.c */

typedef struct {
    const char *name;
    unsigned bits;
    int is_fetching;
    uct_atomic_op_t opcode;
} atomic_t;

/* Ends with a NULL name. */
extern const atomic_t atomics[];

int atomic_is_advertised(const atomic_t *atomic, const uct_iface_attr_t *attr);

/* Returns whether it passed. */
int atomic_try(trial_t *trial, const atomic_t *atomic);

#endif
