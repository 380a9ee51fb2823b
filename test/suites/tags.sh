#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Everything else with tag matching switched on, on the ConnectX model. The
# tests of tag matching itself are part of monarch_gtest.
# time-limit: 200
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"

enable=UCX_MONARCH_TM_ENABLE=y
both_ways='tags_matched > 0 && tags_unexpected > 0'

for transport in "${rc_transports[@]}"; do
    check_job "$transport: UCP" mlx5 "$transport" "$both_ways" "$enable" \
        ucp_check --max-size 300000 --rounds 4 "${ucp_cases[@]}"
    if [[ -n $mpi_prefix ]]; then
        # With no threshold, UCP hands the NIC even the smallest receive.
        check_job "$transport: Open MPI, 4 ranks" mlx5 "$transport" \
            "$both_ways" "$enable" UCX_TM_THRESH=0 launch mpi 4 mpi_check 1048576 10
    else
        skip "$transport: Open MPI" "configured without Open MPI"
    fi
done

check_gtest "with tag matching" on mlx5 "$enable" monarch_gtest \
    --gtest_filter='boundaries.*/monarch_?/*:messages.*/monarch_?/*:descriptors.*/monarch_?/*:random.*/monarch_?/*/iface:flush.*/monarch_?/*/ep:control_calls.*/monarch_x/*/iface'
finish
