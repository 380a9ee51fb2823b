#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The UCT tests and the chaos test on the EFA model, for each kind of instance.
# time-limit: 400
# shellcheck source=test/lib/gtest.sh
. "$(dirname "$0")/../lib/gtest.sh"
require "${have_mlx5:+$have_efa}" "the model needs libmlx5 and libefa"

check_uct efa,devices=2 monarch_e '-*many_times_over*'

export MONARCH_GTEST_SCALE=0.2
check_uct efa,devices=2,rdma=read,reorder=2 monarch '-efa.*:wrap.counters*:survival.*'
check_uct efa,devices=2,rdma=none,reorder=3 monarch_e \
    '-efa.*:*many_times_over*:survival.*:resume.*'

# The first generation goes through libefa.
check_uct efa,devices=2,generation=0,reorder=4 monarch_e \
    '-efa.*:*many_times_over*:wrap.counters*'
check_uct efa,reorder=5,stragglers=10,max_rdma=4K monarch_e \
    'chaos.*:fence.*:flush.*:random.*'
finish
