#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# UCP and MPI outlive a flap or a dead rail on the models; stock is the control.
# time-limit: 200
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"

flap() {
    echo "nicsim-set $1; (sleep 0.5; nicsim-set $2) >/dev/null 2>&1 &"
}

# check_flaps DEVICE TRANSPORT
check_flaps() {
    local run=(resumes job "$1,devices=2" "$2" 'timeouts > 0')

    check "$2: UCP outlives lost answers" "${run[@]}" UCX_NET_DEVICES="$1_0:1" \
        ucp_check --follower UCX_NET_DEVICES="$1_1:1" --max-size 100000 --outage 1 \
        --cut 'nicsim-set outage_loses=answers,outage_after=5,outage=long' \
        --mend 'nicsim-set outage=0' outage
    if [[ -n $mpi_prefix ]]; then
        check "$2: Open MPI outlives a port that goes down" "${run[@]}" \
            RANK_DEVICES="$1_0:1 $1_1:1" launch mpi 3 mpi_flap 6 \
            "$(flap port@0=down port=up)"
    else
        skip "$2: Open MPI" "configured without Open MPI"
    fi
}

for transport in "${rc_transports[@]}"; do
    check_flaps mlx5 "$transport"
done
[[ -z $have_efa ]] || check_flaps efa monarch_e

check "a client and its server outlive an outage" resumes job mlx5 monarch,tcp \
    'timeouts > 0' UCX_NET_DEVICES=mlx5_0:1,lo ucp_check --server 127.0.0.1 --max-size 100000 --outage 1 \
    --cut 'nicsim-set outage=long' --mend 'nicsim-set outage=0' outage

stock_fails() {
    ! job mlx5 rc_x,ud_x 'timeouts >= 0' timeout 10 ucp_check --max-size 100000 \
        --outage 1 --cut 'nicsim-set outage=long' --mend 'nicsim-set outage=0' outage &&
        grep -q 'failed' "$output"
}
check "stock does not outlive an outage" stock_fails

# UCP 1.22 would send its first wire-up message over the dead rail; see
# docs/failures.md.
for rail in 0 1; do
    if [[ $ucx_version == 1.22* ]]; then
        check "failover when rail $rail dies" job mlx5,devices=2 monarch 'timeouts > 0' \
            UCX_RESOLVE_REMOTE_EP_ID=auto UCX_MAX_RMA_RAILS=2 UCX_MONARCH_RESUME_TIMEOUT=0.2 \
            ucp_check --max-size 1000000 --rounds 4 --cut "nicsim-set port@$rail=down" failover
    else
        skip "failover when rail $rail dies" "UCX $ucx_version has no failover mode"
    fi
done
finish
