#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The model's rules, options and faults, each on a fabric of its own.
# shellcheck source=test/lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"
require "$have_mlx5" "the model needs libmlx5"

launcher=$build/contrib/nicsim/nicsim-run

# Some cases fork, and the child starts a model thread of its own.
export TSAN_OPTIONS=${TSAN_OPTIONS-}:die_after_fork=0

# check_case DEVICE PROGRAM CASE
check_case() {
    local name="$1: $3" status=0
    selected "$name" || return 0
    capture bounded "$launcher" "$1,devices=2,memlock=0" -- "$2" "$3" ||
        status=$?
    case $status in
    0) pass "$name" ;;
    77) skip "$name" "$(tail -n 1 "$output")" ;;
    *) fail "$name" "exit status $status" ;;
    esac
}

# Prints the rules that the model checks and $1, a file or a directory, lacks.
names_every_rule() {
    local rule status=0
    for rule in $(grep -rhoE '"[a-z]+(-[a-z]+)+",' "$root"/contrib/nicsim/{core,mlx5,efa} |
        tr -d '",' | grep -v ^nicsim- | sort -u); do
        grep -rqE "[\"\`]${rule}[\"\`]" "$1" || { echo "$rule" && status=1; }
    done
    return "$status"
}

# check_cases DEVICE PROGRAM
check_cases() {
    local program=$build/test/nicsim/$2 cases name
    mapfile -t cases < <("$program")
    ((${#cases[@]} > 0)) || fail "the cases are listed" "$program lists none"
    for name in "${cases[@]}"; do
        check_case "$1" "$program" "$name"
    done
}

check_cases mlx5 model_check
if [[ -n $have_efa ]]; then
    check_cases efa efa_check
else
    skip "the EFA model" "it needs libefa"
fi

check "every rule is broken by a case" names_every_rule "$root/test/nicsim"
check "every rule is in the manual" names_every_rule "$root/docs/nicsim.md"
finish
