/* SPDX-License-Identifier: BSD-3-Clause */

/* This process's mappings, read without stdio, which would allocate. */

#ifndef NICSIM_MAPS_H_
#define NICSIM_MAPS_H_

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t start, end, offset, inode;
    bool is_readable, is_writable, is_shared;
} mapping_t;

/* Returns true to go on. */
typedef bool mapping_visitor_t(const mapping_t *mapping, void *argument);

/* In the order of their addresses. */
void maps_visit(mapping_visitor_t *visit, void *argument);

#endif
