#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The plugin compiles for aarch64, with its barriers. It is not linked or run.
# time-limit: 200
# shellcheck source=test/lib/variants.sh
. "$(dirname "$0")/../lib/variants.sh"

cross_compile() {
    check "aarch64: $1" aarch64-linux-gnu-gcc "${@:3}" -g0 -S "$2" \
        -o "$scratch/${1//\//-}.s"
}

for_each_source 'src/*' cross_compile

# No model can see a barrier that is missing, or stronger than stock's.
for barrier in 'dmb\s+ishst' 'dmb\s+oshst' 'hint\s+#6'; do
    check "aarch64: monarch_x posts with ${barrier/\\s+/ }" \
        grep -Eq "$barrier" "$scratch"/*-rc-mlx5-blueflame.c.s
done
check "aarch64: monarch_x polls with dmb oshld" \
    grep -Eq 'dmb\s+oshld' "$scratch"/*-rc-mlx5-poll.c.s
check "aarch64: monarch_x has no dsb" \
    awk '/^[ \t]*dsb/ { print FILENAME; exit 1 }' "$scratch"/*-rc-mlx5-*.s
check "aarch64: monarch_e has dsb st" grep -Eq 'dsb\s+st' "$scratch"/*-srd-send.c.s
finish
