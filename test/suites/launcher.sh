#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# contrib/run-on passes a command's surroundings and results through.
# time-limit: 150
# shellcheck source=test/lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"

run_on=$root/contrib/run-on
cd "$scratch" || exit

# shellcheck disable=SC2016
passes_through() {
    local status=0 out
    out=$(unset UCX_TLS; WORDS='a  "b"' bounded "$run_on" "$1" -- sh -c \
        'echo "$PWD|$WORDS|$1|${UCX_TLS-none}"; echo error >&2; exit 7' - 'c  $d' \
        2>errors) || status=$?
    echo "status $status, output $out"
    grep -x error errors && ((status == 7)) &&
        [[ $out == "$scratch"'|a  "b"|c  $d|none' ]]
}

for device in host mlx5; do
    check "$device: directory, environment, output and status" passes_through $device
done
for device in host mlx5 rxe; do
    check_fails "$device: an unknown option" "unknown.*colour" \
        "$run_on" $device,colour=red -- true
done
check_fails "an unknown device" "unknown device" "$run_on" mlx4 -- true
check_fails "no command" "^Usage" "$run_on" host --
check_fails "rxe: loss without a wire" "devices=2" "$run_on" rxe,loss=1 -- true

if have qemu-system-x86_64; then
    check "rxe: directory, environment, output and status" passes_through rxe
    check_prints "rxe: the time is bounded" '^status 124$' \
        sh -c "'$run_on' rxe,timeout=1 -- sleep 100; echo status \$?"
else
    skip "rxe" "QEMU is not installed"
fi
finish
