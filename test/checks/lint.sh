#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Layout, includes, shell scripts, Python and licence lines of every file in the repository.
# time-limit: 200
# shellcheck source=test/lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"
cd "$root" || exit

mapfile -t c_files < <(git ls-files '*.[ch]' '*.cc' '*.inl')
mapfile -t scripts < <(git grep -lE '^(#!/.*sh$|# shellcheck shell=)' -- ':!*.md')
mapfile -t python_files < <(git ls-files '*.py' && git grep -l '^#!/.*python3$')

# Prints the files that have none.
have_licence_lines() {
    ! git grep -L 'SPDX-License-Identifier: BSD-3-Clause' -- "${c_files[@]}" \
        "${scripts[@]}" '*.am' '*.ac' '*.m4' '*.awk' '*.py' | grep .
}

# includes_point_down DIRECTORY
includes_point_down() {
    cd "$1" && find . -name '*.[ch]' -printf '%P\n' -o -name '*.inl' -printf '%P\n' |
        xargs awk -f "$root/test/lib/includes.awk" || return 1
}

# calls_point_down SOURCES OBJECTS: neither files nor folders call in a circle.
calls_point_down() {
    local file calls
    calls=$(cd "$1" && for file in */*.c */*/*.c; do
        nm "$2/${file%/*}/.libs/$(basename "$file" .c).o" 2>/dev/null | sed "s,^[0-9a-f ]*,$file ,"
    done | awk -f "$root/test/lib/calls.awk")
    [[ -n $calls ]] && tsort <<<"$calls" >/dev/null &&
        sed -E 's,/[^/ ]*( |$),\1,g' <<<"$calls" | tsort >/dev/null
}

# The model is an independent check only while it borrows nothing.
model_stands_alone() {
    ! git grep -nE '^ *# *include.*(monarch|<uc[mpst]/|src/)' contrib/nicsim
}

versions_agree() {
    local version
    version=$(sed -n 's/^AC_INIT(.*\[\(.*\)\])$/\1/p' configure.ac)
    head -n 1 debian/changelog | grep -F "($version)" &&
        grep -Fx "  version: $version" contrib/conda/recipe.yaml
}

mkdir -p "$scratch"/upward/{md,rc/conn}/.libs
touch "$scratch/upward/rc/conn/ep.h"
echo '#include "../rc/conn/ep.h"' >"$scratch/upward/md/md.c"
for names in 'md/md a b' 'rc/conn/ep b a'; do
    read -r file caller callee <<<"$names"
    echo "void $callee(void); void $caller(void) { $callee(); }" >>"$scratch/upward/$file.c"
    cc -c "$scratch/upward/$file.c" -o "$scratch/upward/${file%/*}/.libs/${file##*/}.o"
done

check "includes point one way" includes_point_down src/uct/ib/monarch
check_fails "an include that points up is found" 'md must not include from rc' \
    includes_point_down "$scratch/upward"
check "calls go one way" calls_point_down src/uct/ib/monarch "$build/src/uct/ib/monarch"
check_fails "a call back is found" 'loop' calls_point_down "$scratch/upward" "$scratch/upward"
check "the models share no header with the plugin" model_stands_alone
check "the packages have the project's version" versions_agree
check "clang-format" clang-format --dry-run --Werror "${c_files[@]}"
check "shellcheck" shellcheck "${scripts[@]}"
check "flake8" flake8 "${python_files[@]}"
check "mypy" mypy --cache-dir="$build/mypy" "${python_files[@]}"
check "licence lines" have_licence_lines
finish
