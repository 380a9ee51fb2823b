/* SPDX-License-Identifier: BSD-3-Clause */

/* What is wrong, each with its remedy; and what UCX logged on the way. */

#ifndef MONARCH_INFO_FINDING_H_
#define MONARCH_INFO_FINDING_H_

#include "report.h"

typedef enum {
    FINDING_ERROR, /* the plugin, a device or a port cannot be used */
    FINDING_WARNING
} finding_level_t;

/* `id` is for scripts, and is listed in the manual page. */
void finding_add(finding_level_t level, const char *id, const char *format, ...)
        UCS_F_PRINTF(3, 4);

/* Of the latest finding. Each has one. */
void finding_remedy(const char *format, ...) UCS_F_PRINTF(1, 2);

int finding_has(const char *id);

void finding_report_all(void);

/* Returns what was allocated, or ends the program. */
void *or_exit(void *memory);

/* Keeps UCX's errors, warnings and diagnostics out of the report's way. */
void log_capture(void);

void log_forget(void);

/* The first of the gravest messages since log_forget, or else `fallback`. */
const char *log_cause(const char *fallback);

/*
 * Looks for `text` in all that was ever logged. Returns a copy, good until the
 * next call, from there to the end of that message; or NULL.
 */
const char *log_find(const char *text);

/* Whether a warning, or worse, is among them. */
int log_has_warning(void);

#endif
