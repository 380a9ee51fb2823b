# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# For the suites of monarch_info, which judge its JSON with jq.

# shellcheck source=test/lib/tap.sh
. "$(dirname "${BASH_SOURCE[0]}")/tap.sh"
require "$(type -P jq)" "jq is not installed"

# What a condition may use. No report lacks a remedy, or contradicts its status.
# shellcheck disable=SC2016
info_terms='
    def port: .devices[0].ports[0];
    def ids: [.findings[].id] | unique - ["locked-memory", "gpu-memory"];
    def finding($id): first(.findings[] | select(.id == $id));
    def uses: [port.gids | sort_by(.index)[].use];
    def all_pass: [.devices[].ports[].transports[]] | length > 0 and all(
        .has as $has | [$has[] | select(startswith("connect_to"))] as $modes
        | .self_test | .failed == 0 and .passed > 0 and
            ([.[$modes[]]] | all(. == $has - $modes)));
    def is_sound: .usable == ($status == 0) and has("use") == .usable and
        all(.findings[]; .remedy != "") and
        (.usable or any(.findings[]; .level == "error"));'

# reports STATUS CONDITION COMMAND...: the command ends in monarch_info.
reports() {
    local status=0
    "${@:3}" --json >"$scratch/report" || status=$?
    jq -c 'del(.host, .ucx)' "$scratch/report"
    echo "exit status $status"
    ((status == $1)) &&
        jq -e --argjson status "$status" "$info_terms is_sound and ($2)" "$scratch/report"
}

# check_info NAME STATUS CONDITION DEVICE [VARIABLE=value...] COMMAND...
check_info() {
    check "$1" reports "$2" "$3" on "${@:4}"
}

# remedy ID: of that finding in the latest report.
remedy() {
    jq -r --arg id "$1" 'first(.findings[] | select(.id == $id)).remedy' "$scratch/report"
}
