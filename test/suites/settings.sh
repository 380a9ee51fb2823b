#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The docs agree with the plugin's settings and messages.
# time-limit: 60
# shellcheck source=test/lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"
require "${have_mlx5:+$have_efa}" "the docs cover transports that this build leaves out"

# Prints the variables that the docs or the messages name, and UCX does not know.
settings_exist() {
    local known
    known=$(on host ucx_info -cf | grep -oE 'UCX_MONARCH_\w+') || return
    ! grep -rhoIE 'UCX_MONARCH_\w*[A-Z]\b' "$root"/{README.md,docs,src} \
        --include='*.md' --include='*.[ch1]' | grep -vE '_NAME$|_H_?$' |
        grep -vxF "$known"
}

# Prints those that neither the plugin nor UCX has.
messages_exist() {
    local quote status=0 quotes
    # shellcheck disable=SC2016
    quotes=$(sed -n 's/^| `\([^`]*\)`.*/\1/p' "$root/docs/troubleshooting.md")
    while read -r quote; do
        if [[ -z $quote ]] || ! grep -qF -- "$quote" \
            "$build"/src/uct/ib/monarch/.libs/lib{uct_monarch,monarch_core}.so \
            "$root/src/uct/ib/monarch/ucx/preload.c" "$ucx_prefix"/lib*/libuc[ps].so; then
            echo "missing: $quote"
            status=1
        fi
    done <<<"$quotes"
    return "$status"
}

check "docs/settings.md is up to date" "$root/contrib/settings-page" --check
check "each setting that is named exists" settings_exist
check "each message in docs/troubleshooting.md exists" messages_exist
check_prints "FAILURE is the level at which a handled failure is logged" \
    'UCX +WARN +mlx5_0:1: connection from .* failed' \
    on mlx5 UCX_TLS=monarch UCX_MONARCH_FAILURE=warn UCX_KEEPALIVE_INTERVAL=50ms \
    ucp_check --max-size 1000 --error-limit 12 --rounds 1 kill-idle
finish
