# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash disable=SC2034
# For the checks that build the project again, in another way.

# shellcheck source=test/lib/jobs.sh
. "$(dirname "${BASH_SOURCE[0]}")/jobs.sh"
# shellcheck source=contrib/lib/setup.sh
. "$root/contrib/lib/setup.sh"

variants=$build/variants
old_releases=(1.18 1.19 1.20)

# fetch_ucx RELEASE: into $deps/ucx-RELEASE. Without conda's rdma-core beside
# it, UCX is paired with the system's.
fetch_ucx() {
    locked "$deps/.lock" conda_prefix "ucx-$1" --no-deps "ucx=$1"
}

# build_variant NAME CONFIGURE-OPTION...: the plugin and ucp_check.
build_variant() {
    mkdir -p "$variants/$1"
    cd "$variants/$1" || return
    [[ -e Makefile ]] || "$root/configure" --quiet --without-gtest --without-mpi \
        --enable-assertions --with-ucx="$ucx_prefix" "${@:2}" || return
    make --silent -C src/uct/ib/monarch && make --silent -C test/apps ucp_check
}

# use_variant NAME: the jobs that follow run on that build.
use_variant() {
    export MONARCH_BUILD=$variants/$1 MONARCH_MODELS=$build/contrib/nicsim
}

# check_installed NAME UCX-PREFIX [VARIABLE=value...]: a job on the model, with
# none of the variables that contrib/run-on sets.
check_installed() {
    local models=$build/contrib/nicsim
    check "$1" without_warnings bounded env -i PATH="$models:/usr/bin:/bin" \
        nicsim-run mlx5 -- "$root/test/lib/bin/counted" 'wqes_send >= 100' \
        env UCX_TLS=monarch "${@:3}" "$2/bin/ucx_perftest" -l -t tag_lat -n 100 -w 1
}

# Prints each compilation in the build as a directory, a tab, and the compiler's
# arguments in shell words, of which the last is the source.
compilations() {
    # Even a dry run remakes what a Makefile includes, so that is ruled out.
    local old='-o Makefile -o config.h -o config/build.sh'
    # shellcheck disable=SC2086
    LC_ALL=C make -C "$build" --dry-run --always-make $old AM_MAKEFLAGS="$old" \
        am__depfiles_remade= V=1 CC=COMPILER CXX=COMPILER all-programs |
        awk -F "'" '/Entering directory/ { directory = $2 }
            /COMPILER .* -c / {
                sub(/.*COMPILER /, ""); sub(/-MT .* -c -o [^ ]+/, "")
                sub(/ *&&\\$/, ""); print directory "\t" $0
            }'
}

# for_each_source PATTERN FUNCTION: once for each source whose name in the tree
# matches, calls FUNCTION NAME FILE COMPILER-FLAG... in its build directory.
for_each_source() {
    local -A seen
    local directory arguments words=() file name
    while IFS=$'\t' read -r directory arguments; do
        cd "$directory" || return
        eval "words=($arguments)"
        file=$(realpath "${words[-1]}")
        name=${file#"$root"/}
        # shellcheck disable=SC2053
        [[ -z ${seen[$name]-} && $name == $1 ]] || continue
        seen[$name]=yes
        "$2" "$name" "$file" "${words[@]:0:${#words[@]}-1}"
    done < <(compilations)
}
