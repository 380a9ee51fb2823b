/* SPDX-License-Identifier: BSD-3-Clause */

/* Usage: model_check [CASE]. Without a case, it lists them. */

#include "fixture.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define EXIT_SKIP 77

static struct {
    const char *name;
    void (*run)(void);
} cases[256];
static unsigned case_count;

void add_case(const char *name, void (*run)(void))
{
    CHECK(case_count < ARRAY_SIZE(cases));
    cases[case_count].name  = name;
    cases[case_count++].run = run;
}

void fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;

    fprintf(stderr, "%s:%d: failed: ", file, line);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(EXIT_FAILURE);
}

void skip(const char *reason)
{
    fprintf(stderr, "%s\n", reason);
    _exit(EXIT_SKIP);
}

void check_equal(const char *file, int line, const char *what, int64_t actual,
                 int64_t expected)
{
    if (actual != expected) {
        fail(file, line, "%s is %ld (0x%lx), not %ld (0x%lx)", what, actual,
             actual, expected, expected);
    }
}

void expect_violation(const char *file, int line, const char *rule)
{
    nicsim_violation_t violation = {.rule = "none"};

    step();
    NICSIM_HOOK(take_violation)(&violation);
    if (strcmp(violation.rule, rule) != 0) {
        fail(file, line, "the violation is %s, not %s", violation.rule, rule);
    }
}

int step(void)
{
    return NICSIM_HOOK(step)();
}

void set(const char *options)
{
    CHECK_EQUAL(NICSIM_HOOK(set)(options), 0);
}

int64_t counter(const char *name)
{
    int64_t value = NICSIM_HOOK(counter)(name);

    CHECK(value >= 0);
    return value;
}

uint64_t nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * 1000000000ul) + now.tv_nsec;
}

int main(int argc, char **argv)
{
    for (unsigned i = 0; i < case_count; ++i) {
        if (argc == 1) {
            puts(cases[i].name);
        } else if (!strcmp(argv[1], cases[i].name)) {
            CHECK(NICSIM_HOOK(step) != NULL);
            step();
            cases[i].run();
            EXPECT_VIOLATION("none");

            /* What a case has made is left for the model to reclaim. */
            _exit(EXIT_SUCCESS);
        }
    }

    CHECK(argc == 1);
    return EXIT_SUCCESS;
}
