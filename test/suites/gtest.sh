#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The UCT tests and the chaos test on the ConnectX model: both RC paths, in both
# connect modes.
# time-limit: 500
# shellcheck source=test/lib/gtest.sh
. "$(dirname "$0")/../lib/gtest.sh"

# 200 peers take seconds to start, so each path meets them in one mode.
check_uct mlx5,devices=2 monarch_x '-*many_times_over*/ep'
check_uct mlx5,devices=2 monarch_v '-*many_times_over*/iface'
check_uct mlx5,devices=2 monarch 'connect.*:listing.*:random.*:settings.*'
finish
