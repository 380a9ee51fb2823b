#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The tarball, and a plugin installed from a clone.
# time-limit: 500
# shellcheck source=test/lib/variants.sh
. "$(dirname "$0")/../lib/variants.sh"

prefix=$scratch/prefix
plugin=("$prefix"/lib/ucx/lib{uct_monarch.so.0,monarch_core.so})
quick=(--quiet --without-gtest --without-mpi CFLAGS=-O0)

install_clone() {
    git clone --quiet "file://$root" "$scratch/clone" && cd "$scratch/clone" &&
        ./autogen.sh &&
        ./configure "${quick[@]}" --with-ucx="$ucx_prefix" --prefix="$prefix" &&
        make --silent install
}

tree_stays_clean() {
    ! git -C "$scratch/clone" status --porcelain | grep .
}

# This covers DESTDIR and uninstall too. All suites have run on the main build.
distcheck() {
    make --silent -C "$scratch/clone" distcheck SUITES=example \
        DISTCHECK_CONFIGURE_FLAGS="${quick[*]}"
}

# Prints the files that it lacks.
tarball_is_complete() {
    ! comm -23 <(git -C "$scratch/clone" ls-files ':!.*' ':!test/checks' \
        ':!contrib/check' | sort) \
        <(tar -tf "$scratch"/clone/monarch-*.tar.gz | cut -d / -f 2- | sort) | grep .
}

# Prints those that neither UCX nor monarch_info looks up.
exports_nothing_else() {
    local symbols
    symbols=$(nm --dynamic --defined-only -A "${plugin[@]}") &&
        ! grep -vE ' (ucs_module_global_init|uct_monarch_drill)$|^$' <<<"$symbols"
}

needs_no_stock_transport() {
    local headers
    headers=$(readelf --dynamic "${plugin[@]}") && ! grep libuct_ib <<<"$headers"
}

check "make install, from a clone" install_clone
check "git ignores all that a build makes" tree_stays_clean
check "make distcheck" distcheck
check "the tarball lacks nothing" tarball_is_complete
rm -rf "$scratch/clone"

check "the plugin exports only what UCX and monarch_info need" exports_nothing_else
check "the plugin does not link to libuct_ib" needs_no_stock_transport
check_installed "the installed plugin carries traffic" "$ucx_prefix" \
    UCX_PLUGIN_PATH="$prefix/lib/ucx"
finish
