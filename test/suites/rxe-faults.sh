#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Dead peers and a failing network, with default time-outs, on Soft-RoCE.
# time-limit: 750
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"
enter_guest rxe,devices=2

pair=(UCX_NET_DEVICES=rxe0:1 ucp_check --follower UCX_NET_DEVICES=rxe1:1
    --max-size 100000 --rounds 1)
gave_up='retry_exceeded_err > 0'
long_cases='an idle peer|a long outage|total loss|UCP outlives a link|MPI outlives the loss'

check "a busy peer is killed" job guest monarch "$gave_up" \
    "${pair[@]}" --error-limit 12 kill-busy
# Each keepalive restarts Soft-RoCE's retry timer, so they must not come often.
check "an idle peer is killed" job guest monarch "$gave_up" \
    UCX_KEEPALIVE_INTERVAL=5s "${pair[@]}" --error-limit 17 kill-idle

# Starting tc in a busy guest would add seconds to the outage.
mkfifo "$scratch/tc"
tc -batch - <>"$scratch/tc" &
set_loss() {
    echo "for link in net0 net1; do echo qdisc change dev \$link root netem" \
        "limit 100000 loss $1%; done >$scratch/tc"
}
check_job "a 5 s outage loses and repeats nothing" guest monarch \
    'completer_retry_err > 0 && retry_exceeded_err == 0' \
    "${pair[@]}" --cut "$(set_loss 100)" --mend "$(set_loss 0)" outage
kill -KILL $! # which runs no trap, should it still be a copy of this shell

check "a long outage" job guest monarch "$gave_up" \
    "${pair[@]}" --error-limit 12 --cut 'netem loss 100%' --mend netem broken

# shellcheck disable=SC2016
link_up='ip link set net0 up; until [ "$(rdma link | grep -c ACTIVE)" = 2 ]; do sleep 0.1; done'

# With MONARCH_LONG=1 each flap lasts 30 s, and meets the default retries.
seconds=30
patient=(UCX_MONARCH_RESUME_TIMEOUT=120)
[[ -n ${MONARCH_LONG-} ]] || seconds=3 patient+=(UCX_MONARCH_TIMEOUT=100ms)
case_limit=120

# check_ucp_flap NAME CONDITION CUT MEND [SETTING...]
check_ucp_flap() {
    check "UCP outlives $1" resumes job guest monarch "$2" "${patient[@]}" "${@:5}" \
        "${pair[@]}" --outage "$seconds" --cut "$3" --mend "$4" outage
}

check_mpi_flap() {
    if [[ -z $mpi_prefix ]]; then
        skip "Open MPI outlives $1" "configured without Open MPI"
        return
    fi
    check "Open MPI outlives $1" resumes job guest monarch "$2" "${patient[@]:1}" \
        "${@:5}" RANK_DEVICES='rxe0:1 rxe1:1' launch mpi 2 mpi_flap 8 \
        "$3; (sleep $seconds; $4) >/dev/null 2>&1 &"
}

for program in ucp mpi; do
    "check_${program}_flap" "total loss" "$gave_up" 'netem loss 100%' netem
    # The reply to a read would acknowledge all that came before it.
    "check_${program}_flap" "the loss of acknowledgements" "$gave_up" \
        'lose-acks on' 'lose-acks off' UCX_RNDV_SCHEME=put_zcopy
    "check_${program}_flap" "a link that goes down" 'link_downed > 0' \
        'ip link set net0 down' "$link_up"
done

# An address of another subnet takes the entry that ours had.
check_ucp_flap "a GID that moves to another index" 'link_downed > 0' \
    'ip link set net0 down; ip address flush dev net0' \
    "$link_up
     ip address add 198.51.100.1/24 dev net0; sleep 0.5
     ip address add 192.0.2.1/24 dev net0; sleep 0.5
     ip address del 198.51.100.1/24 dev net0; sleep 0.5
     ! grep -q c000:0201 /sys/class/infiniband/rxe0/ports/1/gids/1"
finish
