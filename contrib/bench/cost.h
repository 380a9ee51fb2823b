/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * monarch_cost runs operations between two workers of one process, on a stepped
 * model. callgrind collects inside the functions named measured_*, and stops
 * again inside those named callback_*; so each of the first calls nothing but
 * UCX, and the second can check every byte for free.
 */

#ifndef MONARCH_BENCH_COST_H_
#define MONARCH_BENCH_COST_H_

#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>

/* Keeps a function, and its name, as it is written. */
#ifdef __clang__
#define COST_WHOLE __attribute__((noinline))
#else
#define COST_WHOLE __attribute__((noipa))
#endif

#define COST_PATIENCE_NS 120000000000l /* for one burst */

#define COST_CHECK(_call) cost_check(_call, #_call)

typedef struct {
    const char *transport;
    const char *device;
    const char *name; /* as it was given */
    char operation[32];
    unsigned size;      /* bytes */
    unsigned burst;     /* operations between two drains */
    unsigned endpoints; /* used in turn */
    unsigned run;       /* operations in one turn */
    unsigned count;     /* operations to warm up with, and then to measure */
} cost_case_t;

/* An API under test. Operation `number` uses slot `number % burst`. */
typedef struct {
    /* Posts up to `max` operations, and returns how many. */
    unsigned (*post)(uint64_t number, unsigned max);

    /* Each makes one progress call: on the target, and on the initiator. */
    unsigned (*receive)(void);
    unsigned (*complete)(void);

    /* The same calls under other names, for when they will find nothing. */
    unsigned (*receive_nothing)(void);
    unsigned (*complete_nothing)(void);

    /* Whether all that was posted has arrived and completed. */
    int (*is_done)(void);
} cost_driver_t;

/* What an operation carries. Each slot starts with its operation's number. */
typedef struct {
    char *source;
    char *target;
    size_t length;
} cost_data_t;

/* main.c */

__attribute__((noreturn, format(printf, 1, 2))) void
cost_fail(const char *format, ...);

void cost_check(ucs_status_t status, const char *call);
void *cost_alloc(size_t size);
int cost_step(void);
int64_t cost_counter(const char *name);

cost_data_t cost_data_create(const cost_case_t *test);
void cost_data_destroy(const cost_data_t *data);

/* Warms up, measures, and prints the model's counters. */
void cost_measure(const cost_case_t *test, const cost_driver_t *driver,
                  const cost_data_t *data);

/* timers.c */

/* What passes on the timers' clock: for an operation, and for an idle turn. */
#define COST_OPERATION_NS 25
#define COST_WAIT_NS      1000

int64_t cost_now(void); /* real nanoseconds */

/* Between these two, short timers go by cost_timers_advance alone. */
void cost_timers_start(void);
void cost_timers_stop(void);

/* Returns when the handlers of the timers that became due have run. */
void cost_timers_advance(int64_t nanoseconds);

/* So far: how many became due, and the async thread's CPU nanoseconds. */
int64_t cost_timers_ticks(void);
int64_t cost_async_time(void);

/* footprint.c */

typedef struct {
    int64_t bytes;
    int64_t pinned;
    int64_t calls;
    int64_t qps;
    int64_t nanoseconds;
} cost_usage_t;

cost_usage_t cost_usage(void);

/* Prints what has been added since `before`, and sets that to now. */
void cost_print_stage(const char *stage, cost_usage_t *before);

/* The cases, by the prefix of their operation. */
void cost_uct(const cost_case_t *test);
void cost_ucp(const cost_case_t *test);
void cost_footprint(const cost_case_t *test);
void cost_scale(const cost_case_t *test);
void cost_register(const cost_case_t *test);
void cost_stream(const cost_case_t *test, const char *operation);
void cost_pattern(const cost_case_t *test, const char *pattern);

#endif
