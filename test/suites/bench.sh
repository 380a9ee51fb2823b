#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Our instruction counts, over stock's, have not grown since they were recorded;
# and the benchmark finds the doorbells, fences and delays that are known to be there.
# time-limit: 400
# shellcheck source=test/lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"

case_limit=200
run=$root/contrib/bench/run

require "$(type -P valgrind)" "valgrind is not installed"
require "$(type -P python3)" "Python is not installed"
require "$([[ $(uname -m) == x86_64 && $cc == gcc* && -z $sanitizer &&
    $ucx_version == 1.22.* ]] && echo yes)" \
    "the record is of the default build on x86-64, with UCX 1.22"

for transport in monarch_v ${have_mlx5:+monarch_x} ${have_efa:+monarch_e}; do
    check "$transport has not grown by 5%" bounded "$run" -t "$transport" check
done

echo '{"monarch_v": {"put_short,8,64,1,1,4096": 0.5}}' >"$scratch/better.json"
check_fails "growth is found" 'put_short.*has grown' \
    bounded "$run" -t monarch_v check --record "$scratch/better.json"

# Stock rings for each operation, and TX_BATCH only when progress is called.
once=(bounded "$run" --runs 1 --set UCX_MONARCH_TX_BATCH=y)
if [[ -n $have_mlx5 ]]; then
    check_prints "doorbells and store fences are counted" \
        '\| 0\.016 / 1\.000 \| 0\.0[0-9] / 1\.00 \|' \
        "${once[@]}" -t monarch_x cases put_short,8,64,1,1,1024
    check_prints "a stream's doorbells are counted" 'doorbells \| 0\.0[0-9]+ / 1\.000 ' \
        "${once[@]}" -t monarch_x streams put_short
    check_prints "by default a stream has a doorbell for eight puts at most" \
        'doorbells \| 0\.(0[0-9]+|1[01][0-9]|12[0-5]) / 1\.000 ' \
        bounded "$run" --runs 1 -t monarch_x streams put_short
    check_prints "a message that waits while its sender computes is late" \
        'late rounds, % \| 100\.0 / 0\.0 ' "${once[@]}" -t monarch_x patterns overlap
fi
[[ -z $have_efa ]] ||
    check_prints "on EFA, each message's doorbell is seen" 'worst delay.* / 0 \|' \
        bounded "$run" --runs 1 -t monarch_e patterns window
check_prints "ucx_perftest's doorbells are counted" 'tag_bw.* / 1\.0[0-9] \|' \
    "${once[@]}" -t monarch_v doorbells tag_bw
check_fails "a setting that nothing reads is refused" 'UCX_MONARCH_NOTHING is unused' \
    bounded "$run" --set UCX_MONARCH_NOTHING=y -t monarch_v cases put_short,8,64,1,1,64
finish
