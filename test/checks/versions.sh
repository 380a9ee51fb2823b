#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Older releases of UCX and rdma-core, clang, and a plugin in the wrong UCX.
# time-limit: 500
# shellcheck source=test/lib/variants.sh
. "$(dirname "$0")/../lib/variants.sh"

unset UCX_MEM_BISTRO_GRACE_DURATION # which older releases would warn of
plugin_directory=src/uct/ib/monarch/.libs

# Calls are bound on first use, so a missing function would show only then.
all_resolved() {
    local report
    report=$(ldd -r "$1/$plugin_directory/libmonarch_core.so") &&
        ! grep -E 'undefined|not found' <<<"$report"
}

# check_release RELEASE TRANSPORTS CONFIGURE-OPTION...
check_release() {
    local name="UCX $1${3:+, ${*:3}}" transport
    fetch_ucx "$1"
    check "$name: builds" build_variant "ucx-$1" --with-ucx="$deps/ucx-$1" \
        CFLAGS=-O0 "${@:3}"
    use_variant "ucx-$1"
    check "$name: no symbol is missing" all_resolved "$MONARCH_BUILD"
    for transport in $2; do
        check_job "$name: UCP over $transport" mlx5 "$transport" \
            "$every_kind" \
            ucp_check --max-size 300000 --rounds 2 --peer-failure \
            "${peer_failure_cases[@]}"
        check_job "$name: atomics over $transport" mlx5 "$transport" \
            'wqes_atomic >= 2 * 4 * 6' ucp_check --rounds 4 atomics64
    done
    check_job "$name: client and server" mlx5 monarch,tcp 'bytes > 1 << 20' \
        UCX_NET_DEVICES=mlx5_0:1,lo ucp_check --max-size 300000 --server 127.0.0.1 tag
}

check "UCX $ucx_version: no symbol is missing" all_resolved "$build"
check_release 1.18 'monarch_v monarch_x'
check_release 1.19 monarch CC=clang --without-mlx5 --without-efa
check_release 1.20 'monarch_v monarch_x' CC=clang

check_prints "UCX 1.20: stock aborts at a failure that UCP declines" 'remote operation error' \
    aborts fail_a_get UCX_TLS=rc_v,ud_v
check_prints "UCX 1.20: so does the plugin" 'remote operation error.*ABORT_UNHANDLED' \
    aborts fail_a_get UCX_TLS=monarch
check_prints "UCX 1.20: the plugin can be told to go on" 'ERROR .*remote operation error' \
    fail_a_get UCX_TLS=monarch UCX_MONARCH_ABORT_UNHANDLED=n

use_variant ucx-1.18
check_job "monarch_e with the system's libefa" efa monarch_e 'wqes_read > 0' \
    ucp_check --max-size 300000 --rounds 2 tag am rma
check "UCX 1.18 and the system's rdma-core: the tools build" \
    make --silent -C "$MONARCH_BUILD/src/tools"
check "UCX 1.18: monarch_info's self-test passes" on mlx5 monarch_info --self-test
check_fails "monarch_info finds that it runs in another UCX" 'id: ucx-version' \
    env LD_LIBRARY_PATH="$deps/ucx-1.18/lib" "$build/src/tools/monarch_info"
check_fails "monarch_info finds a plugin for another UCX" 'id: plugin-declined' \
    env UCX_PLUGIN_PATH="$MONARCH_BUILD/$plugin_directory" "$build/src/tools/monarch_info"
check_prints "the system's rdma-core is the one tested" 'libibverbs.* => /(usr/)?lib' \
    ldd "$MONARCH_BUILD/$plugin_directory/libmonarch_core.so"
check "the preload library leaves a program without UCX alone" \
    on host sh -c 'grep monarch_preload /proc/$$/maps && ! grep libuc /proc/$$/maps'

# declines PLUGIN-BUILD PROGRAM-BUILD: one line, and the program goes on.
declines() {
    local directory preload='' path=''
    directory=$(mktemp -d -p "$scratch")
    cp "$1/$plugin_directory"/lib{uct_monarch.so.0,monarch_core.so} "$directory"
    if [[ $2 == "$build" ]]; then
        path=UCX_PLUGIN_PATH=$directory
    else
        cp "$2/$plugin_directory/libmonarch_preload.so" "$directory"
        preload=$directory/libmonarch_preload.so
    fi
    MONARCH_BUILD=$2 on host ${path:+"$path"} \
        LD_PRELOAD="$preload" \
        UCX_TLS=self ucx_perftest -l -t tag_lat -n 10 -w 1 &&
        (($(warnings) == 1))
}

declare -A builds=([${ucx_version%.*}]=$build)
for release in "${old_releases[@]}"; do
    builds[$release]=$variants/ucx-$release
done
for built in "${!builds[@]}"; do
    for running in "${!builds[@]}"; do
        [[ $built == "$running" ]] ||
            check_prints "a plugin for $built declines in UCX $running" 'built for UCX' \
                declines "${builds[$built]}" "${builds[$running]}"
    done
done

cd "$scratch" || exit
fetch_ucx 1.17
check_fails "configure refuses UCX 1.17" 'UCX 1\.17.* is not supported' \
    "$root/configure" --with-ucx="$deps/ucx-1.17"
mkdir -p future/include/uct/api
echo '#define UCT_VERNO_STRING "1.23.0"' >future/include/uct/api/version.h
check_fails "configure refuses an unknown UCX" 'UCX 1\.23.* is not supported' \
    "$root/configure" --with-ucx="$scratch/future"
finish
