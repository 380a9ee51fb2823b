/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a doorbell costs on a stand-in for the register: non-temporal stores,
 * which pass through the write-combining buffers, and a store fence. The same
 * with ordinary stores is what a transport already pays on the model.
 */

#include "cost.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __x86_64__
#include <emmintrin.h>

/* Doorbells go to the two halves of the register in turn. */
#define COST_HALF 256

static inline __attribute__((always_inline)) int64_t
cost_ring(const cost_case_t *test, int is_combining)
{
    char *page    = cost_alloc(2 * (size_t)COST_HALF), *half;
    int64_t start = cost_now(), elapsed;
    unsigned i, offset, size = test->size;

    for (i = 0; i < test->count; ++i) {
        half = page + ((size_t)(i % 2) * COST_HALF);
        for (offset = 0; offset < size; offset += sizeof(long long)) {
            if (is_combining) {
                _mm_stream_si64((long long *)(half + offset), i);
            } else {
                *(volatile long long *)(half + offset) = i;
            }
        }

        _mm_sfence();
    }

    elapsed = cost_now() - start;
    free(page);
    return elapsed;
}

void cost_register(const cost_case_t *test)
{
    if (test->size > COST_HALF) {
        cost_fail("%s: a doorbell has at most %d bytes", test->name, COST_HALF);
    }

    printf("%s combining_ns=%" PRId64, test->name, cost_ring(test, 1));
    printf(" ordinary_ns=%" PRId64 "\n", cost_ring(test, 0));
}

#else

void cost_register(const cost_case_t *test)
{
    cost_fail("the stand-in register is for x86-64");
}

#endif
