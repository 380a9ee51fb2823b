/* SPDX-License-Identifier: BSD-3-Clause */

/* Numeric settings, read as they were meant or not at all. */

#ifndef UCT_MONARCH_UCX_NUMBER_H_
#define UCT_MONARCH_UCX_NUMBER_H_

#include "ucx/util.h"

/*
 * UCS stops at the first character that is no decimal digit, so that 0x6a is 0
 * and 4k is 4. Returns a copy of a table, and of those nested in it, whose
 * numeric types read the whole text; or NULL. The copy is never freed.
 */
ucs_config_field_t *uct_monarch_strict_table(const ucs_config_field_t *table);

static inline int uct_monarch_is_nested(const ucs_config_field_t *field)
{
    return field->parser.read == ucs_config_sscanf_table;
}

/* Like UCS_CONFIG_TYPE_TIME, but it also takes 'auto', which gives NAN. */
#define UCT_MONARCH_CONFIG_TYPE_TIME_AUTO \
    { \
        .read = uct_monarch_read_time, .write = uct_monarch_write_time, \
        .clone = ucs_config_clone_double, .release = ucs_config_release_nop, \
        .help = ucs_config_help_generic, .doc = ucs_config_doc_nop, \
        .arg = "time value: <number>[m|s|ms|us|ns], \"inf\", or \"auto\"" \
    }

int uct_monarch_read_time(const char *text, void *dest, const void *arg);
int uct_monarch_write_time(char *text, size_t max, const void *source,
                           const void *arg);

#endif
