# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Where things are, and how the scripts speak. Sourced by every script.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)

if [[ -n ${MONARCH_BUILD-} ]]; then
    build=$(realpath -m "$MONARCH_BUILD")
elif [[ -e $root/config.status ]]; then
    build=$root
else
    build=$root/build
fi

say() {
    echo "${0##*/}: $*" >&2
}

die() {
    say "$@"
    exit 2
}

have() {
    command -v "$1" >/dev/null
}

# quietly COMMAND...: shows the output only if the command fails.
quietly() {
    local output status=0
    output=$("$@" 2>&1 </dev/null) || status=$?
    ((status == 0)) || tail -n 100 <<<"$output" >&2
    return "$status"
}

# locked FILE COMMAND...: runs the command in a subshell, alone among all that
# name FILE.
locked() {
    mkdir -p "$(dirname "$1")"
    (
        flock 9
        "${@:2}" 9>&-
    ) 9>>"$1"
}

# Reads what configure found (see config/build.sh.in).
load_build() {
    [[ -r $build/config/build.sh ]] || die "$build is not configured"
    # shellcheck source=config/build.sh.in
    . "$build/config/build.sh"
}
