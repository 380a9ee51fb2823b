#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The runner and the TAP library count every kind of failure as one.
# time-limit: 120
# shellcheck source=test/lib/tap.sh
. "$(dirname "$0")/../lib/tap.sh"

# run_suite BODY [OPTION]
run_suite() {
    printf '#!/usr/bin/env bash\n. %q\n%s\n' "$root/test/lib/tap.sh" "$1" \
        >"$scratch/sample.sh"
    chmod +x "$scratch/sample.sh"
    MONARCH_SUITE_PATH=$scratch MONARCH_LOGS=$scratch \
        "$root/test/lib/run-suites" "${@:2}"
}

# fails NAME BODY [OPTION]
fails() {
    check_fails "$1" '^[0-9]+ passed, 1 failed' run_suite "${@:2}"
}

# gtest_suite STATUS LINE...: the body of a suite whose program prints those.
gtest_suite() {
    printf '%s\n' "${@:2}" >"$scratch/gtest"
    echo "check_gtest label sh -c 'cat $scratch/gtest; exit $1'; finish"
}

check_prints "totals" '^2 passed, 0 failed, 1 skipped$' run_suite \
    'check a true; check_prints b "^x$" echo x; skip c why; finish'
fails "a failed command" 'check a false; finish'
fails "a missing line" 'check_prints a y echo x; finish'
fails "an expected failure that succeeds" 'check_fails a x echo x; finish'
fails "an expected failure that crashes" \
    'check_fails a x sh -c "echo x; kill -ABRT \$\$"; finish'
fails "a case that hangs" 'case_limit=0.1; check a bounded sleep 60; finish'
fails "a suite that hangs" $'# time-limit: 1\nsleep 60'
fails "a suite that stops early" 'check a true; exit 0'
fails "an empty suite" 'finish'
fails "a skipped suite, when strict" 'require "" why' --strict
check_prints "a skipped suite" '^0 passed, 0 failed, 1 skipped$' \
    run_suite 'require "" why'
check_fails "an unknown suite" "no suite matches" run_suite finish missing

passes=('[ RUN      ] a.b' '[       OK ] a.b (0 ms)')
skips=('[ RUN      ] a.c' 'a.cc:1: Skipped' 'why' '[  SKIPPED ] a.c (0 ms)')
check_prints "gtest: totals" '^1 passed, 0 failed, 1 skipped$' run_suite \
    "$(gtest_suite 0 "${passes[@]}" "${skips[@]}" '[  SKIPPED ] a.c')"
check_prints "gtest: the reason for a skip" 'a.c # SKIP why$' \
    cat "$scratch/sample.log"
fails "gtest: a failure" "$(gtest_suite 1 '[ RUN      ] a.b' \
    '[  FAILED  ] a.b (0 ms)' '[  FAILED  ] a.b')"
fails "gtest: a crash" "$(gtest_suite 139 "${passes[@]}" '[ RUN      ] a.c')"
fails "gtest: a failure at exit" "$(gtest_suite 1 "${passes[@]}")"
fails "gtest: a whole device skipped" "$(gtest_suite 0 "${skips[@]}")"
finish
