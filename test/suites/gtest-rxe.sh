#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The UCT tests and the chaos test on the kernel's Soft-RoCE.
# time-limit: 850
# shellcheck source=test/lib/gtest.sh
. "$(dirname "$0")/../lib/gtest.sh"
enter_guest rxe,devices=2

export MONARCH_GTEST_SCALE=0.1 MONARCH_GTEST_TIMEOUT=60

# What depends least on the device runs here only with MONARCH_LONG=1.
filter='*'
if [[ -z ${MONARCH_LONG-} ]]; then
    filter='atomics.*:chaos.*:connect.*:credits.*:events.*:eviction.*:failure.*:fence.*'
    filter+=':flush.*:keys.*:memory.*:messages.*:operations.*:random.*:split_reads.*'
fi
MONARCH_GTEST_MODES=iface check_uct rxe monarch_v "$filter"

# The modes differ in how a connection starts and ends, and in its credits.
MONARCH_GTEST_MODES=ep check_uct rxe monarch_v \
    'connect.*:credits.*:cancel.*:destroy.*:close.*:random.*:failure.de*:peer_death.while_busy*'
finish
