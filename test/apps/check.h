/* SPDX-License-Identifier: BSD-3-Clause */

/* Assertions, message sizes and data patterns of the self-checking programs. */

#ifndef TEST_APPS_CHECK_H_
#define TEST_APPS_CHECK_H_

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK_MAX_SIZE (8ul << 20)

/* Bytes after a message, which its transfer must leave alone. */
#define CHECK_GUARD 64

#define CHECK(_condition, ...) \
    ((_condition) ? (void)0 : check_fail(__FILE__, __LINE__, __VA_ARGS__))

#define CHECK_EQUAL(_value, _expected) \
    check_equal(__FILE__, __LINE__, #_value, _value, _expected)

#define CHECK_MESSAGE(_buffer, _size, _seed) \
    check_message(__FILE__, __LINE__, _buffer, _size, _seed)

/* Runs no exit handler: those of MPI and UCX would wait for the peers. */
__attribute__((noreturn, format(printf, 3, 4))) static inline void
check_fail(const char *file, int line, const char *format, ...)
{
    char text[256];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    fflush(stdout);
    fprintf(stderr, "%s:%d: FAILED in process %d: %s\n", file, line, getpid(),
            text);
    _exit(EXIT_FAILURE);
}

static inline void check_equal(const char *file, int line, const char *name,
                               int64_t value, int64_t expected)
{
    if (value != expected) {
        check_fail(file, line, "%s is %lld, not %lld", name, (long long)value,
                   (long long)expected);
    }
}

/* A buffer for a message and its guard. */
static inline void *check_alloc(size_t size)
{
    void *buffer = calloc(1, size + CHECK_GUARD);

    CHECK(buffer != NULL, "no memory for %zu bytes", size);
    return buffer;
}

static inline size_t check_parse_number(const char *text)
{
    char *end;
    size_t value = strtoul(text, &end, 0);

    CHECK((end != text) && (*end == '\0'), "'%s' is not a number", text);
    return value;
}

/*
 * Steps from 0 through sizes that grow by half, most of them odd, to `max` and
 * then past it. No protocol's range is so narrow as to be missed.
 */
static inline size_t check_next_size(size_t size, size_t max)
{
    size_t next = size + (size / 2) + 1;

    return ((size < max) && (next > max)) ? max : next;
}

#define check_for_each_size(_size, _max) \
    for (size_t _size = 0; _size <= (_max); \
         _size        = check_next_size(_size, _max))

/* Has no period within a message, so that a misplaced fragment shows. */
static inline uint64_t check_word(size_t offset, uint64_t seed)
{
    uint64_t word = (offset + (seed << 32) + 1) * 0x9e3779b97f4a7c15ull;

    return word ^ (word >> 29);
}

static inline void check_fill(void *buffer, size_t size, uint64_t seed)
{
    size_t offset;
    uint64_t word;

    for (offset = 0; (size - offset) >= sizeof(word); offset += sizeof(word)) {
        word = check_word(offset, seed);
        memcpy((char *)buffer + offset, &word, sizeof(word));
    }

    word = check_word(offset, seed);
    memcpy((char *)buffer + offset, &word, size - offset);
}

/* Prepares a buffer for CHECK_MESSAGE. */
static inline void check_clear(void *buffer, size_t size)
{
    memset(buffer, 0, size + CHECK_GUARD);
}

static inline void check_message(const char *file, int line, const void *buffer,
                                 size_t size, uint64_t seed)
{
    static const char guard[CHECK_GUARD];
    const char *bytes = buffer;
    size_t offset;
    uint64_t word;

    for (offset = 0; (size - offset) >= sizeof(word); offset += sizeof(word)) {
        word = check_word(offset, seed);
        if (memcmp(bytes + offset, &word, sizeof(word)) != 0) {
            check_fail(file, line, "wrong data at %zu of %zu", offset, size);
        }
    }

    word = check_word(offset, seed);
    if (memcmp(bytes + offset, &word, size - offset) != 0) {
        check_fail(file, line, "wrong data at the end of %zu bytes", size);
    }

    if (memcmp(bytes + size, guard, sizeof(guard)) != 0) {
        check_fail(file, line, "data beyond a message of %zu bytes", size);
    }
}

#endif
