#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# UCP outlives dead peers and a failing network, on the ConnectX model.
# time-limit: 300
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"

fault=(UCX_MONARCH_RESUME_TIMEOUT=50ms UCX_KEEPALIVE_INTERVAL=50ms UCX_NET_DEVICES='mlx5_0:1,lo'
    ucp_check --max-size 100000 --error-limit 12)

for transport in "${rc_transports[@]}"; do
    for mode in iface ep; do
        name="$transport, CONNECT=$mode"
        tls=$transport
        [[ $mode == iface ]] || tls+=,tcp:aux
        run=(job 'mlx5,reuse_qpn=1,reuse_keys=1' "$tls" 'cqes_error > 0'
            UCX_MONARCH_CONNECT="$mode" "${fault[@]}")

        check "$name: busy peers are killed" "${run[@]}" --rounds 5 kill-busy
        check "$name: peers are killed during wire-up" "${run[@]}" \
            --max-size 1000 --rounds 5 kill-busy
        check "$name: idle peers are killed" "${run[@]}" --rounds 3 kill-idle
        check "$name: a long outage" "${run[@]}" \
            --cut 'nicsim-set outage=long' --mend 'nicsim-set outage=0' broken
        check "$name: the port goes down and comes back" "${run[@]}" \
            --cut 'nicsim-set port=down' --mend 'nicsim-set port=up' broken
    done
done
check_job "a short outage loses and repeats nothing" mlx5 monarch \
    'cqes_error == 0 && wqes_send > 64' "${fault[@]}" \
    --outage 2 --cut 'nicsim-set outage=1' --mend 'nicsim-set outage=0' outage
finish
