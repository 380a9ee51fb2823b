#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# clang-tidy, and with it clang's warnings, on each source with its own flags.
# time-limit: 700
# shellcheck source=test/lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"

# Prints the directory and the arguments, as shell words, of each compilation.
compilations() {
    local old='-o Makefile -o config.h -o config/build.sh'
    # shellcheck disable=SC2086
    LC_ALL=C make -C "$build" --dry-run --always-make $old AM_MAKEFLAGS="$old" \
        V=1 CC=COMPILER CXX=COMPILER all-programs |
        awk -F "'" '/Entering directory/ { directory = $2 }
            /COMPILER .* -c / {
                sub(/.*COMPILER /, ""); sub(/-MT .* -c -o [^ ]+/, "")
                sub(/ *&&\\$/, ""); print directory "\t" $0
            }'
}

declare -A seen
words=()
while IFS=$'\t' read -r directory arguments; do
    cd "$directory" || exit
    eval "words=($arguments)"
    source=$(realpath "${words[-1]}")
    name=${source#"$root"/}
    # shellcheck disable=SC2053
    [[ -z ${seen[$name]-} && $name == ${TIDY_FILES:-*} ]] || continue
    seen[$name]=yes

    # The analyser would spend minutes in GoogleTest's macros.
    options=(--quiet)
    [[ $name == *.c ]] || options+=('--checks=-clang-analyzer-*')
    check "clang-tidy $name" clang-tidy "${options[@]}" "$source" -- \
        "${words[@]:0:${#words[@]}-1}" -Wno-unknown-warning-option \
        -Xclang -analyzer-config -Xclang max-nodes=10000
done < <(compilations)
finish
