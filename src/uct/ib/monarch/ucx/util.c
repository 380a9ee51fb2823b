/* SPDX-License-Identifier: BSD-3-Clause */

#include "ucx/util.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

static __thread char *uct_monarch_refusal;

void uct_monarch_catch_refusals(char *text)
{
    uct_monarch_refusal = text;
}

void uct_monarch_log_bad_setting(const char *name, const char *format, ...)
{
    char text[768];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    if (uct_monarch_refusal != NULL) {
        ucs_snprintf_safe(uct_monarch_refusal, UCT_MONARCH_REFUSAL_MAX, "%s%s",
                          name, text);
    } else {
        ucs_error("UCX_MONARCH_%s%s", name, text);
    }
}

int uct_monarch_out_of_range(const char *name, double value, double min,
                             double max)
{
    if ((value >= min) && (value <= max)) {
        return 0;
    }

    uct_monarch_log_bad_setting(name,
                                "=%.10g is outside the allowed range, "
                                "%.10g..%.10g",
                                value, min, max);
    return 1;
}

int uct_monarch_bad_interval(const char *name, double seconds, double max)
{
    return (seconds != INFINITY) &&
           uct_monarch_out_of_range(name, seconds, 1e-3, max);
}

ucs_status_t uct_monarch_refuse(const char *what, size_t value, size_t max)
{
    ucs_error("invalid %s %zu: at most %zu is allowed", what, value, max);
    return UCS_ERR_INVALID_PARAM;
}

void *uct_monarch_calloc_pages(size_t size, const char *name)
{
    size_t page = sysconf(_SC_PAGESIZE);
    void *memory;

    return ucs_posix_memalign(&memory, page, uct_monarch_align_up(size, page),
                              name) ?
                   NULL :
                   memset(memory, 0, size);
}

uint64_t uct_monarch_random(void)
{
    uint64_t value = 0;

    if (getrandom(&value, sizeof(value), GRND_NONBLOCK) != sizeof(value)) {
        return ucs_generate_uuid((uintptr_t)&value);
    }

    return value;
}
