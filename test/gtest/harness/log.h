/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * UCX's log, captured. A warning or an error that a test does not take fails
 * it.
 */

#ifndef MONARCH_TEST_LOG_H_
#define MONARCH_TEST_LOG_H_

#include "check.h"

#include <ucs/config/types.h>

void capture_log();

/* Whether the next line, if it is a warning or worse, counts as a diagnostic.
 */
void excuse_next_line(bool is_excused);

/* Remove all lines, and return those at `level` or worse. */
std::vector<std::string> take_log(ucs_log_level_t level = UCS_LOG_LEVEL_WARN);

/* All lines, diagnostics too, as one text. They stay. */
std::string peek_log();

/* Like take_log, where there must be exactly one. */
std::string
take_log_line(ucs_log_level_t level = UCS_LOG_LEVEL_WARN, where at = {});

#endif
