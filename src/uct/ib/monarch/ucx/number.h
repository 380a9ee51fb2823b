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

#endif
