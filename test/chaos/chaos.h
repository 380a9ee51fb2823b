/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The chaos test: what its director and its worker processes agree on.
 *
 * Every worker has a link, which is a stream, to every worker. The test goes in
 * rounds: the director mends the links that are broken, the workers post random
 * operations and cause the faults that they were dealt, and then each sender
 * checks its links. It can do that alone, even if the target has died, since
 * what a link delivers lands in memory that all processes share.
 */

#ifndef MONARCH_TEST_CHAOS_H_
#define MONARCH_TEST_CHAOS_H_

#include "../gtest/harness/child.h"

#include <atomic>

namespace chaos
{

constexpr size_t WORKERS       = 4;
constexpr size_t STEPS         = 600; /* of one worker in one round */
constexpr size_t LINK_CAPACITY = 256 * UCS_KBYTE;

/* The receiving end of one link. */
struct landing {
    uint8_t memory[LINK_CAPACITY];
    /* Each is a 64-bit length and the bytes */
    uint8_t messages[LINK_CAPACITY];
    std::atomic<size_t> message_bytes;
};

/* Of one worker, for each sender. */
constexpr size_t SHARED_SIZE = WORKERS * sizeof(landing);

enum fault_kind {
    DEATH,       /* the worker is killed */
    BAD_ADDRESS, /* on one link, these four */
    INVALIDATE,
    CANCEL,
    DESTROY,
    QP_ERROR, /* from here on they need a model; these two hit any one link */
    REQUEST_ERROR,
    OUTAGE, /* it must break nothing */
    PORT_DOWN,
    FAULT_KINDS
};

struct fault {
    uint64_t kind;
    uint64_t step;
    uint64_t link;
};

/* A command is followed by its arguments, and answered with its results. */
enum command {
    ACCEPT,   /* sender; address, memory */
    CONNECT,  /* target, address, memory; address */
    COMPLETE, /* sender, address; 0 */
    RUN,      /* seed, count, faults; 0 */
    VERIFY,   /* ; operations, mask of the broken links, log */
    QUIT
};

} // namespace chaos

#endif
