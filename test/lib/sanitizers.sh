# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash disable=SC2034
# For the checks that run an instrumented plugin. monarch_gtest, which is slow
# to compile, is the ordinary one with the sanitizer's runtime preloaded.

# shellcheck source=test/lib/variants.sh
. "$(dirname "${BASH_SOURCE[0]}")/variants.sh"

slow='*many_times_over*:wrap.counters*:footprint.*'

# use_sanitizer KIND RUNTIME
use_sanitizer() {
    runtime=$(gcc -print-file-name="lib$2.so")
    check "the plugin builds with --enable-sanitizer=$1" build_variant "$2" CC=gcc \
        --enable-sanitizer="$1" CFLAGS='-O1 -g1'
    use_variant "$2"
    check_prints "it is instrumented" "__${2}_" \
        nm --dynamic "$MONARCH_BUILD/src/uct/ib/monarch/.libs/libmonarch_core.so"

    # UCX's signal handlers and its patching of libc get in a sanitizer's way.
    export UCX_HANDLE_ERRORS=none UCX_MEM_EVENTS=no \
        MONARCH_GTEST_SCALE=0.2 UBSAN_OPTIONS=print_stacktrace=1 \
        TSAN_OPTIONS="halt_on_error=1 ignore_noninstrumented_modules=1"
    case_limit=400
}

# check_sanitized DEVICE[,option=value...] TRANSPORT FILTER
check_sanitized() {
    # shellcheck disable=SC2016
    check_gtest "$1" on "$1" MONARCH_GTEST_TLS="$2" MONARCH_GTEST_DEVICES="${1%%,*}_0:1" \
        sh -c 'LD_PRELOAD=$LD_PRELOAD:$0 exec "$@"' "$runtime" \
        "$build/test/gtest/monarch_gtest" --gtest_filter="$3"
}
