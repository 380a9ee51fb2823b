/* SPDX-License-Identifier: BSD-3-Clause */

#include "dma.h"

#include <string.h>

static void
stage(const void *place, uint64_t ring_address, const void *value, size_t size)
{
    journal_t *journal = &fabric->journal;

    if (journal->count == ARRAY_SIZE(journal->changes)) {
        die("too many changes for one commit");
    }

    journal->changes[journal->count].offset = (char *)place - (char *)fabric;
    journal->changes[journal->count].ring_address = ring_address;
    journal->changes[journal->count].size         = size;
    memcpy(journal->changes[journal->count++].value, value, size);
}

void journal_stage(void *field, const void *value, size_t size)
{
    stage(field, 0, value, size);
}

void journal_stage_ring_byte(const object_t *owner, uint64_t address,
                             uint8_t value)
{
    stage(owner, address, &value, sizeof(value));
}

/* Death is like a signal: only the compiler's order of stores matters. */
static void set_committed(bool is_committed)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    fabric->journal.is_committed = is_committed;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

void journal_commit(void)
{
    journal_t *journal = &fabric->journal;

    set_committed(true);
    for (unsigned i = 0; i < journal->count; ++i) {
        void *place = (char *)fabric + journal->changes[i].offset;

        if (journal->changes[i].ring_address == 0) {
            memcpy(place, journal->changes[i].value, journal->changes[i].size);
        } else {
            ring_write(place, journal->changes[i].ring_address,
                       journal->changes[i].value, journal->changes[i].size);
        }
    }

    set_committed(false);
    journal->count = 0;
}

void journal_recover(void)
{
    if (fabric->journal.is_committed) {
        journal_commit();
    }
    fabric->journal.count = 0;
}
