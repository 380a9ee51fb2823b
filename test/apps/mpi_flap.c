/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Usage: mpi_flap ROUNDS COMMAND
 *
 * A ring of checked messages, eager and rendezvous, and a sum. Half-way, with
 * messages in flight, rank 0 runs COMMAND. That is to break the network, and to
 * leave something behind that mends it.
 */

#include "check.h"

#include <mpi.h>

#define SIZES 5

int main(int argc, char **argv)
{
    static const size_t sizes[SIZES] = {8, 200, 3000, 20000, 200000};
    MPI_Request requests[2 * SIZES];
    char *out[SIZES], *in[SIZES];
    int rank, ranks, left, sum;
    size_t rounds;

    MPI_Init(&argc, &argv);
    CHECK(argc == 3, "usage: mpi_flap ROUNDS COMMAND");
    rounds = check_parse_number(argv[1]);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    left = (rank + ranks - 1) % ranks;
    for (int i = 0; i < SIZES; ++i) {
        out[i] = check_alloc(sizes[i]);
        in[i]  = check_alloc(sizes[i]);
    }

    /* One tag for all, so that a repeated message would take another's place.
     */
    for (size_t round = 0; round < rounds; ++round) {
        for (int i = 0; i < SIZES; ++i) {
            check_fill(out[i], sizes[i], (round * ranks) + rank);
            check_clear(in[i], sizes[i]);
            MPI_Irecv(in[i], (int)sizes[i], MPI_BYTE, left, 0, MPI_COMM_WORLD,
                      &requests[i]);
            MPI_Isend(out[i], (int)sizes[i], MPI_BYTE, (rank + 1) % ranks, 0,
                      MPI_COMM_WORLD, &requests[SIZES + i]);
        }

        if ((rank == 0) && (round == rounds / 2)) {
            CHECK(system(argv[2]) == 0, "'%s' failed", argv[2]);
        }

        MPI_Waitall(2 * SIZES, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < SIZES; ++i) {
            CHECK_MESSAGE(in[i], sizes[i], (round * ranks) + left);
        }

        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQUAL(sum, ranks * (ranks - 1) / 2);
    }

    if (rank == 0) {
        printf("%zu rounds of %d ranks, every byte right\n", rounds, ranks);
    }

    for (int i = 0; i < SIZES; ++i) {
        free(out[i]);
        free(in[i]);
    }

    return MPI_Finalize();
}
