/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Many endpoints through few queue pairs. COUNT visits go round ENDPOINTS,
 * BURST at a time, and each sends RUN messages, which are checked. A first
 * round that is not timed comes before a COUNT of more than one round.
 */

#include "pair.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    uct_pending_req_t super;
    uint32_t index;
    uint32_t sent;
    uint32_t due; /* messages that it has to have sent */
    uint32_t received;
} cost_visit_t;

static struct {
    cost_pair_t pair;
    cost_visit_t *visits;
    uint64_t received;
    unsigned waiting;
    int64_t most_qps;
} scale;

static ucs_status_t
cost_scale_receive(void *arg, void *message, size_t length, unsigned flags)
{
    uint64_t header = *(const uint64_t *)message;

    if ((length != sizeof(header)) ||
        ((header >> 32) >= scale.pair.test->endpoints) ||
        ((uint32_t)header != scale.visits[header >> 32].received++)) {
        cost_fail("message 0x%" PRIx64 " is out of order", header);
    }

    ++scale.received;
    return UCS_OK;
}

static ucs_status_t cost_scale_send(uct_pending_req_t *req)
{
    cost_visit_t *visit = (cost_visit_t *)req;
    ucs_status_t status;

    for (; visit->sent < visit->due; ++visit->sent) {
        status = uct_ep_am_short(scale.pair.links[visit->index].ep, COST_AM_ID,
                                 ((uint64_t)visit->index << 32) | visit->sent,
                                 NULL, 0);
        if (status == UCS_ERR_NO_RESOURCE) {
            return status;
        }

        cost_check(status, "uct_ep_am_short");
    }

    --scale.waiting;
    return UCS_OK;
}

static void cost_scale_progress(void)
{
    int64_t qps;

    if (cost_step() + uct_worker_progress(scale.pair.target.worker) +
                uct_worker_progress(scale.pair.initiator.worker) ==
        0) {
        sched_yield();
    }

    qps            = cost_counter("live_qps");
    scale.most_qps = (qps > scale.most_qps) ? qps : scale.most_qps;
}

static void cost_scale_visit(const cost_case_t *test, unsigned count)
{
    uint64_t total = scale.received + ((uint64_t)count * test->run);
    cost_visit_t *visit;
    unsigned i;

    for (i = 0; i < count; ++i) {
        visit = &scale.visits[i % test->endpoints];
        while ((scale.waiting == test->burst) || (visit->sent < visit->due)) {
            cost_scale_progress();
        }

        ++scale.waiting;
        visit->due += test->run;
        while ((cost_scale_send(&visit->super) != UCS_OK) &&
               (uct_ep_pending_add(scale.pair.links[visit->index].ep,
                                   &visit->super, 0) != UCS_OK)) {
        }
    }

    while (scale.received < total) {
        cost_scale_progress();
    }

    cost_side_flush(&scale.pair.initiator, &scale.pair.target);
}

void cost_scale(const cost_case_t *test)
{
    int64_t datagrams, idle_qps;
    cost_usage_t usage;
    unsigned i;

    scale.visits = cost_alloc(test->endpoints * sizeof(*scale.visits));
    for (i = 0; i < test->endpoints; ++i) {
        scale.visits[i].super.func = cost_scale_send;
        scale.visits[i].index      = i;
    }

    cost_pair_open(&scale.pair, test, cost_scale_receive);
    idle_qps = cost_counter("live_qps");
    usage    = cost_usage();
    cost_pair_connect(&scale.pair, NULL, NULL, 0);
    fputs(test->name, stdout);
    cost_print_stage("create", &usage);

    cost_scale_visit(test,
                     (test->count > test->endpoints) ? test->endpoints : 0);
    cost_print_stage("first", &usage);

    datagrams = cost_counter("wqes_ud");
    cost_scale_visit(test, test->count);
    cost_print_stage("use", &usage);
    printf(" datagrams=%" PRId64 " most_qps=%" PRId64 " rnr=%" PRId64 "\n",
           cost_counter("wqes_ud") - datagrams, scale.most_qps - idle_qps,
           cost_counter("rnr"));

    cost_pair_disconnect(&scale.pair);
    cost_pair_close(&scale.pair);
    free(scale.visits);
}
