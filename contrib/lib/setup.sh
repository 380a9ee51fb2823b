# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Gets the dependencies and builds the tree. Every step does nothing, and uses
# no network, once its result is there.

# shellcheck source=contrib/lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

deps=${MONARCH_DEPS:-$root/deps}

# The UCX that is fetched, and the only installed one that is picked unasked:
# older ones have no plugin loader.
ucx_release=1.22

# Each entry is a command or a file, and the Debian package that has it.
build_tools=(gcc:gcc g++:g++ make:make autoreconf:autoconf automake:automake
    libtoolize:libtool pkg-config:pkg-config
    /usr/include/gtest/gtest.h:libgtest-dev)

apt_get() {
    DEBIAN_FRONTEND=noninteractive quietly apt-get -o DPkg::Lock::Timeout=300 \
        -o Acquire::Retries=3 -y "$@"
}

# need_packages COMMAND_OR_FILE:PACKAGE...
need_packages() {
    local entry missing=()
    for entry; do
        [[ $entry == /* && -e ${entry%:*} ]] ||
            PATH=$PATH:/usr/sbin:/sbin have "${entry%:*}" ||
            missing+=("${entry##*:}")
    done
    ((${#missing[@]})) || return 0

    if ((EUID != 0)) || ! have apt-get; then
        die "install these first (Debian's names): sudo apt-get install ${missing[*]}"
    fi
    say "installing ${missing[*]}"
    apt_get update || say "going on with the old package lists"
    apt_get install --no-install-recommends "${missing[@]}" ||
        die "could not install ${missing[*]}"
}

conda_tool() {
    type -P micromamba || type -P mamba || type -P conda
}

# conda_prefix NAME PACKAGE...: makes $deps/NAME.
conda_prefix() {
    local prefix=$deps/$1 tool
    shift
    [[ ! -e $prefix/.complete ]] || return 0
    tool=$(conda_tool) || die "install micromamba, mamba or conda, to fetch: $*"
    say "fetching $* from conda-forge into $prefix"
    rm -rf "$prefix"
    quietly "$tool" create --yes --prefix "$prefix" --override-channels \
        --channel conda-forge "$@" || die "could not fetch $*"
    touch "$prefix/.complete"
}

# Prints the prefix of the first supported UCX on PATH that has its headers.
installed_ucx() {
    local program prefix
    while read -r program; do
        prefix=$(dirname "$(dirname "$(realpath "$program")")")
        if grep -qs "UCT_VERNO_STRING *\"$ucx_release\." \
            "$prefix/include/uct/api/version.h"; then
            echo "$prefix"
            return
        fi
    done < <(type -aP ucx_info)
    return 1
}

# Prints the prefix of the UCX to build against, which it fetches if need be.
find_ucx() {
    installed_ucx && return
    [[ -e $deps/ucx/.complete ]] || conda_tool >/dev/null ||
        die "found no UCX $ucx_release. Put its bin directory on PATH (with" \
            "the headers of UCX and rdma-core, and Open MPI 5 for the MPI" \
            "tests), or install micromamba, mamba or conda to have it fetched."
    locked "$deps/.lock" conda_prefix ucx "ucx=$ucx_release" rdma-core \
        openmpi=5 || exit
    echo "$deps/ucx"
}

generate_configure() {
    [[ $root/configure -nt $root/configure.ac ]] || quietly "$root/autogen.sh"
}

# configure_build [OPTION...]: from then on, make keeps the build up to date.
configure_build() {
    local ucx
    [[ ! -e $build/Makefile ]] || return 0
    need_packages "${build_tools[@]}"
    ucx=$(find_ucx) || exit
    locked "$deps/.lock" generate_configure || die "autogen.sh failed"
    mkdir -p "$build"
    (cd "$build" && quietly "$root/configure" --quiet --enable-assertions \
        --with-ucx="$ucx" "$@") ||
        die "configure failed; see $build/config.log"
}

# make_build [gtest]: everything, but the slow monarch_gtest only if asked.
make_build() {
    local target=programs
    [[ ${1-} != gtest ]] || target=all-programs
    quietly make --silent -C "$build" -j"$(nproc)" "$target"
}

# update_build [gtest]
update_build() {
    locked "$build/.build.lock" configure_build || exit
    locked "$build/.build.lock" make_build "$@" || die "the build failed"
}
