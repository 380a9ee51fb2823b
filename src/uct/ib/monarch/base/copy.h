/* SPDX-License-Identifier: BSD-3-Clause */

/* Small copies, and lists of pieces. */

#ifndef UCT_MONARCH_BASE_COPY_H_
#define UCT_MONARCH_BASE_COPY_H_

#include "ucx/util.h"

/* Unless it optimizes, gcc warns of the branches that a length rules out. */
#ifdef __OPTIMIZE__
#define UCT_MONARCH_COPY_INLINE UCS_F_ALWAYS_INLINE
#else
#define UCT_MONARCH_COPY_INLINE inline
#endif

/*
 * memcpy for the few bytes of an inline message. A call would make its caller
 * save registers, which costs more than the copy.
 */
static UCT_MONARCH_COPY_INLINE void
uct_monarch_copy(void *target, const void *source, size_t length)
{
    const char *from = source;
    char *to         = target;
    size_t offset;

    if (length == 0) {
        return;
    } else if (ucs_is_constant(length) && (length <= 16)) {
        memcpy(to, from, length);
    } else if (length - 8 <= 8) {
        memcpy(to, from, 8);
        memcpy(to + length - 8, from + length - 8, 8);
    } else if (length > 64) {
        memcpy(to, from, 64);
        if (length > 128) {
            memcpy(to + 64, from + 64, 64);
            for (offset = 192; offset < length; offset += 64) {
                memcpy(to + offset - 64, from + offset - 64, 64);
                ucs_compiler_fence(); /* or the loop is turned into a call */
            }
        }

        memcpy(to + length - 64, from + length - 64, 64);
    } else if (length > 32) {
        memcpy(to, from, 32);
        memcpy(to + length - 32, from + length - 32, 32);
    } else if (length > 16) {
        memcpy(to, from, 16);
        memcpy(to + length - 16, from + length - 16, 16);
    } else if (length < 4) {
        to[0]          = from[0];
        to[length / 2] = from[length / 2];
        to[length - 1] = from[length - 1];
    } else {
        memcpy(to, from, 4);
        memcpy(to + length - 4, from + length - 4, 4);
    }
}

static UCS_F_ALWAYS_INLINE size_t uct_monarch_piece_length(const uct_iov_t *iov)
{
    return iov->length * iov->count;
}

static UCS_F_ALWAYS_INLINE size_t uct_monarch_iov_length(const uct_iov_t *iov,
                                                         size_t count)
{
    size_t length = 0;

    while (count-- > 0) {
        length += uct_monarch_piece_length(iov++);
    }

    return length;
}

/* Copies small pieces one after the other, and returns their length. */
static UCS_F_ALWAYS_INLINE size_t uct_monarch_gather(void *target,
                                                     const uct_iov_t *iov,
                                                     size_t count)
{
    size_t length = 0;

    for (; count > 0; --count, ++iov) {
        uct_monarch_copy((char *)target + length, iov->buffer,
                         uct_monarch_piece_length(iov));
        length += uct_monarch_piece_length(iov);
    }

    return length;
}

#endif
