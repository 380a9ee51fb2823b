/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Usage: mpi_passive SECONDS
 *
 * MPI's atomics, to a rank 0 that makes no call into MPI until it sees in its
 * own memory that the others have finished, or SECONDS have passed.
 */

#include "check.h"

#include <mpi.h>
#include <stddef.h>
#include <time.h>

#define ROUNDS 20

typedef struct {
    int64_t tickets64;
    int64_t sum64;
    uint64_t bits64;
    int32_t tickets32;
    int32_t sum32;
    uint32_t bits32;
    int32_t finished;
} counters_t;

#define AT(_field) 0, offsetof(counters_t, _field)

static void work(MPI_Win window, int rank)
{
    const int64_t one64 = 1, term64 = (int64_t)rank << 33;
    const int32_t one32 = 1, term32 = -rank;
    const uint64_t bit64 = 1ull << (32 + rank);
    const uint32_t bit32 = 1u << rank;
    int64_t ticket64, last64 = -1;
    int32_t ticket32, last32 = -1;

    for (int round = 0; round < ROUNDS; ++round) {
        MPI_Accumulate(&term64, 1, MPI_INT64_T, AT(sum64), 1, MPI_INT64_T,
                       MPI_SUM, window);
        MPI_Accumulate(&term32, 1, MPI_INT32_T, AT(sum32), 1, MPI_INT32_T,
                       MPI_SUM, window);
        MPI_Accumulate(&bit64, 1, MPI_UINT64_T, AT(bits64), 1, MPI_UINT64_T,
                       MPI_BOR, window);
        MPI_Accumulate(&bit32, 1, MPI_UINT32_T, AT(bits32), 1, MPI_UINT32_T,
                       MPI_BOR, window);
        MPI_Fetch_and_op(&one64, &ticket64, MPI_INT64_T, AT(tickets64), MPI_SUM,
                         window);
        MPI_Fetch_and_op(&one32, &ticket32, MPI_INT32_T, AT(tickets32), MPI_SUM,
                         window);
        MPI_Win_flush(0, window);

        CHECK((ticket64 > last64) && (ticket32 > last32) &&
                      (ticket64 < INT16_MAX) && (ticket32 < INT16_MAX),
              "tickets %lld and %d in round %d", (long long)ticket64, ticket32,
              round);
        last64 = ticket64;
        last32 = ticket32;
    }

    MPI_Fetch_and_op(&one32, &ticket32, MPI_INT32_T, AT(finished), MPI_SUM,
                     window);
    MPI_Win_flush(0, window);
}

static void watch(const volatile counters_t *counters, int others, int seconds)
{
    const int64_t rank_sum = others * (others + 1) / 2;
    const uint64_t bits    = (2u << others) - 2;
    time_t deadline        = time(NULL) + seconds;

    while (counters->finished < others) {
        CHECK(time(NULL) <= deadline, "the atomics need the target's progress");
        usleep(1000);
    }

    CHECK_EQUAL(counters->tickets64, others * ROUNDS);
    CHECK_EQUAL(counters->tickets32, others * ROUNDS);
    CHECK_EQUAL(counters->sum64, (rank_sum * ROUNDS) << 33);
    CHECK_EQUAL(counters->sum32, -rank_sum * ROUNDS);
    CHECK_EQUAL(counters->bits64, bits << 32);
    CHECK_EQUAL(counters->bits32, bits);
}

int main(int argc, char **argv)
{
    /* Without the hint, Open MPI locks, reads and writes for an accumulate. */
    static const char *const intrinsic[] = {"false", "true"};
    static counters_t counters;
    MPI_Win window;
    int rank, size;
    MPI_Info info;

    MPI_Init(&argc, &argv);
    CHECK(argc == 2, "usage: mpi_passive SECONDS");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    for (int i = 0; i < 2; ++i) {
        counters = (counters_t){0};
        MPI_Info_create(&info);
        MPI_Info_set(info, "acc_single_intrinsic", intrinsic[i]);
        MPI_Win_create(&counters, sizeof(counters), 1, info, MPI_COMM_WORLD,
                       &window);
        MPI_Info_free(&info);
        MPI_Win_lock_all(0, window);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) {
            watch(&counters, size - 1, (int)check_parse_number(argv[1]));
        } else {
            work(window, rank);
        }

        MPI_Win_unlock_all(window);
        MPI_Win_free(&window);
    }

    return MPI_Finalize();
}
