/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What every layer needs from UCS, and the few helpers that UCS keeps private.
 */

#ifndef UCT_MONARCH_UCX_UTIL_H_
#define UCT_MONARCH_UCX_UTIL_H_

#include "ucx/abi.h"

#include <ucs/debug/log_def.h>
#include <ucs/sys/math.h>
#include <ucs/sys/string.h>
#include <ucs/type/param.h>

#include <alloca.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* UCS_STRING_BUFFER_ONSTACK is installed, but this, which it uses, is not. */
#ifndef ucs_alloca
#define ucs_alloca alloca
#endif

#ifndef ENABLE_ASSERT
#define ENABLE_ASSERT 0
#endif

/* UCS does not install these. None of them is on a data path. */
#define ucs_assertv(_condition, _format, ...) \
    do { \
        if (ENABLE_ASSERT && !(_condition)) { \
            ucs_fatal_error_format(__FILE__, __LINE__, __func__, \
                                   "Assertion `%s' failed" _format, \
                                   #_condition, ##__VA_ARGS__); \
        } \
    } while (0)

#define ucs_assert(_condition) ucs_assertv(_condition, "")

#define UCT_MONARCH_COLD __attribute__((cold, noinline))

#define UCT_MONARCH_CACHE_LINE 64

static UCS_F_ALWAYS_INLINE size_t uct_monarch_align_up(size_t value,
                                                       size_t power_of_2)
{
    return (value + power_of_2 - 1) & ~(power_of_2 - 1);
}

/* Seconds since some fixed moment. */
static inline double uct_monarch_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (1e-9 * (double)now.tv_nsec);
}

/* Report that one of the operations behind a completion has ended. */
static UCS_F_ALWAYS_INLINE void
uct_monarch_invoke_completion(uct_completion_t *comp, ucs_status_t status)
{
    uct_completion_update_status(comp, status);
    if (--comp->count == 0) {
        comp->func(comp);
    }
}

/* Says that an argument of an operation is too large; returns the status. */
UCT_MONARCH_COLD ucs_status_t uct_monarch_refuse(const char *what, size_t value,
                                                 size_t max);

/* Refuse a setting, by its name without the prefix. */
#define uct_monarch_bad_setting(_name, _format, ...) \
    (uct_monarch_log_bad_setting(_name, _format, ##__VA_ARGS__), \
     UCS_ERR_INVALID_PARAM)

void uct_monarch_log_bad_setting(const char *name, const char *format, ...)
        UCS_F_PRINTF(2, 3);

/*
 * Has this thread's refusals written to `text` and not to the log, until the
 * call with NULL.
 */
#define UCT_MONARCH_REFUSAL_MAX 832
void uct_monarch_catch_refusals(char *text);

/* Returns nonzero, and says so, if a setting is outside its range. */
int uct_monarch_out_of_range(const char *name, double value, double min,
                             double max);

/* The same for seconds, from 1 ms, which may also be INFINITY. */
int uct_monarch_bad_interval(const char *name, double seconds, double max);

/*
 * For memory that is registered: ibv_fork_init hides each of its pages from a
 * child, so nothing else may lie in them.
 */
void *uct_monarch_calloc_pages(size_t size, const char *name);

/* Unpredictable bits. */
uint64_t uct_monarch_random(void);

#endif
