#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Stock ucx_perftest through the plugin, on the ConnectX model.
# time-limit: 200
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"

for transport in "${rc_transports[@]}"; do
    check_perftests mlx5 "$transport" mlx5_0:1 wqes
done
finish
