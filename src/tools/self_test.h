/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef MONARCH_INFO_SELF_TEST_H_
#define MONARCH_INFO_SELF_TEST_H_

#include "loopback.h"

typedef struct {
    const char *name;
    uint64_t flag;
} connect_mode_t;

/* Ends with a NULL name. */
extern const connect_mode_t connect_modes[];

/*
 * Tries all that the iface advertises, in each way that it connects. `subject`
 * names it in findings. Returns the number of failures.
 */
unsigned self_test_run(loopback_t *loop, const char *subject);

#endif
