/* SPDX-License-Identifier: BSD-3-Clause */

#include "cost.h"

#include <nicsim.h>
#include <ucs/config/parser.h>
#include <valgrind/callgrind.h>

#include <inttypes.h>
#include <malloc.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COST_PAGE 4096

/* For the async thread to finish connecting, which valgrind makes slow. */
#define COST_SETTLE_MS 20

static const char *const cost_counters[] = {
        "doorbells", "doorbells_bf", "register_bytes", "cqes", "wqes", "rnr"};
#define COST_NUM_COUNTERS (sizeof(cost_counters) / sizeof(*cost_counters))

static nicsim_step_t *cost_step_hook;
static nicsim_counter_t *cost_counter_hook;

static struct {
    int64_t drains; /* of a worker, until it found nothing */
    int64_t post_ns, receive_ns, complete_ns;
} cost_totals;

void cost_fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fputs("monarch_cost: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

void cost_check(ucs_status_t status, const char *call)
{
    if (status != UCS_OK) {
        cost_fail("%s: %s", call, ucs_status_string(status));
    }
}

void *cost_alloc(size_t size)
{
    void *memory;

    if (posix_memalign(&memory, COST_PAGE, size) != 0) {
        cost_fail("out of memory");
    }

    return memset(memory, 0, size);
}

int cost_step(void)
{
    return cost_step_hook();
}

int64_t cost_counter(const char *name)
{
    return cost_counter_hook(name);
}

cost_data_t cost_data_create(const cost_case_t *test)
{
    size_t length    = (size_t)test->size * test->burst;
    cost_data_t data = {cost_alloc(length), cost_alloc(length), length};
    size_t i;

    for (i = 0; i < length; ++i) {
        data.source[i] = (char)(1 + (i % 251));
    }

    return data;
}

void cost_data_destroy(const cost_data_t *data)
{
    free(data->source);
    free(data->target);
}

/* The call that finds nothing is repeated, so that its cost can be deducted. */
static unsigned
cost_drain(unsigned (*progress)(void), unsigned (*again)(void), int64_t *time_p)
{
    int64_t start = cost_now();
    unsigned count, total = 0;

    while ((count = progress()) > 0) {
        total += count;
    }

    total += again();
    *time_p += cost_now() - start;
    ++cost_totals.drains;
    return total;
}

static unsigned cost_drain_initiator(const cost_driver_t *driver)
{
    return cost_drain(driver->complete, driver->complete_nothing,
                      &cost_totals.complete_ns);
}

static unsigned cost_turn(const cost_driver_t *driver, int64_t deadline)
{
    unsigned work = cost_step();

    if (cost_now() > deadline) {
        cost_fail("a burst does not complete");
    }

    work += cost_drain(driver->receive, driver->receive_nothing,
                       &cost_totals.receive_ns);
    return work + cost_drain_initiator(driver);
}

/*
 * Follows a run of posts. A program that waits calls progress at once, which
 * rings for what a transport holds. Only then may time pass.
 */
static void cost_pause(const cost_driver_t *driver, unsigned posted)
{
    if (posted > 0) {
        cost_drain_initiator(driver);
    }

    cost_timers_advance(posted ? ((int64_t)posted * COST_OPERATION_NS) :
                                 COST_WAIT_NS);
}

/* Posts until it is refused, and returns how many. */
static unsigned
cost_post(const cost_driver_t *driver, uint64_t first, unsigned max)
{
    int64_t start = cost_now();
    unsigned count, total = 0;

    while ((total < max) &&
           ((count = driver->post(first + total, max - total)) > 0)) {
        total += count;
    }

    cost_totals.post_ns += cost_now() - start;
    return total;
}

static void cost_burst(const cost_case_t *test, const cost_driver_t *driver,
                       const cost_data_t *data, uint64_t first)
{
    int64_t deadline = cost_now() + COST_PATIENCE_NS;
    uint64_t number, end = first + test->burst;
    unsigned posted;

    for (number = first; number < end; ++number) {
        memcpy(data->source + ((number - first) * test->size), &number,
               sizeof(number));
    }

    for (number = first; number < end; number += posted) {
        posted = cost_post(driver, number, end - number);
        cost_pause(driver, posted);
        cost_turn(driver, deadline);
    }

    for (;;) {
        if (cost_turn(driver, deadline) > 0) {
            continue;
        } else if (driver->is_done()) {
            break;
        }

        cost_pause(driver, 0);
    }

    if (memcmp(data->source, data->target, data->length) != 0) {
        cost_fail("%s: wrong data in the burst from operation %" PRIu64,
                  test->name, first);
    }

    memset(data->target, 0, data->length);
}

void cost_measure(const cost_case_t *test, const cost_driver_t *driver,
                  const cost_data_t *data)
{
    int64_t before[COST_NUM_COUNTERS], ticks, async_ns;
    uint64_t number = 0;
    size_t i;

    /* The last burst of the warm-up fills the simulated caches. */
    cost_timers_start();
    for (; number < test->count; number += test->burst) {
        if (number + test->burst == test->count) {
            poll(NULL, 0, COST_SETTLE_MS);
            CALLGRIND_START_INSTRUMENTATION;
        }

        cost_burst(test, driver, data, number);
    }

    for (i = 0; i < COST_NUM_COUNTERS; ++i) {
        before[i] = cost_counter(cost_counters[i]);
    }

    memset(&cost_totals, 0, sizeof(cost_totals));
    ticks    = cost_timers_ticks();
    async_ns = cost_async_time();
    CALLGRIND_ZERO_STATS;
    for (; number < 2ull * test->count; number += test->burst) {
        cost_burst(test, driver, data, number);
    }

    CALLGRIND_DUMP_STATS_AT(test->name);
    CALLGRIND_STOP_INSTRUMENTATION;

    printf("%s drains=%" PRId64 " post_ns=%" PRId64 " receive_ns=%" PRId64
           " complete_ns=%" PRId64 " async_ns=%" PRId64 " ticks=%" PRId64,
           test->name, cost_totals.drains, cost_totals.post_ns,
           cost_totals.receive_ns, cost_totals.complete_ns,
           cost_async_time() - async_ns, cost_timers_ticks() - ticks);
    for (i = 0; i < COST_NUM_COUNTERS; ++i) {
        printf(" %s=%" PRId64, cost_counters[i],
               cost_counter(cost_counters[i]) - before[i]);
    }

    putchar('\n');
    cost_timers_stop();
}

static void cost_parse(cost_case_t *test)
{
    unsigned *fields[] = {&test->size, &test->burst, &test->endpoints,
                          &test->run, &test->count};
    size_t i, length = strcspn(test->name, ",");
    char *rest = (char *)test->name + length;

    snprintf(test->operation, sizeof(test->operation), "%.*s", (int)length,
             test->name);
    for (i = 0; i < sizeof(fields) / sizeof(*fields); ++i) {
        *fields[i] = (*rest == ',') ? strtoul(rest + 1, &rest, 10) : 0;
        if (*fields[i] == 0) {
            cost_fail("%s: a number is missing or zero", test->name);
        }
    }

    if ((test->size < sizeof(uint64_t)) || (test->count % test->burst != 0)) {
        cost_fail("%s: SIZE is below 8, or BURST does not divide COUNT",
                  test->name);
    }
}

int main(int argc, char **argv)
{
    cost_case_t test;
    int i;

    /* Other threads' arenas would count twice: as mappings, and as heap. */
    mallopt(M_ARENA_MAX, 1);

    cost_step_hook    = NICSIM_HOOK(step);
    cost_counter_hook = NICSIM_HOOK(counter);
    if ((argc < 4) || (cost_step_hook == NULL)) {
        cost_fail("run by contrib/bench/run, on a model, with TRANSPORT DEVICE "
                  "OPERATION,SIZE,BURST,ENDPOINTS,RUN,COUNT...");
    }

    /* That check would be counted as part of the provider's calls. */
    if (NICSIM_HOOK(set)("watch_threads=0") != 0) {
        cost_fail("the model cannot stop watching threads");
    }

    for (i = 3; i < argc; ++i) {
        test = (cost_case_t){
                .transport = argv[1], .device = argv[2], .name = argv[i]};
        cost_parse(&test);
        if (!strcmp(test.operation, "footprint")) {
            cost_footprint(&test);
        } else if (!strcmp(test.operation, "scale")) {
            cost_scale(&test);
        } else if (!strcmp(test.operation, "register")) {
            cost_register(&test);
        } else if (!strncmp(test.operation, "stream_", 7)) {
            cost_stream(&test, test.operation + 7);
        } else if (!strncmp(test.operation, "pattern_", 8)) {
            cost_pattern(&test, test.operation + 8);
        } else if (!strncmp(test.operation, "ucp_", 4)) {
            cost_ucp(&test);
        } else {
            cost_uct(&test);
        }

        /* Opening an iface may need a device that runs by itself. */
        NICSIM_HOOK(resume)();
    }

    /* Only UCP would say by itself which settings nothing has read. */
    ucs_config_parser_print_env_vars_once(UCS_DEFAULT_ENV_PREFIX);
    return EXIT_SUCCESS;
}
