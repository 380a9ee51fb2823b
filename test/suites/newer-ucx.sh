#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# A UCX newer than the plugin knows gets one line, and no registration. Each sign
# of one is added to this build's UCX, and must suffice alone.
# time-limit: 60
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"
require "$(type -P patchelf)" "patchelf is not installed"

libuct=$(realpath "$ucx_prefix"/lib*/libuct.so.0 | head -n 1)

# library NAME SOURCE [ARGUMENT...]: makes $scratch/NAME.
library() {
    $cc -shared -fPIC -o "$scratch/$1" -x c - -x none -Wl,--no-as-needed "${@:3}" <<<"$2"
}

# registers COUNT-TEST WARNINGS [VARIABLE=value...]
registers() {
    local settings
    # shellcheck disable=SC2016
    settings=$(on host "${@:3}" sh -c 'LD_PRELOAD="${LD_PRELOAD-} $FIRST" ucx_info -c') &&
        { grep -E 'UCX +(WARN|ERROR)' <<<"$settings" || true; } &&
        test "$(grep -c ^UCX_MONARCH_ <<<"$settings")" "$1" 0 && (($(warnings) == $2))
}

# check_declined NAME REASON [VARIABLE=value...]: FIRST names a library to preload.
check_declined() {
    check_prints "$1" "stays out: $2" registers -eq 1 "${@:3}"
}

check "this UCX is accepted" registers -gt 0 FIRST=

version='void ucp_get_version(unsigned *major, unsigned *minor, unsigned *patch)'
IFS=. read -r _ minor _ <<<"$ucx_version"
for release in 1,23 1,40 "2,$minor"; do
    library libucp-next.so "$version { *major = ${release%,*}; *minor = ${release#*,}; }" "$libuct"
    check_declined "UCP says that it is ${release/,/.}" "it is ${release/,/.}$" \
        FIRST="$scratch/libucp-next.so"
done
library libucp-patched.so "$version { *major = 1; *minor = $minor; *patch = 9; }" "$libuct"
check "a later patch release is accepted" registers -gt 0 FIRST="$scratch/libucp-patched.so"
library libucp-other.so "$version { *major = 1; *minor = 40; }"
check "the UCP of another UCX does not count" registers -gt 0 FIRST="$scratch/libucp-other.so"

library libnext.so 'void uct_ep_get_sgl_zcopy(void) {}'
cp "$libuct" "$scratch/libuct.so.0"
patchelf --add-needed "$scratch/libnext.so" "$scratch/libuct.so.0"
check_declined "libuct has a later function" 'it is newer than 1.22' \
    FIRST="$scratch/libuct.so.0" LD_LIBRARY_PATH="${libuct%/*}"

if ((minor >= 22)); then
    library libmoved.so 'int uct_iface_base_query_v2(void *iface, long *words)
        { words[(words[0] == 1) ? 1 : 3] = 0; return 0; }'
    check_declined "a query has other fields" 'the attributes of an iface have moved' \
        FIRST="$scratch/libmoved.so"
else
    skip "a query has other fields" "UCX $ucx_version has no such query"
fi
finish
