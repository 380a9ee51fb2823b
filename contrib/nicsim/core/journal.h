/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A process can be killed while it changes what others depend on. Such changes
 * are staged and then committed together; if it dies in between, the next
 * holder of the lock makes either all of them or none.
 */

#ifndef NICSIM_JOURNAL_H_
#define NICSIM_JOURNAL_H_

#include "objects.h"

#include <stddef.h>

typedef struct {
    unsigned count;
    bool is_committed;
    struct {
        uint64_t offset; /* in the fabric: of the field, or of a ring's owner */
        uint64_t ring_address; /* 0 for a field */
        uint64_t size;
        char value[8];
    } changes[16];
} journal_t;

/* A field of the fabric keeps its old value until the commit. */
#define STAGE(_field, _value) \
    journal_stage(&(_field), &(__typeof__(_field)){_value}, sizeof(_field))

void journal_stage(void *field, const void *value, size_t size);
void journal_stage_ring_byte(const object_t *owner, uint64_t address,
                             uint8_t value);
void journal_commit(void);

/* After the death of the lock's holder. */
void journal_recover(void);

#endif
