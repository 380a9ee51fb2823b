#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# A program with a UCX of its own under other names, as a Python wheel has it.
# time-limit: 200
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"
require "$(type -P patchelf)" "patchelf is not installed"
require "$(find "$ucx_prefix"/lib*/ucx -name 'libuct_ib.so.0')" "this UCX has no verbs module"

case_limit=20
plugin=$build/src/uct/ib/monarch/.libs
ucx=$(dirname "$(realpath "$ucx_prefix"/lib*/libucs.so.0 | head -n 1)")
verbs=$(dirname "$(realpath "$verbs_prefix"/lib*/{,*/}libibverbs.so.1 2>/dev/null | head -n 1)")
cd "$scratch" || exit

# The prefix that a wheel's UCX was built for is not there at run time.
export UCX_MODULE_DIR=$scratch/nowhere

# rename FILE RUNPATH SONAME...: has the file need the bundle's copies of those.
rename() {
    local soname
    for soname in "${@:3}"; do
        patchelf --replace-needed "$soname" "${soname/.so/-1a2b.so}.0.0" "$1"
    done
    patchelf --set-rpath "$2:$verbs" "$1"
}

# make_bundle DIRECTORY LIBRARY...: with stock's verbs module, and the example as
# a module of the program's.
make_bundle() {
    local sonames=("${@:2}") library file
    sonames=("${sonames[@]##*/}")
    mkdir -p "$1/ucx"
    for library in "${@:2}"; do
        file=${library##*/}
        file=$1/${file/.so/-1a2b.so}.0.0
        cp -L "$library" "$file"
        patchelf --set-soname "${file##*/}" "$file"
        rename "$file" "$PWD/$1" "${sonames[@]}"
    done
    cp -L "$ucx/ucx/libuct_ib.so.0" "$1/ucx/libuct_ib.so.0.0.0"
    rename "$1/ucx/libuct_ib.so.0.0.0" "$PWD/$1" "${sonames[@]}"
    cp hello.so "$1"
    rename "$1/hello.so" "$PWD/$1" "${sonames[@]}"
}

# It opens modules as Python does, runs them, and lists the libraries then loaded.
# With + before it a module is global, and with = it prefers its own libraries.
$cc -o host -x c - -ldl <<'EOF'
#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char **argv)
{
    FILE *maps;
    int c;
    while (--argc > 0) {
        int scope = (**++argv == '+') ? RTLD_GLOBAL : (**argv == '=') ? RTLD_DEEPBIND : 0;
        void *module = dlopen(*argv + (scope != 0), RTLD_NOW | scope);
        if (!module || ((int (*)(void))dlsym(module, "main"))())
            return 1;
    }
    for (maps = fopen("/proc/self/maps", "r"); (c = getc(maps)) != EOF;)
        putchar(c);
    return 0;
}
EOF
$cc -shared -fPIC -o hello.so "$root/examples/hello.c" -I"$ucx_prefix/include" \
    -L"$ucx" -Wl,-rpath,"$ucx" -lucp -lucs
make_bundle wheel "$ucx"/libuc[mstp].so.0
cp "$build/test/apps/ucp_check" wheel
rename wheel/ucp_check "$PWD/wheel" libuc{p,s}.so.0

# loaded NAME: prints the different files of that library in the output.
loaded() {
    grep -oE "/[^ ]*/$1[-.][^/]*$" "$output" | sort -u
}

# one_ucx WARNINGS COMMAND...
one_ucx() {
    "${@:2}" && (($(warnings) == $1 && $(loaded libucs | wc -l) == 1))
}

bundle() {
    bounded "$build/src/tools/monarch_bundle" --plugin "$plugin" "$@"
}

# with DIRECTORY COMMAND...: on the plugin that is there.
with() {
    if [[ -n $need_preload ]]; then
        LD_PRELOAD=${LD_PRELOAD//$plugin/$1} "${@:2}"
    else
        UCX_PLUGIN_PATH=$1 "${@:2}"
    fi
}
export -f with
export need_preload plugin
made=(bash -c 'with "$@"' - "$PWD/made")

# Each of the two processes has its line.
check_prints "a module's UCX gets one line, and no second UCX" 'stays out: .* Run monarch_bundle' \
    one_ucx 2 on mlx5 UCX_TLS=rc ./host wheel/hello.so
check_prints "so does a program's" 'stays out: .* Run monarch_bundle' \
    on mlx5 UCX_TLS=rc wheel/ucp_check --rounds 1 --max-size 1000 tag
check "UCX_LOG_LEVEL=error silences it" \
    one_ucx 0 on mlx5 UCX_TLS=rc UCX_LOG_LEVEL=error ./host wheel/hello.so

check_prints "monarch_bundle makes a plugin" "^export [A-Z_]+=$PWD/made" bundle wheel made
check_prints "it carries the module's traffic" '^Hello' \
    one_ucx 0 job mlx5 monarch 'wqes_ud > 0 && wqes_send > 0' "${made[@]}" ./host wheel/hello.so
check_job "and the program's" mlx5 monarch "$every_kind" "${made[@]}" \
    wheel/ucp_check --rounds 2 --max-size 300000 tag rma
check_hello "the same directory serves an ordinary UCX" "${made[@]}" ./host ./hello.so
check_hello "and both in one process" UCX_MEM_EVENTS=no "${made[@]}" ./host ./hello.so wheel/hello.so

# Bound to the global UCX, the core would warn of its other copy. A module that
# prefers its own libraries goes around the model, so there is no traffic to see.
if [[ -n $need_preload ]]; then
    skip "also if the ordinary one is global" "it goes around the preload library too"
else
    check_prints "also if the ordinary one is global" 'libmonarch_core\.libucs-1a2b' \
        without_warnings on host UCX_TLS=posix UCX_MEM_EVENTS=no UCX_MODULES=monarch \
        "${made[@]}" ./host +./hello.so =wheel/hello.so
fi

# No model stands below a renamed libibverbs, so these see only what is loaded.
mapfile -t rdma_core < <(patchelf --print-needed "$plugin/libmonarch_core.so" |
    sed -nE "s,^lib(ibverbs|mlx5|efa)\.,$verbs/&,p")

# with_verbs BUNDLE COPIES: the plugin loads, beside that many of libibverbs.
with_verbs() {
    bundle "$1" made && one_ucx 0 on host UCX_TLS=posix "${made[@]}" ./host "$1/hello.so" &&
        loaded libmonarch_core && (($(loaded libibverbs | wc -l) == $2))
}
make_bundle whole "$ucx"/libuc[mstp].so.0 "${rdma_core[@]}"
check "a bundled rdma-core is used" with_verbs whole 1
if ((${#rdma_core[@]} > 1)); then
    make_bundle part "$ucx"/libuc[mstp].so.0 "$verbs/libibverbs.so.1"
    check_prints "but not one that lacks a provider" "keeps the host's" with_verbs part 2
fi

mkdir empty
check_fails "no UCX in the bundle" 'has no libucs' bundle empty made
check_fails "an ordinary UCX" 'has the usual names' bundle "$ucx" made
cp wheel/libucs-* wheel/libucs-other.so
patchelf --set-soname libucs-other.so wheel/libucs-other.so
check_fails "two of them" 'more than one libucs' bundle wheel made
check_fails "too few arguments" '^Usage' bundle wheel
finish
