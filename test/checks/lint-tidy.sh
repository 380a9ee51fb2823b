#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# clang-tidy, and with it clang's warnings, on each source with its own flags.
# time-limit: 700
# shellcheck source=test/lib/variants.sh
. "$(dirname "$0")/../lib/variants.sh"

# The analyser's notes would push a finding out of the report.
without_notes() {
    "$@" | awk '/: (error|warning|note):/ { show = !/: note:/ } show'
}

tidy() {
    local options=(--quiet)
    # The analyser would spend minutes in GoogleTest's macros.
    [[ $1 == *.c ]] || options+=('--checks=-clang-analyzer-*')
    check "clang-tidy $1" without_notes clang-tidy "${options[@]}" "$2" -- "${@:3}" \
        -Wno-unknown-warning-option -Xclang -analyzer-config -Xclang max-nodes=10000
}

for_each_source '*' tidy
finish
