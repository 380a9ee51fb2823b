#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The UCT tests on models of NICs that lack something, with fewer iterations.
# time-limit: 500
# shellcheck source=test/lib/gtest.sh
. "$(dirname "$0")/../lib/gtest.sh"

export MONARCH_GTEST_SCALE=0.2

slow='*many_times_over*:wrap.counters*'
# These need a ConnectX, for which also the limit on a connection's memory is set.
connectx='indirect.*:paging.*:tags.*:footprint.connected_endpoint*'
connectx+=':bond.*:path.bandwidth*:order.*:relaxed.*:adaptive.*:resume.a_nic_that_reorders*:trace.tagged*'

check_uct mlx5,devices=2,vendor=other,srq=0 monarch_v "-$slow:$connectx"

# What waits for timers is the same on the others.
slow+=':resume.*:eviction.*:survival.*:chaos.flaps_and*'
for options in inline=0,sge=1 inline=96,wr_api=0,atomics=0; do
    check_uct "mlx5,devices=2,vendor=other,$options" monarch_v "-$slow:$connectx"
done
check_uct mlx5,devices=2,vendor=other,inline=101,ud=0,link=roce monarch_v \
    "-$slow:$connectx:chaos.flaps*"

data='boundaries.*:operations.*:wrap.send_ring*:fence.*:random.*'
check_uct mlx5,bf=0,atomics=0,link=roce monarch_x "$data:connect.*:chaos.processes*"
check_uct mlx5,ud=0,inline=0,sge=1 monarch_x "$data"
UCX_MONARCH_SPLIT_READS=y MONARCH_GTEST_MODES=iface check_uct mlx5,mtu=256 monarch_v \
    "$data:cancel.*:destroy.*:chaos.processes*"
if [[ $(uname -m) == x86_64 ]]; then
    MONARCH_GTEST_MODES=iface check_uct mlx5,doorbell=trap monarch_x "$data:events.*"
fi
finish
