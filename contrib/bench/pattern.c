/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What programs do between their messages, in real time, and how long each
 * message then waits for its doorbell. A round is a burst of short messages:
 *
 *   overlap  computes, and then waits for them
 *   halo     waits for them, and then computes
 *   window   waits for them, and for the receiver's answer
 *
 * The model must trap doorbells. It is stepped only while the sender waits, and
 * after a progress call, so that no message waits for a step.
 */

#include "pair.h"

#include <nicsim.h>

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COST_COMPUTE_NS     1000000
#define COST_LATE_NS        50000 /* makes a round late */
#define COST_WARM_UP_ROUNDS 32

/* A message's header, by which it is also found in the send ring. */
typedef struct {
    char mark[4];
    uint32_t number;
} cost_header_t;

typedef struct {
    int64_t accepted; /* when its call returned */
    int64_t rung;
} cost_times_t;

static const cost_header_t cost_first_header = {{'\xc0', 's', '\xf7', '!'}, 0};

static struct {
    const cost_case_t *test;
    cost_pair_t pair;
    cost_link_t back;
    cost_times_t *times; /* of this round's messages */
    uint32_t first;      /* the number of the first of them */
    unsigned outstanding, answers;
    int64_t deadline;
    int64_t worst, late_rounds;
} cost;

static void cost_on_doorbell(const void *block, size_t size)
{
    cost_header_t header = cost_first_header;
    const void *found = memmem(block, size - sizeof(header.number), header.mark,
                               sizeof(header.mark));
    uint32_t slot;

    if (found != NULL) {
        /* Behind another request's end, a block may have an old header. */
        memcpy(&header, found, sizeof(header));
        slot = header.number - __atomic_load_n(&cost.first, __ATOMIC_ACQUIRE);
        if ((slot < cost.test->burst) && (cost.times[slot].rung == 0)) {
            cost.times[slot].rung = cost_now();
        }
    }
}

static ucs_status_t
cost_on_message(void *arg, void *message, size_t length, unsigned flags)
{
    cost_header_t header;

    memcpy(&header, message, sizeof(header));
    if (header.number - cost.first >= cost.test->burst) {
        cost_fail("%s: message %u is not of this round", cost.test->name,
                  header.number);
    }

    --cost.outstanding;
    return UCS_OK;
}

static ucs_status_t
cost_on_answer(void *arg, void *message, size_t length, unsigned flags)
{
    --cost.answers;
    return UCS_OK;
}

static void cost_wait_once(void)
{
    unsigned work = uct_worker_progress(cost.pair.initiator.worker);

    work += uct_worker_progress(cost.pair.target.worker);
    if (work + cost_step() == 0) {
        cost_timers_advance(COST_WAIT_NS); /* of the warm-up */
        sched_yield();
    }

    if (cost_now() > cost.deadline) {
        cost_fail("%s: a round does not complete", cost.test->name);
    }
}

static void cost_send(uct_ep_h ep, uint64_t header)
{
    ucs_status_t status;

    while ((status = uct_ep_am_short(ep, COST_AM_ID, header, NULL, 0)) ==
           UCS_ERR_NO_RESOURCE) {
        cost_wait_once();
    }

    cost_check(status, "uct_ep_am_short");
}

static void cost_send_burst(void)
{
    const cost_case_t *test = cost.test;
    cost_header_t header    = cost_first_header;
    uint64_t word;
    unsigned i;

    cost.deadline    = cost_now() + COST_PATIENCE_NS;
    cost.outstanding = test->burst;
    for (i = 0; i < test->burst; ++i) {
        header.number = cost.first + i;
        memcpy(&word, &header, sizeof(word));
        cost_send(cost.pair.links[(i / test->run) % test->endpoints].ep, word);
        cost.times[i].accepted = cost_now();
    }
}

static void cost_wait(void)
{
    while (cost.outstanding + cost.answers > 0) {
        cost_wait_once();
    }
}

static void cost_compute(void)
{
    int64_t end = cost_now() + COST_COMPUTE_NS;

    while (cost_now() < end) {
    }
}

static void cost_overlap(void)
{
    cost_compute();
    cost_wait();
}

static void cost_halo(void)
{
    cost_wait();
    cost_compute();
}

static void cost_window(void)
{
    cost_wait();
    cost.answers = 1;
    cost_send(cost.back.ep, 0);
    cost_wait();
}

static void cost_round(void (*after_burst)(void))
{
    int64_t delay, worst = 0;
    unsigned i;

    cost_send_burst();
    after_burst();
    for (i = 0; i < cost.test->burst; ++i) {
        if (cost.times[i].rung == 0) {
            cost_fail("%s: no doorbell was seen for message %u",
                      cost.test->name, cost.first + i);
        }

        delay = cost.times[i].rung - cost.times[i].accepted;
        worst = (delay > worst) ? delay : worst;
    }

    cost.worst = (worst > cost.worst) ? worst : cost.worst;
    cost.late_rounds += (worst > COST_LATE_NS);
    __atomic_fetch_add(&cost.first, cost.test->burst, __ATOMIC_RELEASE);
    memset(cost.times, 0, cost.test->burst * sizeof(*cost.times));
}

void cost_pattern(const cost_case_t *test, const char *pattern)
{
    void (*after_burst)(void) = NULL;
    int64_t doorbells;
    unsigned i;

    if (!strcmp(pattern, "overlap")) {
        after_burst = cost_overlap;
    } else if (!strcmp(pattern, "halo")) {
        after_burst = cost_halo;
    } else if (!strcmp(pattern, "window")) {
        after_burst = cost_window;
    }

    if ((after_burst == NULL) || (test->size != sizeof(cost_header_t))) {
        cost_fail("%s: no such pattern", test->name);
    }

    cost.test  = test;
    cost.times = cost_alloc(test->burst * sizeof(*cost.times));
    cost_pair_open(&cost.pair, test, cost_on_message);
    COST_CHECK(uct_iface_set_am_handler(cost.pair.initiator.iface, COST_AM_ID,
                                        cost_on_answer, NULL, 0));
    cost_pair_connect(&cost.pair, NULL, NULL, 0);
    cost.back = cost_link_create(&cost.pair.target, &cost.pair.initiator);
    NICSIM_HOOK(watch)(cost_on_doorbell);

    /* Without computing, so that a transport learns nothing of the pattern. */
    cost_timers_start();
    for (i = 0; i < COST_WARM_UP_ROUNDS; ++i) {
        cost_round(cost_window);
    }

    cost_timers_stop();
    cost.worst = cost.late_rounds = 0;
    doorbells                     = cost_counter("doorbells");
    for (i = 0; i < test->count; i += test->burst) {
        cost_round(after_burst);
    }

    printf("%s doorbells=%" PRId64 " worst_ns=%" PRId64 " late_rounds=%" PRId64
           "\n",
           test->name, cost_counter("doorbells") - doorbells, cost.worst,
           cost.late_rounds);

    NICSIM_HOOK(watch)(NULL);
    cost_pair_disconnect(&cost.pair);
    cost_link_destroy(&cost.back);
    cost_pair_close(&cost.pair);
    free(cost.times);
}
