#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Our instruction counts, over stock's, have not grown since they were recorded.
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
finish
