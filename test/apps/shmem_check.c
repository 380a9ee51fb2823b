/* SPDX-License-Identifier: BSD-3-Clause */

/* Checks the data of OpenSHMEM's puts, gets, fence and atomic operations. */

#include "check.h"

#include <shmem.h>

#define MAX_SIZE (1ul << 20)
#define ROUNDS   20l

/* Each element's variables for atomic operations. */
typedef struct {
    long sum64;
    unsigned long bits;
    long ticket;
    long ticket_sum;
    long swapped;
    int sum32;
} counters_t;

static int me, count, left, right;

static void test_put_get(char *exposed, char *local)
{
    check_for_each_size(size, MAX_SIZE) {
        check_clear(exposed, size);
        check_fill(local, size, size + me);
        shmem_barrier_all();

        shmem_putmem(exposed, local, size, right);
        shmem_barrier_all();
        CHECK_MESSAGE(exposed, size, size + left);

        check_clear(local, size);
        shmem_getmem(local, exposed, size, right);
        CHECK_MESSAGE(local, size, size + me);
        shmem_barrier_all();
    }
}

/* Open MPI's shmem_calloc clears the memory only after its own barrier. */
static void *alloc_zeros(size_t size)
{
    void *memory = shmem_calloc(1, size);

    shmem_barrier_all();
    return memory;
}

/* A flag that is put after a fence must not arrive before the data. */
static void test_fence(char *exposed, char *local)
{
    const size_t size = 100000;
    long *flag        = alloc_zeros(sizeof(*flag));

    for (long round = 1; round <= ROUNDS; ++round) {
        check_clear(exposed, size);
        check_fill(local, size, round + me);
        shmem_barrier_all();

        shmem_putmem_nbi(exposed, local, size, right);
        shmem_fence();
        shmem_long_p(flag, round, right);
        shmem_long_wait_until(flag, SHMEM_CMP_EQ, round);
        CHECK_MESSAGE(exposed, size, round + left);
        shmem_quiet();
    }
    shmem_free(flag);
}

static void increment_by_swap(long *target)
{
    long expected, found = 0;

    do {
        expected = found;
        found = shmem_long_atomic_compare_swap(target, expected, expected + 1,
                                               0);
    } while (found != expected);
}

static void test_atomics(void)
{
    const long total     = ROUNDS * count;
    counters_t *counters = alloc_zeros(sizeof(*counters));
    long ticket;

    for (long round = 0; round < ROUNDS; ++round) {
        for (int target = 0; target < count; ++target) {
            shmem_long_atomic_add(&counters->sum64, 1l << 33, target);
            shmem_int_atomic_add(&counters->sum32, -3, target);
            shmem_ulong_atomic_or(&counters->bits, 1ul << me, target);
        }
        ticket = shmem_long_atomic_fetch_inc(&counters->ticket, 0);
        shmem_long_atomic_add(&counters->ticket_sum, ticket, 0);
        increment_by_swap(&counters->swapped);
    }
    shmem_barrier_all();

    CHECK_EQUAL(counters->sum64, total << 33);
    CHECK_EQUAL(counters->sum32, -3 * total);
    CHECK_EQUAL(counters->bits, (1ul << count) - 1);
    if (me == 0) {
        CHECK_EQUAL(counters->ticket_sum, total * (total - 1) / 2);
        CHECK_EQUAL(counters->swapped, total);
    }
    shmem_free(counters);
}

int main(void)
{
    char *exposed, *local;

    shmem_init();
    me    = shmem_my_pe();
    count = shmem_n_pes();
    CHECK((count >= 2) && (count < 64), "run 2 to 63 processes");
    left    = (me + count - 1) % count;
    right   = (me + 1) % count;
    local   = check_alloc(MAX_SIZE);
    exposed = shmem_malloc(MAX_SIZE + CHECK_GUARD);
    CHECK(exposed != NULL, "the symmetric heap is too small");

    test_put_get(exposed, local);
    test_fence(exposed, local);
    test_atomics();

    shmem_free(exposed);
    free(local);
    shmem_finalize();
    return EXIT_SUCCESS;
}
