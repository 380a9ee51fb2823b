#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# monarch_info against the kernel's RDMA stack. One guest makes all the reports,
# breaking its device further for each; they are judged outside, which is faster.
# time-limit: 300

# record NAME COMMAND...: prints one line, of the name, the status and the report.
record() {
    local report status=0
    report=$("${@:2}" --json) || status=$?
    echo "$1 $status ${report//$'\n'/}"
}

make_reports() {
    local node=/dev/infiniband/uverbs0 tries=100
    export UCX_MODULES=monarch

    touch /dev/nvidiactl
    record self-test as-user 8192 monarch_info --self-test
    record low-limit as-user 64 monarch_info
    chmod go= "$node"
    record permission as-user 8192 monarch_info
    mv "$node" "$node.away"
    record node monarch_info
    mv "$node.away" "$node"

    # The kernel updates the table in the background.
    ip address flush dev net0
    while grep -q c000:0201 /sys/class/infiniband/rxe0/ports/1/gids/1 && ((tries--)); do
        sleep 0.1
    done
    record address monarch_info
    ip link set net0 down
    record down monarch_info
    rdma dev set rxe0 name rxe_with_a_long_name
    record name monarch_info
    rdma link delete rxe_with_a_long_name
    record none monarch_info
}

if [[ ${1-} == --in-guest ]]; then
    make_reports
    exit
fi

# shellcheck source=test/lib/info.sh
. "$(dirname "$0")/../lib/info.sh"
require "$(type -P qemu-system-x86_64)" "QEMU is not installed"

replay() {
    local status report
    read -r _ status report < <(grep "^$1 " "$scratch/records") || return 2
    echo "$report"
    return "$status"
}

# check_record NAME RECORD STATUS CONDITION
check_record() {
    check "$1" reports "$3" "$4" replay "$2"
}

case_limit=250
on rxe "$0" --in-guest >"$scratch/records"

check_record "the self-test, as a user with 8 MiB" self-test 0 'all_pass and ids == [] and
    .host.locked_memory == "8192 KiB" and port.path == "monarch_v" and
    (port.gids[0] | .gid == "::ffff:192.0.2.1" and .interface == "net0")'
check_record "a GPU that is out of reach" self-test 0 \
    'finding("gpu-memory").problem | test("cuda")'
check_record "a limit of 64 KiB" low-limit 1 \
    'finding("iface-failed").problem | test("limit is 64 KiB")'
check_record "no permission" permission 1 'ids == ["device-access"]'
check_record "no device node" node 1 'ids == ["no-device-node"]'
check_record "no IP address" address 0 'finding("link-local").remedy | endswith("dev net0")'
check_record "the port is down" down 1 'finding("port-down").remedy | test("set net0 up")'
check_record "a long name" name 1 'ids == ["device-name"]'
check_record "no device" none 1 'ids == ["no-device"]'
finish
