/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Streams of small operations, for timing. Unlike uct.c, whose own work
 * callgrind leaves out, this does next to nothing between two calls.
 */

#include "pair.h"

#include <stdio.h>
#include <string.h>

static struct {
    cost_pair_t pair;
    uint64_t *source, *target;
    uint64_t mask; /* from an operation's number to its slot */
    uint64_t sent, received;
} cost;

static ucs_status_t
cost_on_message(void *arg, void *message, size_t length, unsigned flags)
{
    memcpy(&cost.target[cost.received++ & cost.mask], message,
           sizeof(uint64_t));
    return UCS_OK;
}

static size_t cost_pack(void *target, void *arg)
{
    memcpy(target, arg, sizeof(uint64_t));
    return sizeof(uint64_t);
}

/* Defines a driver's `post`, which goes on until it is refused. */
#define COST_STREAM(_name, _is_message, _call) \
    static unsigned cost_post_##_name(uint64_t number, unsigned max) \
    { \
        uint64_t slot = number & cost.mask, first = slot, end = slot + max; \
        uct_ep_h ep    = cost.pair.links[0].ep; \
        ssize_t result = 0; \
\
        while ((slot < end) && ((result = (_call)) >= 0)) { \
            ++slot; \
        } \
\
        if ((result < 0) && (result != UCS_ERR_NO_RESOURCE)) { \
            cost_check((ucs_status_t)result, #_name); \
        } \
\
        cost.sent += (_is_message) ? (slot - first) : 0; \
        return slot - first; \
    }

COST_STREAM(am_short, 1,
            uct_ep_am_short(ep, COST_AM_ID, cost.source[slot], NULL, 0))
COST_STREAM(put_short, 0,
            uct_ep_put_short(ep, &cost.source[slot], sizeof(uint64_t),
                             (uintptr_t)&cost.target[slot], cost.pair.key.rkey))
COST_STREAM(put_bcopy, 0,
            uct_ep_put_bcopy(ep, cost_pack, &cost.source[slot],
                             (uintptr_t)&cost.target[slot], cost.pair.key.rkey))

static unsigned cost_receive(void)
{
    return uct_worker_progress(cost.pair.target.worker);
}

static unsigned cost_complete(void)
{
    return uct_worker_progress(cost.pair.initiator.worker);
}

/* The calls that find nothing would be timed, and no stream makes them. */
static unsigned cost_nothing(void)
{
    return 0;
}

static int cost_stream_is_done(void)
{
    return cost.received == cost.sent;
}

void cost_stream(const cost_case_t *test, const char *operation)
{
    cost_driver_t driver = {.receive          = cost_receive,
                            .complete         = cost_complete,
                            .receive_nothing  = cost_nothing,
                            .complete_nothing = cost_nothing,
                            .is_done          = cost_stream_is_done};
    uint64_t flag        = 0;
    cost_data_t data;

    if (!strcmp(operation, "am_short")) {
        driver.post = cost_post_am_short;
        flag        = UCT_IFACE_FLAG_AM_SHORT;
    } else if (!strcmp(operation, "put_short")) {
        driver.post = cost_post_put_short;
        flag        = UCT_IFACE_FLAG_PUT_SHORT;
    } else if (!strcmp(operation, "put_bcopy")) {
        driver.post = cost_post_put_bcopy;
        flag        = UCT_IFACE_FLAG_PUT_BCOPY;
    }

    if ((flag == 0) || (test->size != sizeof(uint64_t)) ||
        (test->endpoints != 1) || (test->burst & (test->burst - 1))) {
        cost_fail("%s: no such stream", test->name);
    }

    memset(&cost, 0, sizeof(cost));
    cost_pair_open(&cost.pair, test, cost_on_message);
    if (cost.pair.initiator.attr.cap.flags & flag) {
        data        = cost_data_create(test);
        cost.source = (uint64_t *)data.source;
        cost.target = (uint64_t *)data.target;
        cost.mask   = test->burst - 1;
        cost_pair_connect(&cost.pair, data.source, data.target, data.length);
        cost_measure(test, &driver, &data);
        cost_pair_disconnect(&cost.pair);
        cost_data_destroy(&data);
    } else {
        printf("%s unsupported=1\n", test->name);
    }

    cost_pair_close(&cost.pair);
}
