#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Open MPI, OpenSHMEM and MPICH through the plugin, on the ConnectX model.
# time-limit: 300
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"
require "$mpi_prefix" "configured without Open MPI"

busy='wqes_send > 50 && wqes_write > 50 && wqes_read > 100'
for transport in "${rc_transports[@]}"; do
    check_job "$transport: Open MPI, 4 ranks" mlx5 "$transport" \
        "$busy && bytes > 100 << 20" launch mpi 4 mpi_check
    if [[ -n $shmem_prefix ]]; then
        check_job "$transport: OpenSHMEM, 4 ranks" mlx5 "$transport" \
            "$busy" launch shmem 4 shmem_check
    else
        skip "$transport: OpenSHMEM" "configured without OpenSHMEM"
    fi
    if [[ -n $mpich_prefix ]]; then
        check_job "$transport: MPICH, 4 ranks" mlx5 "$transport" \
            "$busy" launch mpich 4 mpich_check 1048576 5
    else
        skip "$transport: MPICH" "configured without --with-mpich"
    fi
done

check_job "Open MPI between a ConnectX and another RoCE NIC" \
    mlx5,devices=2,link=roce,vendor@1=other,srq@1=0 monarch \
    'wqes@0 > 500 && wqes@1 > 500' RANK_DEVICES='mlx5_0:1 mlx5_1:1' \
    launch mpi 4 mpi_check 1048576 5
# Five peers would take ten queue pairs. A connection takes four datagrams or more.
check_job "Open MPI's collectives, 6 ranks with 4 queue pairs each" mlx5 monarch \
    'wqes_ud > 3 * 4 * 30' UCX_MONARCH_MAX_QPS=4 launch mpi 6 mpi_check 65536 1 collectives
check_job "Open MPI on a device without UD" mlx5,ud=0 monarch,tcp:aux \
    "$busy" UCX_NET_DEVICES=mlx5_0:1,lo launch mpi 4 mpi_check 1048576 5
finish
