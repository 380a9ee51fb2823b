#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# monarch_info --peer: two of them on one fabric, joined over the loopback interface.
# time-limit: 200
# shellcheck source=test/lib/info.sh
. "$(dirname "$0")/../lib/info.sh"

# shellcheck disable=SC2016
peer_terms='
    def pair: .peer.pairs | min_by(.result);
    def problem: finding("peer-test").problem;
    def is_measured: [.latency_us, .messages_per_s, .bandwidth_gbps] | all(. > 0);
    def passes($more): (first(.devices[].ports[] | select(.name | test("_0:")) | .path as $path |
            .transports[] | select(.name == $path)).has - ["connect_to_iface", "connect_to_ep"])
        as $has | pair | .result == "passed" and (.checked | sort) == ($has + $more | sort) and
        .trials_out > 0 and .trials_in > 0 and (.monarch, .stock | is_measured);'

# side_reports SIDE STATUS CONDITION
side_reports() {
    jq -c '.peer, .findings' "$scratch/$1.json"
    [[ $(<"$scratch/$1.status") == "$2" ]] &&
        jq -e --argjson status "$2" "$info_terms $peer_terms is_sound and ([$3] | all)" \
            "$scratch/$1.json"
}

# both_report STATUS CONDITION DEVICE LISTENER JOINER [MEANWHILE]
both_report() {
    on "$3" peers "$scratch" "${@:4}" &&
        side_reports listener "$1" "$2" && side_reports joiner "$1" "$2"
}

first='monarch_info -d mlx5_0' second='monarch_info -d mlx5_1'
fences='["get_fence_put", "put_fence_put", "am_stream"]'
check "every operation passes on the one pair that can meet" both_report 0 \
    "passes($fences), (pair.checked | index(\"tag_rndv_zcopy\")),
        (pair.no_resume | test(\"TM_ENABLE\")),
        ([.peer.pairs[].result] | sort) == [\"passed\", \"unreachable\"]" \
    mlx5,devices=2,link@1=roce "UCX_MONARCH_TM_ENABLE=y "{"$first",monarch_info}
[[ -z $have_efa ]] ||
    check "an EFA that has only messages" both_report 0 \
        'passes(["am_stream", "resume"]), pair.stock.transport == "srd"' \
        efa,rdma=none,reorder=1 monarch_info monarch_info

# The counters show that requests were repeated, and that the peer knew them.
resumes() {
    on mlx5 counted 'duplicates > 0' peers "$scratch" monarch_info monarch_info &&
        side_reports joiner 0 "passes($fences + [\"resume\"]), ids == [], pair.flaps == 0"
}
check "operations outlive an interruption" resumes
check "a device that cannot resume" both_report 0 \
    "passes($fences), ids == [\"no-resume\"]" \
    mlx5,error_psn=zero monarch_info monarch_info
check "resume is off on one host" both_report 0 \
    "passes($fences), ids == [], (pair.no_resume | test(\"RESUME_TIMEOUT\"))" \
    mlx5 monarch_info 'UCX_MONARCH_RESUME_TIMEOUT=0 monarch_info'

flaps() {
    on mlx5,fail_wqe=200 peers "$scratch" monarch_info monarch_info &&
        jq -se '[.[].peer.pairs[].flaps] | add == 1' "$scratch"/{listener,joiner}.json &&
        grep -F '"link-flap"' "$scratch"/{listener,joiner}.json
}
check "a resume does not hide a request that timed out" flaps
check "a fence that does nothing" both_report 1 'problem | test("get_fence_put .* is 0xee")' \
    mlx5,defer_reads=1 monarch_info 'UCX_MONARCH_FENCE=none monarch_info'
check "a soak test goes on until a request fails" both_report 1 \
    'problem | test(" bytes: .*remote operation error")' \
    mlx5,fail_wqe=6000,fail_status=rem_op monarch_info 'monarch_info --duration 1h'
check "ports that pass alone, and do not meet" both_report 1 \
    'finding("peer-test").remedy | test("--device")' \
    mlx5,devices=2,link=roce,gids=ll2,subnet@1=1 "$first" \
    "UCX_MONARCH_CONNECT_TIMEOUT=100ms $second"
check "ports that UCP would not pair" both_report 1 'ids == ["peer-unreachable"],
        (pair.reason | test("InfiniBand and the other Ethernet"))' \
    mlx5,devices=2,link@1=roce "$first" "$second"

# shellcheck disable=SC2016
deserted() {
    on mlx5 peers "$scratch" monarch_info 'monarch_info --duration 1h' 'kill -9 $joiner' &&
        side_reports listener 1 'finding("peer-link").problem | test("has left")'
}
check "the peer is killed" deserted

check_fails "a duration with no unit that is known" "not '3days'" \
    on host monarch_info --peer --duration 3days
check_fails "a port out of range" 'from 0 to 65535' on host monarch_info --peer --port 70000
check_fails "--duration alone" 'need --peer' on host monarch_info --duration 1
finish
