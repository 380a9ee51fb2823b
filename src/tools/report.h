/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The report, written as it is gathered: as indented text, or as JSON with the
 * same content. A key is NULL inside a list.
 */

#ifndef MONARCH_INFO_REPORT_H_
#define MONARCH_INFO_REPORT_H_

#include "ucx/util.h"

typedef enum {
    REPORT_OBJECT,
    REPORT_LIST,
    REPORT_ROW,  /* an object whose text is one line of values */
    REPORT_WORDS /* a list whose text is one line */
} report_kind_t;

void report_begin(int as_json);
void report_end(void);

void report_open(const char *key, report_kind_t kind);
void report_close(void);

void report_text(const char *key, const char *format, ...) UCS_F_PRINTF(2, 3);
void report_number(const char *key, double value);
void report_flag(const char *key, int value);

/* A line on the standard error, between two of the report's. */
void report_progress(const char *format, ...) UCS_F_PRINTF(1, 2);

/* Ends a text from another process, and leaves only printable ASCII in it. */
void report_make_plain(char *text, size_t size);

#endif
