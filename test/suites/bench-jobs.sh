#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Lists and batches under UCP, and the benchmark's perftest mode.
# time-limit: 200
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"

for transport in "${rc_transports[@]}"; do
    if [[ -z $need_preload ]]; then
        check_job "$transport: UCP's lists need few completions" mlx5 "$transport" \
            'wqes_write >= 4000 && cqes_send < 200' ucp_check list
    fi
    check_job "$transport: UCP with TX_BATCH" mlx5 "$transport" "$every_kind" \
        UCX_MONARCH_TX_BATCH=y ucp_check --max-size 300000 --rounds 4 "${ucp_cases[@]}"
done

require "$(type -P python3)" "Python is not installed"
check_prints "the perftest mode gives a ratio" 'am_bw.*messages/s.*\| [0-9]+\.[0-9]{2} \|$' \
    on mlx5 "$root/contrib/bench/run" -t monarch_v perftest --only am_bw \
    --rounds 1 --iterations 1000 --port $((20000 + RANDOM % 12000))
[[ -z $have_efa ]] ||
    check_prints "it leaves out what stock srd lacks" '^Left out .*put_bw -s 8.* put_short' \
        on efa "$root/contrib/bench/run" perftest --only 'put_bw -s 8'
check_fails "it refuses a choice of no test" 'matches none' \
    on mlx5 "$root/contrib/bench/run" perftest --only nothing
finish
