#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The plugin's declarations of UCX's private types agree with the debugging
# information in the real libraries, wherever both use the same name.
# time-limit: 100
# shellcheck source=test/lib/variants.sh
. "$(dirname "$0")/../lib/variants.sh"

plugin=$root/src/uct/ib/monarch
NAMES=$({ echo uct_md_ops_t; grep -ohE '\b(uct|UCT)_\w+' "$plugin"/ucx/abi*.h; } | sort -u)
export NAMES LC_ALL=C

# In 1.20, iface_query_v2 is another function of the same name.
layouts() {
    gdb -batch -nx -x "$root/test/lib/layouts.py" "$1" |
        sed 's/^uct_monarch_md_ops_t/uct_md_ops_t/; s/ /\t/' |
        if [[ $2 == *1.20 ]]; then grep -v '\.iface_query_v2'; else cat; fi | sort
}

# agree HEADERS-PREFIX LIBRARY-PREFIX
agree() {
    cc -g -fno-eliminate-unused-debug-types -I"$plugin" -I"$1/include" -x c \
        -c "$plugin/ucx/abi.h" -o "$scratch/abi.o" || return
    join -t $'\t' <(layouts "$scratch/abi.o" "$1") <(layouts "$2/lib/libuct.so" "$1") |
        awk -F '\t' '$2 != $3 { print $1 " is " $2 ", not " $3; wrong = 1 }
                     END { print NR " compared"; exit wrong || NR < 200 }'
}

for release in "${old_releases[@]}" "$ucx_release"; do
    fetch_ucx "$release"
    check "the layouts of UCX $release" agree "$deps/ucx-$release" "$deps/ucx-$release"
done
check_fails "those of another release are told apart" '^uct_perf_attr_t.latency is' \
    agree "$deps/ucx-1.19" "$deps/ucx-1.18"
finish
