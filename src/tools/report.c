/* SPDX-License-Identifier: BSD-3-Clause */

#include "report.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define REPORT_MAX_DEPTH 12

typedef struct {
    report_kind_t kind;
    int is_item; /* of a list */
    unsigned count;
} report_level_t;

static report_level_t levels[REPORT_MAX_DEPTH];
static int depth;
static int is_json;
static int is_line_ended; /* on a terminal, by a line of progress */

static int report_is_list(report_kind_t kind)
{
    return (kind == REPORT_LIST) || (kind == REPORT_WORDS);
}

/* Names and paths need not be UTF-8, which JSON must be. */
static void report_quote(const char *text)
{
    unsigned char c;

    putchar('"');
    while ((c = *text++) != '\0') {
        if ((c == '"') || (c == '\\')) {
            printf("\\%c", c);
        } else if ((c < ' ') || (c > '~')) {
            printf("\\u%04x", c);
        } else {
            putchar(c);
        }
    }

    putchar('"');
}

static void report_start_json(const report_level_t *level, const char *key)
{
    printf("%s\n%*s", (level->count > 0) ? "," : "", 2 * (depth + 1), "");
    if (key != NULL) {
        printf("\"%s\": ", key);
    }
}

static void report_start_text(const report_level_t *level, const char *key)
{
    if (level->kind == REPORT_ROW) {
        fputs((level->count > 0) ? "  " : " ", stdout);
    } else if (level->kind == REPORT_WORDS) {
        fputs((level->count > 0) ? ", " : " ", stdout);
    } else if (level->count > 0 || (!level->is_item && (depth > 0))) {
        printf("\n%*s", 2 * depth, "");
    } else if (level->is_item) {
        putchar(' ');
    }

    if (level->kind == REPORT_LIST) {
        putchar('-');
    } else if (level->kind == REPORT_OBJECT) {
        for (; *key != '\0'; ++key) {
            putchar((*key == '_') ? ' ' : *key);
        }

        putchar(':');
    }
}

/* Whatever was printed survives a crash of a driver. */
static void report_start(const char *key)
{
    report_level_t *level = &levels[depth];

    fflush(stdout);
    if (is_json) {
        report_start_json(level, key);
    } else {
        report_start_text(level, key);
    }

    ++level->count;
    is_line_ended = 0;
}

static void report_start_value(const char *key)
{
    report_start(key);
    if (!is_json && (levels[depth].kind <= REPORT_LIST)) {
        putchar(' ');
    }
}

void report_begin(int as_json)
{
    is_json = as_json;
    if (is_json) {
        putchar('{');
    }
}

void report_end(void)
{
    puts(is_json ? "\n}" : "");
}

void report_open(const char *key, report_kind_t kind)
{
    report_start(key);
    levels[++depth] = (report_level_t){.kind = kind, .is_item = (key == NULL)};
    if (is_json) {
        putchar(report_is_list(kind) ? '[' : '{');
    }
}

void report_close(void)
{
    const report_level_t *level = &levels[depth];

    if (is_json) {
        if (level->count > 0) {
            printf("\n%*s", 2 * depth, "");
        }

        putchar(report_is_list(level->kind) ? ']' : '}');
    } else if (level->count == 0) {
        fputs(" none", stdout);
    }

    --depth;
}

void report_text(const char *key, const char *format, ...)
{
    char text[4096];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);

    report_start_value(key);
    if (is_json) {
        report_quote(text);
    } else {
        fputs(text, stdout);
    }
}

void report_number(const char *key, double value)
{
    report_start_value(key);
    printf("%.15g", value);
}

void report_flag(const char *key, int value)
{
    static const char *const words[2][2] = {{"no", "yes"}, {"false", "true"}};

    report_start_value(key);
    fputs(words[!!is_json][!!value], stdout);
}

void report_progress(const char *format, ...)
{
    va_list args;

    fflush(stdout);
    if (!is_line_ended && isatty(STDOUT_FILENO)) {
        fputc('\n', stderr);
    }

    is_line_ended = 1;
    fputs("monarch_info: ", stderr);
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fputc('\n', stderr);
}

void report_make_plain(char *text, size_t size)
{
    for (text[size - 1] = '\0'; *text != '\0'; ++text) {
        *text = ((*text < ' ') || (*text > '~')) ? '?' : *text;
    }
}
