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
kill $!

check "a long outage" job guest monarch "$gave_up" \
    "${pair[@]}" --error-limit 12 --cut 'netem loss 100%' --mend netem broken

# shellcheck disable=SC2016
wait_for_ports='until [ "$(rdma link | grep -c ACTIVE)" = 2 ]; do sleep 0.1; done'
check "the link goes down and comes back" job guest monarch 'link_downed > 0' \
    "${pair[@]}" --error-limit 12 --cut 'ip link set net0 down' \
    --mend "ip link set net0 up; $wait_for_ports" broken

# An address of another subnet takes the entry that ours had.
gid=/sys/class/infiniband/rxe0/ports/1/gids
check "the GID moves to another index" job guest monarch 'link_downed > 0' \
    "${pair[@]}" --error-limit 12 \
    --cut 'ip link set net0 down; ip address flush dev net0' \
    --mend "ip link set net0 up; $wait_for_ports
            ip address add 198.51.100.1/24 dev net0; sleep 0.5
            ip address add 192.0.2.1/24 dev net0; sleep 0.5
            ip address del 198.51.100.1/24 dev net0; sleep 0.5
            ! grep -q c000:0201 $gid/1" broken
finish
