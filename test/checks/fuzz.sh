#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# A short, seeded libFuzzer run on the parsers of addresses, handshakes and packets.
# FUZZ_SEED picks another run, and FUZZ_SCALE makes it that many times longer.
# time-limit: 200
# shellcheck source=test/lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"

fuzzers=$build/test/fuzz
case_limit=$((60 * ${FUZZ_SCALE:-1}))

# fuzz DEVICE TARGET RUNS: an input that fails is left beside the target, which
# replays it when given its name. The targets have the plugin linked in, and its
# pools are on the heap, where LeakSanitizer looks for pointers.
fuzz() {
    on "$1" -u UCX_PLUGIN_PATH UCX_HANDLE_ERRORS=none UCX_MONARCH_ALLOC=heap \
        "$fuzzers/fuzz_$2" -seed="${FUZZ_SEED:-1}" -runs=$(($3 * ${FUZZ_SCALE:-1})) \
        -max_len=128 -len_control=0 -use_value_profile=1 -timeout=20 \
        -verbosity=0 -print_final_stats=1 -artifact_prefix="$fuzzers/"
}

check "the fuzzers build" make --silent -C "$fuzzers" fuzzers
check_prints "addresses" 'executed_units' fuzz host address 100000
for device in mlx5,link=ib,lmc=2,ooo=all,ece=7 mlx5,link=roce,srq=0; do
    check_prints "handshakes on $device" 'executed_units' fuzz "$device" handshake 3000
done
[[ -z $have_efa ]] ||
    check_prints "addresses, control messages and packets on efa" 'executed_units' fuzz efa srd 15000
check_prints "the messages of monarch_info --peer" 'executed_units' fuzz host peer 10000
check_prints "the answers to monarch_info --pid" 'executed_units' fuzz host process 10000
finish
