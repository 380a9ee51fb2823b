/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Usage: mpi_check [MAX_SIZE [ROUNDS]]
 *
 * Checks the data of point-to-point, collective and one-sided MPI operations,
 * on two ranks or more. MPI's own errors are fatal by default.
 */

#include "check.h"

#include <mpi.h>
#include <stddef.h>

/* Each rank's window for atomic operations. */
typedef struct {
    int64_t sum64;
    uint64_t bits;
    double real;
    int64_t ticket;
    int64_t swapped;
    int32_t sum32;
} counters_t;

static size_t max_size = CHECK_MAX_SIZE;
static int rounds      = 20;
static int rank, ranks, left, right;

/* Room for one message from each rank. */
static char *out, *in;

static void check_received(const MPI_Status *status, size_t size, uint64_t seed)
{
    int count;

    MPI_Get_count(status, MPI_BYTE, &count);
    CHECK_EQUAL(count, size);
    CHECK_MESSAGE(in, size, seed);
}

static void test_expected(void)
{
    MPI_Request request;
    MPI_Status status;

    check_for_each_size(size, max_size) {
        check_fill(out, size, size + rank);
        check_clear(in, size);
        MPI_Irecv(in, size + CHECK_GUARD, MPI_BYTE, left, 0, MPI_COMM_WORLD,
                  &request);
        MPI_Ssend(out, size, MPI_BYTE, right, 0, MPI_COMM_WORLD);
        MPI_Wait(&request, &status);
        check_received(&status, size, size + left);
    }
}

static void test_unexpected(void)
{
    MPI_Request request;
    MPI_Status status;

    check_for_each_size(size, max_size) {
        check_fill(out, size, size + rank);
        check_clear(in, size);
        MPI_Isend(out, size, MPI_BYTE, left, 1, MPI_COMM_WORLD, &request);
        MPI_Probe(right, 1, MPI_COMM_WORLD, &status);
        MPI_Recv(in, size, MPI_BYTE, right, 1, MPI_COMM_WORLD, &status);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        check_received(&status, size, size + right);
    }
}

/* All ranks flood rank 0, which must see each one's messages in order. */
static void test_order(void)
{
    int number;

    for (int i = 0; i < (rounds * 50); ++i) {
        if (rank != 0) {
            MPI_Send(&i, 1, MPI_INT, 0, 2, MPI_COMM_WORLD);
            continue;
        }

        /* MPICH 5.0 can hang on MPI_ANY_SOURCE, even over UCX's tcp. */
        for (int source = 1; source < ranks; ++source) {
            MPI_Recv(&number, 1, MPI_INT, source, 2, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            CHECK_EQUAL(number, i);
        }
    }
}

/*
 * Messages of mixed sizes, and so of mixed protocols, meet their receives in
 * order: exact or wildcard, and posted before, while or after they arrive.
 */
static void test_matching(void)
{
    enum {
        COUNT   = 24,
        LARGEST = 40000,
        ROOM    = LARGEST + CHECK_GUARD
    };
    static const int sizes[] = {8, LARGEST, 2000, 0, 9000};
    MPI_Request requests[2 * COUNT];
    MPI_Status statuses[2 * COUNT];
    char *sent = check_alloc(COUNT * ROOM), *got = check_alloc(COUNT * ROOM);
    int count;

    for (int round = 0; round < rounds; ++round) {
        int early = (round * 7) % (COUNT + 1);

        for (int i = 0; i < COUNT; ++i) {
            check_fill(sent + (i * ROOM), sizes[i % 5], round + i);
            check_clear(got + (i * ROOM), sizes[i % 5]);
        }

        MPI_Barrier(MPI_COMM_WORLD);
        for (int step = 0; step < COUNT + early; ++step) {
            if (step < COUNT) {
                MPI_Irecv(got + (step * ROOM), ROOM, MPI_BYTE, left,
                          (step % 3) ? 3 : MPI_ANY_TAG, MPI_COMM_WORLD,
                          &requests[step]);
            }
            if (step >= early) {
                int i = step - early;

                MPI_Isend(sent + (i * ROOM), sizes[i % 5], MPI_BYTE, right, 3,
                          MPI_COMM_WORLD, &requests[COUNT + i]);
            }
        }

        MPI_Waitall(2 * COUNT, requests, statuses);
        for (int i = 0; i < COUNT; ++i) {
            MPI_Get_count(&statuses[i], MPI_BYTE, &count);
            CHECK_EQUAL(count, sizes[i % 5]);
            CHECK_MESSAGE(got + (i * ROOM), sizes[i % 5], round + i);
        }
    }

    free(sent);
    free(got);
}

static void check_broadcast(size_t size, int root)
{
    check_clear(in, size);
    if (rank == root) {
        check_fill(in, size, root);
    }
    MPI_Bcast(in, size, MPI_BYTE, root, MPI_COMM_WORLD);
    CHECK_MESSAGE(in, size, root);
}

static void check_allreduce(int count)
{
    int64_t *terms = (int64_t *)out, *sums = (int64_t *)in;

    for (int64_t i = 0; i < count; ++i) {
        terms[i] = (i + 1) * (rank + 1);
    }
    MPI_Allreduce(terms, sums, count, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    for (int64_t i = 0; i < count; ++i) {
        CHECK_EQUAL(sums[i], (i + 1) * ranks * (ranks + 1) / 2);
    }
}

/* Each rank's part ends in zeroes, which stand for its guard. */
static void check_exchanges(size_t size)
{
    const size_t part = size + CHECK_GUARD;

    memset(out, 0, part * ranks);
    for (int peer = 0; peer < ranks; ++peer) {
        check_fill(out + (peer * part), size, (rank * ranks) + peer);
    }

    MPI_Alltoall(out, part, MPI_BYTE, in, part, MPI_BYTE, MPI_COMM_WORLD);
    for (int peer = 0; peer < ranks; ++peer) {
        CHECK_MESSAGE(in + (peer * part), size, (peer * ranks) + rank);
    }

    MPI_Allgather(out + part, part, MPI_BYTE, in, part, MPI_BYTE,
                  MPI_COMM_WORLD);
    for (int peer = 0; peer < ranks; ++peer) {
        CHECK_MESSAGE(in + (peer * part), size, (peer * ranks) + 1);
    }
}

static void test_collectives(void)
{
    int root = 0;

    for (size_t size = 8; size <= (max_size / 2); size *= 8) {
        check_broadcast(size + 1, root++ % ranks);
        check_allreduce(size / sizeof(int64_t));
        check_exchanges(size - 1);
    }
}

static void test_put_get(void)
{
    char *exposed = check_alloc(max_size);
    MPI_Win window;

    MPI_Win_create(exposed, max_size + CHECK_GUARD, 1, MPI_INFO_NULL,
                   MPI_COMM_WORLD, &window);
    check_for_each_size(size, max_size) {
        check_fill(out, size, size + rank);
        check_clear(in, size);
        check_clear(exposed, size);

        MPI_Win_fence(0, window);
        MPI_Put(out, size, MPI_BYTE, right, 0, size, MPI_BYTE, window);
        MPI_Win_fence(0, window);
        CHECK_MESSAGE(exposed, size, size + left);

        MPI_Get(in, size, MPI_BYTE, right, 0, size, MPI_BYTE, window);
        MPI_Win_fence(0, window);
        CHECK_MESSAGE(in, size, size + rank);
    }
    MPI_Win_free(&window);
    free(exposed);
}

static void accumulate(MPI_Win window, int target)
{
    const int64_t term64 = (1ll << 33) + rank;
    const uint64_t bit   = 1ull << (rank % 64);
    const int32_t term32 = -3;
    const double half    = 0.5;

    MPI_Accumulate(&term64, 1, MPI_INT64_T, target, offsetof(counters_t, sum64),
                   1, MPI_INT64_T, MPI_SUM, window);
    MPI_Accumulate(&term32, 1, MPI_INT32_T, target, offsetof(counters_t, sum32),
                   1, MPI_INT32_T, MPI_SUM, window);
    MPI_Accumulate(&bit, 1, MPI_UINT64_T, target, offsetof(counters_t, bits), 1,
                   MPI_UINT64_T, MPI_BOR, window);
    MPI_Accumulate(&half, 1, MPI_DOUBLE, target, offsetof(counters_t, real), 1,
                   MPI_DOUBLE, MPI_SUM, window);
    MPI_Win_flush(target, window);
}

static int64_t take_ticket(MPI_Win window)
{
    const int64_t one = 1;
    int64_t ticket;

    MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0,
                     offsetof(counters_t, ticket), MPI_SUM, window);
    MPI_Win_flush(0, window);
    CHECK((ticket >= 0) && (ticket < (rounds * ranks)), "ticket %lld",
          (long long)ticket);
    return ticket;
}

static void increment_by_swap(MPI_Win window)
{
    int64_t expected, next, found = 0;

    do {
        expected = found;
        next     = expected + 1;
        MPI_Compare_and_swap(&next, &expected, &found, MPI_INT64_T, 0,
                             offsetof(counters_t, swapped), window);
        MPI_Win_flush(0, window);
    } while (found != expected);
}

static void test_atomics(void)
{
    const int64_t total  = (int64_t)rounds * ranks;
    counters_t *counters = check_alloc(sizeof(*counters));
    int *taken           = check_alloc(total * sizeof(*taken));
    MPI_Win window;

    MPI_Win_create(counters, sizeof(*counters), 1, MPI_INFO_NULL,
                   MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(0, window);
    for (int round = 0; round < rounds; ++round) {
        for (int target = 0; target < ranks; ++target) {
            accumulate(window, target);
        }
        ++taken[take_ticket(window)];
        increment_by_swap(window);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);

    CHECK_EQUAL(counters->sum64, (total << 33) + (total * (ranks - 1) / 2));
    CHECK_EQUAL(counters->sum32, -3 * total);
    CHECK_EQUAL(counters->bits, (ranks < 64) ? ((1ull << ranks) - 1) : ~0ull);
    CHECK_EQUAL((int64_t)(counters->real * 2), total);
    CHECK_EQUAL(counters->ticket, (rank == 0) ? total : 0);
    CHECK_EQUAL(counters->swapped, (rank == 0) ? total : 0);

    MPI_Allreduce(MPI_IN_PLACE, taken, total, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int64_t ticket = 0; ticket < total; ++ticket) {
        CHECK_EQUAL(taken[ticket], 1);
    }
    free(taken);
    free(counters);
}

static const char *only = ""; /* the start of the names of the tests to run */

static void run(const char *name, void (*test)(void))
{
    if (strncmp(name, only, strlen(only)) != 0) {
        return;
    }

    test();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        printf("%s: correct\n", name);
        fflush(stdout);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    CHECK((ranks >= 2) && (argc <= 4),
          "usage: mpirun -np 2 (or more) mpi_check [MAX_SIZE [ROUNDS [TEST]]]");
    max_size = (argc > 1) ? check_parse_number(argv[1]) : max_size;
    rounds   = (argc > 2) ? (int)check_parse_number(argv[2]) : rounds;
    only     = (argc > 3) ? argv[3] : only;
    left     = (rank + ranks - 1) % ranks;
    right    = (rank + 1) % ranks;
    out      = check_alloc((max_size + CHECK_GUARD) * ranks);
    in       = check_alloc((max_size + CHECK_GUARD) * ranks);

    run("expected messages", test_expected);
    run("unexpected messages", test_unexpected);
    run("order of messages", test_order);
    run("order of matching", test_matching);
    run("collectives", test_collectives);
    run("put and get", test_put_get);
    run("accumulate, fetch-and-op and compare-and-swap", test_atomics);

    MPI_Finalize();
    free(in);
    free(out);
    return EXIT_SUCCESS;
}
