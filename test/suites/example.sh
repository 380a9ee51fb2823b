#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# examples/hello.c, compiled as its own comment says.
# time-limit: 100
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"

cd "$scratch" || exit
cp "$root/examples/hello.c" .
check "the example compiles" on host sh -c "$(grep -o 'cc hello.c .*' hello.c)"
check_hello "the example runs" ./hello
finish
