/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One use of an operation, which must copy `source` to `target`, and the check
 * of every byte. Over loopback one trial is both ends. Between two hosts each
 * has one, and the initiator asks the other for the target's steps.
 */

#ifndef MONARCH_INFO_TRIAL_H_
#define MONARCH_INFO_TRIAL_H_

#include "loopback.h"

/* The most that one operation moves: many packets, and little locked memory. */
#define TRIAL_MAX_LENGTH (64 * UCS_KBYTE)

/* Bytes on either side of a target that must stay as they are. */
#define TRIAL_GUARD 64
#define TRIAL_AREA  (TRIAL_MAX_LENGTH + (2 * TRIAL_GUARD))

#define TRIAL_MAX_RKEY 128
#define TRIAL_TEXT     1024

enum {
    TRIAL_AM_ID = 7,    /* each message is the whole target */
    TRIAL_STREAM_AM_ID, /* each is the next piece of it */
    TRIAL_LAST_AM_ID
};

/* What the target does. */
typedef enum {
    TRIAL_STEP_FILL,
    TRIAL_STEP_EXPECT_TAG,
    TRIAL_STEP_AWAIT_TAG, /* UCS_ERR_NO_RESOURCE: it overtook the receive */
    TRIAL_STEP_ARM,
    TRIAL_STEP_SLEEP,
    TRIAL_STEP_AWAIT, /* for `awaited` messages */
    TRIAL_STEP_LAST
} trial_step_t;

/* All that is registered. */
typedef struct {
    uint8_t source[TRIAL_AREA];
    uint8_t target[TRIAL_AREA];
} trial_memory_t;

typedef struct trial trial_t;

struct trial {
    loopback_t *loop;
    trial_memory_t *memory;
    uct_mem_h memh;
    uint8_t packed_rkey[TRIAL_MAX_RKEY];
    uct_rkey_bundle_t rkey;
    int has_rkey;
    uintptr_t distance; /* from `memory` to that of the other end */

    /* NULL over loopback. After TRIAL_STEP_AWAIT, `seen` is the other target.
     */
    ucs_status_t (*ask)(trial_t *trial, trial_step_t step);

    /* Unless it is NULL, runs once the operation is posted. */
    ucs_status_t (*meanwhile)(trial_t *trial);

    uint8_t *source;
    uint8_t *target;
    size_t length;
    unsigned seed;
    int is_equal; /* the second word of the source is the target's first */
    unsigned variant;
    uct_completion_t comp;
    unsigned awaited; /* messages */
    unsigned received;
    size_t streamed; /* bytes received */
    uct_pending_req_t pending;
    struct {
        uct_tag_context_t context;
        ucs_status_t status; /* UCS_INPROGRESS while a receive is posted */
        void *rendezvous;
    } tag;

    uint8_t initial[TRIAL_AREA];
    uint8_t expected[TRIAL_AREA];
    uint8_t seen[TRIAL_AREA];
    unsigned passed;
    unsigned interruptions;
    ucs_status_t status; /* of the latest run; UCS_OK if only bytes are wrong */
    char problem[TRIAL_TEXT];
};

/* Returns as the UCT call does. */
typedef ucs_status_t (*trial_post_t)(trial_t *trial);

/* The iface keeps pointers into the trial until it is closed. */
ucs_status_t trial_open(trial_t *trial, loopback_t *loop);

/* Also after an open that failed. */
void trial_close(trial_t *trial);

/* Names the memory of the other end, which may be the trial's own. */
ucs_status_t
trial_aim(trial_t *trial, uintptr_t memory, const uint8_t *packed_rkey);

static inline uint64_t trial_remote(const trial_t *trial, const void *local)
{
    return (uintptr_t)local + trial->distance;
}

/* Fills the memory anew. The caller then changes `expected`. */
void trial_prepare(trial_t *trial, size_t length, int is_equal);

/* Returns whether the target, with its guards, ends as expected. */
int trial_run(trial_t *trial, trial_post_t post);

/* Returns whether it is UCS_OK, and else notes the problem. */
int trial_check_status(trial_t *trial, ucs_status_t status);

/* Calls `post` until it has the resources, or the time is up. */
ucs_status_t trial_post(trial_t *trial, trial_post_t post);

/* Packs the source of the trial `arg`. */
size_t trial_pack(void *destination, void *arg);

/* Unpacks to its target. */
void trial_unpack(void *arg, const void *data, size_t length);

/* Takes a step as the target. */
ucs_status_t trial_step(trial_t *trial, trial_step_t step);

/* Has the target take it, wherever that is. */
ucs_status_t trial_at_target(trial_t *trial, trial_step_t step);

/* tags.c: the target's steps */

ucs_status_t tag_expect(trial_t *trial);
ucs_status_t tag_await(trial_t *trial);
void tag_cancel(trial_t *trial);

#endif
