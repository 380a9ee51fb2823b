/* SPDX-License-Identifier: BSD-3-Clause */

/* All that a transport can advertise, and how the self-test tries each. */

#ifndef MONARCH_INFO_OPERATIONS_H_
#define MONARCH_INFO_OPERATIONS_H_

#include "loopback.h"

/* The most that one operation moves: many packets, and little locked memory. */
#define TRIAL_MAX_LENGTH (64 * UCS_KBYTE)
#define TRIAL_AM_ID      7

/* One use of an operation, which must copy `source` to `target`. */
typedef struct {
    loopback_t *loop;
    uct_mem_h memh;
    uct_rkey_t rkey;
    uint8_t *source;
    uint8_t *target;
    size_t length;
    unsigned variant;
    uct_completion_t comp;
    unsigned awaited; /* callbacks, other than the completion's */
    uct_pending_req_t pending;
    struct {
        uct_tag_context_t context;
        ucs_status_t status;
        void *rendezvous;
    } tag;
} trial_t;

/* Returns as the UCT call does. */
typedef ucs_status_t (*trial_post_t)(trial_t *trial);

/* Calls `post` until it has the resources, or the time is up. */
ucs_status_t trial_post(trial_t *trial, trial_post_t post);

/* Packs the source of the trial `arg`. */
size_t trial_pack(void *destination, void *arg);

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

int operation_is_advertised(const operation_t *operation,
                            const uct_iface_attr_t *attr);

/* The handler of TRIAL_AM_ID, whose argument is the trial. */
ucs_status_t
operation_receive(void *arg, void *data, size_t length, unsigned flags);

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

/*
 * Applies `atomics[trial->variant]` to the start of `target`. The operand, and
 * the value to compare with, are the first two words of `source`; what is
 * fetched goes to the second word of `target`.
 */
ucs_status_t atomic_post(trial_t *trial);

/* Does the same to `target` on the processor. */
void atomic_emulate(const trial_t *trial, uint8_t *target);

#endif
