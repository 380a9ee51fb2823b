#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Layout, shell scripts and licence lines of every file in the repository.
# time-limit: 200
# shellcheck source=test/lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"
cd "$root" || exit

mapfile -t c_files < <(git ls-files '*.[ch]' '*.cc' '*.inl')
mapfile -t scripts < <(git grep -lE '^(#!/.*sh$|# shellcheck shell=)' -- ':!*.md')

# Prints the files that have none.
have_licence_lines() {
    ! git grep -L 'SPDX-License-Identifier: BSD-3-Clause' -- "${c_files[@]}" \
        "${scripts[@]}" '*.am' '*.ac' '*.m4' '*.awk' '*.py' | grep .
}

check "clang-format" clang-format --dry-run --Werror "${c_files[@]}"
check "shellcheck" shellcheck "${scripts[@]}"
check "licence lines" have_licence_lines
finish
