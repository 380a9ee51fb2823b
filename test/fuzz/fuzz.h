/* SPDX-License-Identifier: BSD-3-Clause */

/* What libFuzzer calls, and how a target reads its input. */

#ifndef FUZZ_H_
#define FUZZ_H_

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(_condition) \
    do { \
        if (!(_condition)) { \
            fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, \
                    #_condition); \
            abort(); \
        } \
    } while (0)

typedef struct {
    const uint8_t *next;
    size_t left;
} fuzz_input_t;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Zero once the input is used up. */
static inline uint8_t fuzz_byte(fuzz_input_t *input)
{
    if (input->left == 0) {
        return 0;
    }

    --input->left;
    return *input->next++;
}

/* A block of exactly this size, so that AddressSanitizer guards its end. */
static inline void *fuzz_block(fuzz_input_t *input, size_t size)
{
    uint8_t *block = malloc(size);
    size_t i;

    REQUIRE(block != NULL);
    for (i = 0; i < size; ++i) {
        block[i] = fuzz_byte(input);
    }

    return block;
}

/* Changes a few bytes of something good, and so gets past the first checks. */
static inline void fuzz_spoil(fuzz_input_t *input, void *block, size_t size)
{
    unsigned changes, offset;

    for (changes = fuzz_byte(input) % 8; changes > 0; --changes) {
        offset = fuzz_byte(input) % size;
        ((uint8_t *)block)[offset] ^= fuzz_byte(input);
    }
}

#endif
