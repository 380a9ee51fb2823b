#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# What a failure says at the default log level, and when it ends the process.
# time-limit: 200
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"

# steps DEVICE TRANSPORT ENDPOINTS STEP...: from the first port to itself.
steps() {
    on "$1" uct_steps "$2" "${1%%,*}_0:1" "${1%%,*}_0:1" "${@:3}"
}

# with VARIABLE=value COMMAND...
with() {
    export "${1?}"
    "${@:2}"
}

# says LINES FAILED COMMAND...: so many lines tell of so many failed endpoints.
says() {
    "${@:3}" && (($(warnings) == $1)) && grep -q "^$2 failed" "$output"
}

# lacks REGEX COMMAND...: it succeeds, and no line matches.
lacks() {
    "${@:2}" && ! grep -E "$1" "$output"
}

# The network is out for longer than any connection waits.
cut=set=outage=long
export UCX_MONARCH_CONNECT_TIMEOUT=2s UCX_MONARCH_RESUME_TIMEOUT=0

for transport in "${rc_transports[@]}" ${have_efa:+monarch_e}; do
    device=mlx5
    [[ $transport != monarch_e ]] || device=efa
    check_prints "$transport: 20 time-outs are one warning, with both ends" \
        "WARN +${device}_0:1: connection from LID .* QP .* to LID .* QP .* \(pid [0-9]+ on .* network is down" \
        says 1 20 steps $device "$transport" 20 send $cut send
    check "$transport: a peer that closes in good order is no warning" \
        says 0 5 steps $device "$transport" 5 send close rest send
    check_prints "$transport: a failure that is declined ends the process" \
        'failed: .*UCX_MONARCH_ABORT_UNHANDLED' \
        aborts steps $device "$transport" 1 send decline $cut send
done
check_prints "20 that try to resume are one warning, and their failure another" \
    'WARN .* failed: .*no resume: .*UCX_MONARCH_RESUME_TIMEOUT' \
    with UCX_MONARCH_RESUME_TIMEOUT=200ms says 2 20 steps mlx5 monarch 20 send $cut send
check "stock says nothing of time-outs" says 0 5 steps mlx5 rc_verbs 5 send $cut send
check_prints "stock ends the process if one is declined" 'retry counter exceeded' \
    aborts steps mlx5 rc_verbs 1 send decline $cut send
check_prints "ABORT_UNHANDLED=n leaves one error for 20" 'ERROR .*network is down' \
    with UCX_MONARCH_ABORT_UNHANDLED=n says 1 20 steps mlx5 monarch 20 send decline $cut send
check "FAILURE=warn tells of each" \
    with UCX_MONARCH_FAILURE=warn says 20 20 steps mlx5 monarch 20 send $cut send
check "FAILURE=debug tells of none" \
    with UCX_MONARCH_FAILURE=debug says 0 20 steps mlx5 monarch 20 send $cut send
check_prints "CONNECT=ep: a time-out" 'WARN .*network is down' \
    with UCX_MONARCH_CONNECT=ep says 1 5 steps mlx5 monarch 5 send $cut send

# From 1.22, UCP claims a failure even if the program has no handler.
if [[ -z $need_preload ]]; then
    check_prints "a reset that UCP swallows" 'WARN +mlx5_0:1: .*read ended with .remote operation' \
        fail_a_get UCX_TLS=monarch
    check "stock does not name it" lacks 'remote operation' fail_a_get UCX_TLS=rc_v,ud_v
fi

check_prints "no queue pair is left" 'ERROR +mlx5_0:1: .*max_qp.*ulimit -l' \
    says 1 10 steps mlx5 monarch 10 set=max_qp=0 send
check_prints "the peer has no queue pair left, and both say so" \
    'ERROR +mlx5_1:1: cannot make a connection with LID .*max_qp' \
    says 2 1 on mlx5,devices=2 uct_steps monarch mlx5_0:1 mlx5_1:1 1 set=max_qp@1=0 send
check_prints "no descriptor is left, and the peer is not blamed" \
    "ERROR .*Too many open files \(raise 'ulimit -n'\)" \
    with UCX_MONARCH_CONNECT_TIMEOUT=60m says 1 10 steps mlx5,link=roce monarch 10 nofiles send

# Wherever they run out, the first error says so.
# shellcheck disable=SC2016
check "descriptors run out while an iface opens" on mlx5,link=roce UCX_MODULES=monarch bash -c '
    for ((limit = 8; limit < 64; ++limit)); do
        text=$(prlimit --nofile=$limit uct_steps monarch mlx5_0:1 mlx5_0:1 1 send 2>&1)
        [[ $text != "0 failed, 1 received" ]] || exit $((limit == 8))
        grep -m 1 ERROR <<<"$text" | grep -i "too many open files" || { echo "$text"; exit 1; }
    done
    exit 1'

# rails SUBNET: that of the third port. The first does not reach the second.
rails() {
    on "mlx5,link=roce,gids=ip4v2,devices=3,subnet@1=1,subnet@2=$1" UCX_MONARCH_CONNECT_TIMEOUT=100ms \
        uct_steps monarch mlx5_0:1 mlx5_1:1 1 set=outage@1=long send
}
check_prints "swapped rails: both addresses, and the port to use" \
    'from 198.18.0.1 .* to 198.18.1.2 .* pairs with mlx5_2:1 \(::ffff:198.18.1.3\)' \
    says 1 1 rails 1
check_prints "swapped rails: no port is on the peer's network" "'monarch_info --peer' finds" \
    says 1 1 rails 2

# logs LEVEL: these are the commands of docs/troubleshooting.md.
logs() {
    on mlx5 UCX_TLS=monarch UCX_LOG_LEVEL="$1" ucx_perftest -l -t tag_lat -n 10 -w 1
}
check_prints "the level 'data' shows what is sent" ': ep 0x\w+ TX am_short am_id 2 len 16' logs data
check_prints "the level 'data' shows what arrives" ': iface 0x\w+ RX am_id 2 len 16' logs data
check "the level 'debug' shows neither" lacks ' (TX|RX) am_' logs debug
check_prints "the level 'debug' shows a connection's states" \
    ': conn 0x\w+: CONNECTING -> READY \(active, ep 0x' logs debug
finish
