# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# For the suites that run monarch_gtest; see test/gtest/README.md.

# shellcheck source=test/lib/tap.sh
. "$(dirname "${BASH_SOURCE[0]}")/tap.sh"
require "$have_gtest" "GoogleTest is not installed"

case_limit=600

# check_uct DEVICE[,option=value...] TRANSPORT FILTER: on the first device; a
# second one is only a peer. DEVICE is `rxe` once the suite is in the guest.
check_uct() {
    local label=$1 place=$1 port=${1%%,*}_0:1
    if [[ $1 == rxe ]]; then
        place=guest port=rxe0:1
    elif [[ $2 == monarch_x && -z $have_mlx5 ]]; then
        skip "$label: $2" "it was left out of the build"
        return
    fi
    check_gtest "$label" on "$place" MONARCH_GTEST_TLS="$2" \
        MONARCH_GTEST_DEVICES="$port" monarch_gtest --gtest_filter="$3"
}
