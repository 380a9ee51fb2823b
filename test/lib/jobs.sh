# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash disable=SC2034
# End-to-end jobs, for the suites on the models and in the guest. UCX_TLS names
# no transport but the plugin's, and the device's counters must show the traffic.

# shellcheck source=test/lib/tap.sh
. "$(dirname "${BASH_SOURCE[0]}")/tap.sh"

case_limit=60
rc_transports=(monarch_v ${have_mlx5:+monarch_x})

# UCP has no protocol for atomics in peer-failure mode, on any transport.
peer_failure_cases=(wakeup tag am stream rma)
ucp_cases=("${peer_failure_cases[@]}" atomics32 atomics64)

# More of each than the loopback self-tests of two processes account for.
one_sided='wqes_write > 10 && wqes_read > 40'
every_kind="wqes_send > 20 && $one_sided"

# Counts those in the output of the current check. UCX warns of leaked objects,
# unused settings and errors that it rides out.
warnings() {
    grep -cE 'UCX +(WARN|ERROR)' "$output"
}

without_warnings() {
    "$@" && (($(warnings) == 0))
}

# resumes COMMAND...: it succeeds, a connection has resumed, and none has failed.
resumes() {
    "$@" && grep -q 'UCX  WARN .* resumed after' "$output" &&
        ! grep -E 'UCX +(WARN|ERROR)' "$output" | grep -vE 'is interrupted|resumed after'
}

# aborts COMMAND...: with no core file, and no time spent on a backtrace.
aborts() {
    local status=0
    ulimit -c 0
    UCX_HANDLE_ERRORS=none "$@" || status=$?
    ((status == 128 + 6))
}

# fail_a_get VARIABLE=value...: in a UCP program that has no error handler.
fail_a_get() {
    on mlx5,fail_wqe=500,fail_status=rem_op "$@" counted 'faults == 1' \
        ucx_perftest -l -t ucp_get -n 1000 -w 1 -f
}

# job DEVICE TRANSPORTS CONDITION [VARIABLE=value...] COMMAND...
job() {
    on "$1" UCX_TLS="$2" counted "$3" env "${@:4}"
}

# check_job NAME DEVICE TRANSPORTS CONDITION [VARIABLE=value...] COMMAND...
check_job() {
    check "$1" without_warnings job "${@:2}"
}

# check_perftests DEVICE TRANSPORT PORT COUNTER: each iteration adds to COUNTER.
check_perftests() {
    local iterations=200 test
    local run=("$1" "$2" "$4 >= $iterations" launch perftest -n "$iterations" -w 10 -f)

    for test in am_lat am_bw put_lat put_bw 'get -D zcopy' fadd cswap; do
        # shellcheck disable=SC2086
        check_job "$2: ucx_perftest -t $test" "${run[@]}" -x "$2" -d "$3" -t $test
    done
    for test in tag_lat 'tag_bw -s 65536' 'ucp_put_bw -s 4096' ucp_get ucp_am_bw; do
        # shellcheck disable=SC2086
        check_job "$2: ucx_perftest -t $test" "${run[@]}" -t $test
    done
}

# check_hello NAME [VARIABLE=value...] PROGRAM: runs examples/hello.c.
check_hello() {
    check_prints "$1" '^Hello from the other process$' \
        without_warnings job mlx5 monarch 'wqes_ud > 0 && wqes_send > 0' "${@:2}"
}
