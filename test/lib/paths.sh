# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash disable=SC2034
# For the suites that ask ucp_paths which transport UCP takes, and how its queue
# pairs are set up. Stock's transports are the control.

# shellcheck source=test/lib/jobs.sh
. "$(dirname "${BASH_SOURCE[0]}")/jobs.sh"
require "${have_mlx5:+$have_efa}" "this build leaves transports out"
require "$(find "$ucx_prefix"/lib*/ucx -name 'libuct_ib_efa.so*')" \
    "this UCX lacks the stock transports to compare with"

# all_have KIND WORD...: the output has lines of that kind, each with every word.
all_have() {
    local lines word
    lines=$(grep "^$1 " "$output") || return
    for word in "${@:2}"; do
        ! grep -vwE -- "$word" <<<"$lines" || return
    done
}

# gives 'WORD...' WARNINGS DEVICE [VARIABLE=value...] COMMAND...: the words are
# attributes of every queue pair.
gives() {
    # shellcheck disable=SC2086
    on "${@:3}" && all_have qp $1 && (($(warnings) == $2))
}

# takes REGEX DEVICE [VARIABLE=value...] COMMAND...: every lane is such a
# transport, and nothing is logged.
takes() {
    without_warnings on "${@:2}" && all_have transport "$1"
}
