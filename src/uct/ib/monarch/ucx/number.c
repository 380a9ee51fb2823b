/* SPDX-License-Identifier: BSD-3-Clause */

#include "ucx/number.h"

#include <limits.h>
#include <math.h>

/* A double holds every whole number up to this one. */
#define UCT_MONARCH_MAX_EXACT 0x1p53

/*
 * Decimal or hexadecimal. After blanks the text must end, or go on with a
 * comment, which UCS leaves in a value from ucx.conf.
 */
static int
uct_monarch_read_double(const char *text, void *dest, const void *arg)
{
    char *end;
    double value = strtod(text, &end);

    if ((end == text) || (strchr("#", end[strspn(end, " \t\r\n")]) == NULL) ||
        isnan(value)) {
        return 0;
    }

    *(double *)dest = value;
    return 1;
}

/* Both 'inf' and -1 mean no limit, and give all ones. */
static int
uct_monarch_read_whole(const char *text, double max, unsigned long *value_p)
{
    double value;

    if (!uct_monarch_read_double(text, &value, NULL)) {
        return 0;
    } else if ((value == INFINITY) || (value == -1)) {
        *value_p = ULONG_MAX;
    } else if ((value >= 0) && (value <= max) && (value == floor(value))) {
        *value_p = (unsigned long)value;
    } else {
        return 0;
    }

    return 1;
}

static int uct_monarch_read_32(const char *text, double max, unsigned *dest)
{
    unsigned long value;

    if (!uct_monarch_read_whole(text, max, &value)) {
        return 0;
    }

    *dest = value;
    return 1;
}

static int uct_monarch_read_uint(const char *text, void *dest, const void *arg)
{
    return uct_monarch_read_32(text, UINT_MAX, dest);
}

static int uct_monarch_read_int(const char *text, void *dest, const void *arg)
{
    return uct_monarch_read_32(text, INT_MAX, dest);
}

static int uct_monarch_read_ulong(const char *text, void *dest, const void *arg)
{
    return uct_monarch_read_whole(text, UCT_MONARCH_MAX_EXACT, dest);
}

static int
uct_monarch_read_ulunits(const char *text, void *dest, const void *arg)
{
    if (!strcasecmp(text, UCS_VALUE_AUTO_STR)) {
        *(unsigned long *)dest = UCS_ULUNITS_AUTO;
        return 1;
    }

    return uct_monarch_read_ulong(text, dest, arg);
}

/* Without its 0x, 8001 could be in either base. 0xfffe would pass for auto. */
static int uct_monarch_read_hex(const char *text, void *dest, const void *arg)
{
    if (!strcasecmp(text, UCS_VALUE_AUTO_STR)) {
        *(unsigned *)dest = UCS_HEXUNITS_AUTO;
        return 1;
    }

    return !strncasecmp(text + strspn(text, " \t"), "0x", 2) &&
           uct_monarch_read_uint(text, dest, arg) &&
           (*(unsigned *)dest != UCS_HEXUNITS_AUTO);
}

int uct_monarch_read_time(const char *text, void *dest, const void *arg)
{
    if (!strcasecmp(text, UCS_VALUE_AUTO_STR)) {
        *(double *)dest = NAN;
        return 1;
    }

    return ucs_config_sscanf_time(text, dest, arg) && !isnan(*(double *)dest);
}

int uct_monarch_write_time(char *text, size_t max, const void *source,
                           const void *arg)
{
    return isnan(*(const double *)source) ?
                   snprintf(text, max, "%s", UCS_VALUE_AUTO_STR) :
                   ucs_config_sprintf_time(text, max, source, arg);
}

static void uct_monarch_make_strict(ucs_config_parser_t *parser)
{
    static const struct {
        __typeof__(parser->read) lax, strict;
    } types[] = {{ucs_config_sscanf_int, uct_monarch_read_int},
                 {ucs_config_sscanf_uint, uct_monarch_read_uint},
                 {ucs_config_sscanf_ulong, uct_monarch_read_ulong},
                 {ucs_config_sscanf_ulunits, uct_monarch_read_ulunits},
                 {ucs_config_sscanf_hex, uct_monarch_read_hex},
                 {ucs_config_sscanf_double, uct_monarch_read_double}};
    size_t i;

    for (i = 0; i < ucs_static_array_size(types); ++i) {
        if (parser->read == types[i].lax) {
            parser->read = types[i].strict;
        }
    }
}

/* With their terminators. */
static size_t uct_monarch_count_fields(const ucs_config_field_t *field)
{
    size_t count = 1;

    for (; field->name != NULL; ++field, ++count) {
        if (uct_monarch_is_nested(field)) {
            count += uct_monarch_count_fields(field->parser.arg);
        }
    }

    return count;
}

/* Nested tables follow their parent. Returns the end of the last one. */
static ucs_config_field_t *
uct_monarch_copy_fields(ucs_config_field_t *copy,
                        const ucs_config_field_t *table)
{
    ucs_config_field_t *end = copy;
    const void *nested;

    do {
        *end++ = *table;
    } while ((table++)->name != NULL);

    for (; copy->name != NULL; ++copy) {
        if (uct_monarch_is_nested(copy)) {
            nested           = copy->parser.arg;
            copy->parser.arg = end;
            end              = uct_monarch_copy_fields(end, nested);
        } else {
            uct_monarch_make_strict(&copy->parser);
        }
    }

    return end;
}

ucs_config_field_t *uct_monarch_strict_table(const ucs_config_field_t *table)
{
    ucs_config_field_t *copy =
            calloc(uct_monarch_count_fields(table), sizeof(*copy));

    if (copy != NULL) {
        uct_monarch_copy_fields(copy, table);
    }

    return copy;
}
