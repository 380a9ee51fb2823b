# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# What a suite is written with. A suite sources this file, calls the check_*
# functions, and ends with `finish`; its output is TAP.

set -uo pipefail
# shellcheck source=contrib/lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../contrib/lib/common.sh"
load_build
PATH=$root/test/lib/bin:$PATH

# By default, UCX 1.22 spins for half a second at each start, installing hooks.
[[ -n $need_preload ]] || export UCX_MEM_BISTRO_GRACE_DURATION=2ms

# Seconds after which `on` and `bounded` give a command up as hung.
case_limit=120

# A regex of the cases that run only with MONARCH_LONG=1.
long_cases='^$'

# A directory for the suite's files, and the output of its latest check.
scratch=$(mktemp -d)
output=$scratch/output
trap 'rm -rf "$scratch"' EXIT

tap_count=0
tap_failed=0

pass() {
    tap_count=$((tap_count + 1))
    echo "ok - $1"
}

# fail NAME REASON: also shows the end of $output.
fail() {
    tap_count=$((tap_count + 1))
    tap_failed=$((tap_failed + 1))
    echo "not ok - $1"
    echo "# $2"
    [[ ! -s $output ]] || tail -n 40 "$output" | sed 's/^/#   /'
}

# skip NAME REASON
skip() {
    pass "$1 # SKIP $2"
}

finish() {
    echo "1..$tap_count"
    exit $((tap_failed != 0))
}

# require VALUE REASON: skips the rest of the suite if VALUE is empty.
require() {
    [[ -z $1 ]] || return 0
    skip "${0##*/}" "$2"
    finish
}

# enter_guest rxe[,option=value...]: starts the suite again in a Soft-RoCE guest,
# so that all its cases share one boot.
enter_guest() {
    [[ -z ${MONARCH_IN_GUEST-} ]] || return 0
    require "$(type -P qemu-system-x86_64)" "QEMU is not installed"
    rm -rf "$scratch"
    MONARCH_IN_GUEST=yes exec "$root/contrib/run-on" "$1" -- "$0"
}

# bounded COMMAND...
bounded() {
    timeout --verbose --kill-after=10 "$case_limit" "$@"
}

# on DEVICE [VARIABLE=value...] COMMAND...: on a fabric of its own, or with the
# DEVICE `guest` on the one that enter_guest gave.
on() {
    if [[ $1 == guest ]]; then
        bounded env "${@:2}"
    else
        bounded "$root/contrib/run-on" "$1" -- env "${@:2}"
    fi
}

# selected NAME: MONARCH_CASES, if set, is a regex of the cases to run.
selected() {
    [[ $1 =~ ${MONARCH_CASES-} ]] && [[ -n ${MONARCH_LONG-} || ! $1 =~ $long_cases ]]
}

capture() {
    local start=$SECONDS status=0
    # Appending keeps the lines of several processes whole.
    : >"$output"
    ("$@") >>"$output" 2>&1 </dev/null || status=$?
    ((SECONDS - start < 3)) || echo "took $((SECONDS - start)) s:"
    return "$status"
}

# check NAME COMMAND...: the command, or shell function, succeeds.
check() {
    check_prints "$1" '' "${@:2}"
}

# check_prints NAME REGEX COMMAND...: it succeeds, and prints a matching line.
check_prints() {
    local name=$1 regex=$2 status=0
    shift 2
    selected "$name" || return 0
    capture "$@" || status=$?
    if ((status != 0)); then
        fail "$name" "exit status $status from: $*"
    elif [[ -n $regex ]] && ! grep -Eq -- "$regex" "$output"; then
        fail "$name" "no line matches '$regex' from: $*"
    else
        pass "$name"
    fi
}

# check_fails NAME REGEX COMMAND...: it prints a matching line and fails
# cleanly, which a signal or a time-out is not.
check_fails() {
    local name=$1 regex=$2 status=0
    shift 2
    selected "$name" || return 0
    capture "$@" || status=$?
    if ((status == 0 || (status >= 124 && status <= 128 + 64))); then
        fail "$name" "exit status $status, not a clean failure, from: $*"
    elif ! grep -Eq -- "$regex" "$output"; then
        fail "$name" "no line matches '$regex' from: $*"
    else
        pass "$name"
    fi
}

# check_gtest LABEL COMMAND...: one result for each test that the GoogleTest
# program runs. It is a failure too if the program dies, or if nothing passes.
check_gtest() {
    local label=$1 status=0 results=$scratch/results
    shift
    capture "$@" || status=$?
    awk -v label="$label" -v status="$status" -f "$root/test/lib/gtest.awk" \
        "$output" >"$results"
    cat "$results"
    tap_count=$((tap_count + $(grep -Ec '^(not )?ok' "$results")))
    tap_failed=$((tap_failed + $(grep -c '^not ok' "$results")))
}
