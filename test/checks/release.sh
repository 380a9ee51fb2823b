#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The released plugin and today's talk to each other, with either in the lead.
# time-limit: 300
# shellcheck source=test/lib/variants.sh
. "$(dirname "$0")/../lib/variants.sh"
require "$([[ -z $need_preload ]] && echo yes)" "this UCX has no UCX_PLUGIN_PATH"

release=73f2f69
tree=$variants/release-$release
declare -A plugins=([release]=$tree/src/uct/ib/monarch/.libs
    [today]=$build/src/uct/ib/monarch/.libs)

# Each side sends 1,200 messages at once, which is more than twice the largest
# window. With fewer receives than a send queue has requests, only credits keep
# them from finding the receiver not ready.
granted='wqes_send > 2 * 1200 && rnr == 0'
few_receives=UCX_MONARCH_RX_QUEUE_LEN=100

build_release() {
    if [[ ! -e $tree/Makefile ]]; then
        git -C "$root" archive --output="$scratch/release.tar" "$release" ||
            die "commit $release is missing; a shallow clone needs git fetch --unshallow"
        mkdir -p "$tree" && cd "$tree" && tar -xf "$scratch/release.tar" &&
            ./autogen.sh && ./configure --quiet --without-gtest --without-mpi \
            --disable-dependency-tracking --with-ucx="$ucx_prefix" \
            --with-verbs="$verbs_prefix" CFLAGS=-O0 || return
    fi
    make --silent -C "$tree/src/uct/ib/monarch"
}

# loaded LEADER FOLLOWER: in the current check, each loaded that plugin alone.
loaded() {
    diff <(sed -n 's|^the \(.*\) loaded \(.*\)/[^/]*$|\1 \2|p' "$output" | sort -u) \
        <(printf '%s\n' "follower ${plugins[$2]}" "leader ${plugins[$1]}")
}

# mixed LEADER FOLLOWER DEVICE TRANSPORTS CONDITION ARGUMENT...: ucp_check, with
# the variables in `settings`.
mixed() {
    job "${@:3:3}" UCX_PLUGIN_PATH="${plugins[$1]}" UCX_KEEPALIVE_INTERVAL=50ms \
        "$few_receives" "${settings[@]}" ucp_check --follower UCX_PLUGIN_PATH="${plugins[$2]}" \
        --library libuct_monarch --max-size 70000 "${@:6}" && loaded "$1" "$2"
}

# check_both_ways NAME DEVICE TRANSPORTS CONDITION [OPTION...]: the first job ends
# with an orderly close. In the second, the leader kills its follower.
check_both_ways() {
    local order leader follower
    for order in release:today today:release; do
        leader=${order%:*} follower=${order#*:}
        check "$1: $leader with $follower" without_warnings \
            mixed "$leader" "$follower" "$2" "$3" "$granted && $one_sided && $4" \
            "${@:5}" --rounds 12 tag am rma atomics64
        # With the release a failure stays final, so the long time-out goes unused.
        UCX_MONARCH_RESUME_TIMEOUT=100 check "$1: $leader outlives $follower" \
            mixed "$leader" "$follower" "$2" "$3" 'cqes_error > 0' \
            "${@:5}" --rounds 1 --error-limit 12 kill-busy
    done
}

check "release $release builds" build_release

for mode in iface ep; do
    aux='' condition='wqes_atomic >= 2 * 12 * 6 && wqes_ud > 0'
    [[ $mode == iface ]] || aux=,tcp:aux condition=${condition/%> 0/== 0}
    settings=(UCX_MONARCH_CONNECT="$mode" UCX_NET_DEVICES='mlx5_0:1,lo')

    for transport in "${rc_transports[@]}"; do
        check_both_ways "$transport, CONNECT=$mode" mlx5 "$transport$aux" "$condition"
    done
    # The second device is not a ConnectX, so the follower has only verbs.
    check_both_ways "monarch_x against monarch_v, CONNECT=$mode" \
        mlx5,devices=2,vendor@1=other "monarch$aux" \
        "$condition && wqes@0 > 1200 && wqes@1 > 1200" \
        --follower UCX_NET_DEVICES=mlx5_1:1,lo
done

# Rank 0 is the release. It keeps one of each other rank's queue pairs, and is
# never asked to leave; their own connections to it take turns with the rest.
# shellcheck disable=SC2016
check_job "an MPI job under a bound, with a rank of the release" mlx5 monarch 'wqes_ud > 150' \
    UCX_MONARCH_MAX_QPS=3 UCX_WARN_UNUSED_ENV_VARS=n RELEASE="${plugins[release]}" launch mpi 4 \
    sh -c '[ "$PMIX_RANK" != 0 ] || export UCX_PLUGIN_PATH="$RELEASE"; exec mpi_check 65536 1 collectives'

# The release's fence orders no writes, so it must not get today's relaxed keys,
# nor a handshake with options.
flags=(--rounds 5 order)
settings=(UCX_FENCE_MODE=weak)
forced=mlx5,ooo=rw,ar_forced=1,delay_writes=hold
check_fails "the release's fence fails under forced adaptive routing" 'flag has overtaken' \
    mixed release today "$forced" monarch 'wqes > 0' "${flags[@]}"
check "today's holds, also to the release" \
    mixed today release "$forced" monarch 'overtaking_writes == 0' "${flags[@]}"
settings+=(UCX_MONARCH_AR_ENABLE=try UCX_MONARCH_PCI_RELAXED_ORDERING=try
    UCX_WARN_UNUSED_ENV_VARS=n)
for pair in release:today today:release; do
    check "every option is on: ${pair/:/ with }" without_warnings mixed "${pair%:*}" "${pair#*:}" \
        mlx5,ooo=all,relaxed=1,ece=7,read_depth=32,delay_writes=1 monarch \
        'relaxed_mrs > 0 && overtaking_writes == 0' "${flags[@]}" rma
done

# EFA has no atomics: UCP sends them as messages. Its window does not shrink to
# fit the receives.
settings=(UCX_MONARCH_FC_WND_SIZE=32)
if [[ -n $have_efa ]]; then
    check_both_ways monarch_e efa monarch_e 'wqes_atomic == 0'
else
    skip monarch_e "configured without EFA"
fi

settings=(UCX_PLUGIN_PATH="${plugins[today]}")
check_fails "a process with the wrong plugin is found" '^> leader .*/release-' \
    mixed release today mlx5 monarch 'wqes > 0' large
settings=(UCX_MONARCH_FC_ENABLE=n)
check_fails "a sender without credits is found" 'counted rnr: [1-9]' \
    mixed release today mlx5 monarch "$granted" --rounds 12 tag
finish
