# SPDX-License-Identifier: BSD-3-Clause
# Turns a GoogleTest program's output into TAP results, without a plan.
# Variables: label, put before each name; status, the program's exit status.

function report_failure(what,    i) {
    print "not ok - " label ": " what
    for (i = (lines > 60) ? lines - 60 : 0; i < lines; i++) {
        print "#   " text[i]
    }
    failed++
}

function next_test(new_name) {
    name   = new_name
    lines  = 0
    reason = ""
}

BEGIN { next_test("") }

/^\[ RUN      \] / { next_test($4); next }

name != "" && index($0, "[       OK ] " name) {
    print "ok - " label ": " name
    passed++
    next_test("")
    next
}

name != "" && index($0, "[  SKIPPED ] " name) {
    if (reason == "") {
        report_failure(name " was skipped with no reason")
    } else {
        print "ok - " label ": " name " # SKIP " reason
    }
    next_test("")
    next
}

name != "" && index($0, "[  FAILED  ] " name) {
    report_failure(name)
    next_test("")
    next
}

{
    if (lines > 0 && text[lines - 1] ~ /: Skipped$/) {
        reason = $0
    }
    text[lines++] = $0
}

END {
    if (name != "") {
        report_failure(name " did not finish (exit status " status ")")
    } else if (status != 0 && !failed) {
        report_failure("exit status " status)
    } else if (!passed && !failed) {
        report_failure("no test passed: the whole device was skipped")
    }
}
