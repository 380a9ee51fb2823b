#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The model's rules, options and faults, each on a fabric of its own.
# shellcheck source=test/lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"
require "$have_mlx5" "the model needs libmlx5"

launcher=$build/contrib/nicsim/nicsim-run
program=$build/test/nicsim/model_check

# Some cases fork, and the child starts a model thread of its own.
export TSAN_OPTIONS=${TSAN_OPTIONS-}:die_after_fork=0

check_case() {
    local status=0
    selected "$1" || return 0
    capture bounded "$launcher" mlx5,devices=2,memlock=0 -- "$program" "$1" ||
        status=$?
    case $status in
    0) pass "$1" ;;
    77) skip "$1" "$(tail -n 1 "$output")" ;;
    *) fail "$1" "exit status $status" ;;
    esac
}

# Prints the rules that the model checks and $1, a file or a directory, lacks.
names_every_rule() {
    local rule status=0
    for rule in $(grep -rhoE '"[a-z]+(-[a-z]+)+",' "$root"/contrib/nicsim/{core,mlx5} |
        tr -d '",' | grep -v ^nicsim- | sort -u); do
        grep -rqE "[\"\`]${rule}[\"\`]" "$1" || { echo "$rule" && status=1; }
    done
    return "$status"
}

mapfile -t cases < <("$program")
((${#cases[@]} > 0)) || fail "the cases are listed" "$program lists none"
for name in "${cases[@]}"; do
    check_case "$name"
done

check "every rule is broken by a case" names_every_rule "$root/test/nicsim"
check "every rule is in the manual" names_every_rule "$root/docs/nicsim.md"
finish
