#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# monarch_info --pid, on processes that call no progress.
# time-limit: 200
# shellcheck source=test/lib/info.sh
. "$(dirname "$0")/../lib/info.sh"

pid_terms='
    def conns: .ifaces[0].connections;
    def finding: [.findings[].id] | join(" ");'

# hanging DEVICE COMMAND... -- JUDGE...: JUDGE runs with the $pid that COMMAND prints.
hanging() {
    local command=() status=0 pid='' word=''
    while [[ $1 != -- ]]; do
        command+=("$1")
        shift
    done
    coproc on "${command[@]}"
    while [[ $word != pid ]]; do
        read -r word pid <&"${COPROC[0]}" || return
    done
    "${@:2}" || status=$?
    crash
    return "$status"
}

crash() {
    [[ -z ${COPROC_PID-} ]] || kill -KILL "$pid"
    wait
}

# shows STATUS CONDITION [WRAPPER...]
shows() {
    local status=0
    on host "${@:3}" monarch_info --json --pid "$pid" >"$scratch/report" || status=$?
    jq -c . "$scratch/report" | cut -c -3000
    ((status == $1)) && jq -e "$pid_terms .pid == $pid and ([$2] | all)" "$scratch/report"
}

mlx5=(mlx5_0:1 mlx5_0:1)

for transport in monarch_v ${have_mlx5:+monarch_x} ${have_efa:+monarch_e}; do
    device=mlx5
    [[ $transport != monarch_e ]] || device=efa
    check "$transport: senders that have run out of credits" \
        hanging $device uct_steps "$transport" ${device}_0:1{,} 2 send fill hang -- shows 0 "
            finding == \"\", [.ifaces[].endpoints] == [2, 0],
            (.ifaces[] | .transport == \"$transport\" and .port == \"${device}_0:1\"),
            [conns[] | [.state, .role, .credits]] == [range(2) | [\"READY\", \"active\", 0]],
            (conns[] | .outstanding > 0 and .unchanged_s > 0),
            conns[0].peer == .ifaces[1].address,
            ([.ifaces[].connections[] | [.peer_pid, .peer_host]] | unique) ==
                [[.pid, (.host | split(\".\")[0][:27])]],
            ([conns[].peer_qp] | sort) == ([.ifaces[1].connections[].qp] | sort)"
done
check "more connections than one answer holds" \
    hanging mlx5 uct_steps monarch "${mlx5[@]}" 256 send hang -- shows 0 '
        (.ifaces[].connections | length == 256 and (map(.qp) | unique | length) == 256),
        (conns[] | .outstanding == 0 and (has("unchanged_s") | not))'
check "a connection that is not answered" \
    hanging mlx5,outage=long uct_steps monarch_v "${mlx5[@]}" 1 fill hang -- shows 0 '
        conns[0] | .state == "CONNECTING" and .state_age_s > 0'

check "a connection that has resumed, and is interrupted again" \
    hanging mlx5 UCX_MONARCH_RESUME_TIMEOUT=60m uct_steps monarch "${mlx5[@]}" 1 \
    send set=fail_wqe=1 send set=outage=long fill spin hang -- shows 0 '
        conns[0] | .state == "INTERRUPTED" and .resumes == 1 and .outstanding > 0 and
            (.error | test("network is down"))'

check "endpoints that take turns under a bound" \
    hanging mlx5 UCX_MONARCH_MAX_QPS=4 uct_steps monarch "${mlx5[@]}" 8 send send fill hang -- \
    shows 0 '(.ifaces[0] | .endpoints == 8 and .evictions >= 5),
        any(conns[]; .evictions > 0), any(conns[]; .state == "WAITING")'

failed=(mlx5 uct_steps monarch "${mlx5[@]}" 2 send 'set=fail_wqe=1,fail_status=rem_op' send fill hang)
check "the last error" hanging "${failed[@]}" -- shows 0 '
    (.ifaces[0] | .failures == 1 and (.last_error | test("send ended with .remote operation"))),
    ([conns[] | [.state, has("error")]] | sort) == [["FAILED", true], ["READY", false]]'

# Cookies and keys have 32 bits or more.
check "no cookie and no key" hanging "${failed[@]}" -- shows 0 '
    (.ifaces | .. | numbers < 16777216), (.ifaces | .. | strings | test("[0-9a-fA-F]{7}") | not)'

# Prints the fields that the manual page lacks.
fields_are_documented() {
    local known
    known=$(sed -n '/^.SH A RUNNING/,/^.SH FINDINGS/ { /^.TP/ { n; s/ /_/g; p } }' \
        "$root/src/tools/monarch_info.1")
    tr -d '\n' <"$root/src/uct/ib/monarch/base/inspect.c" | grep -oP 'inspect_\w+\(\s*strb,\s+"\K\w+' |
        sort -u >"$scratch/fields"
    grep -qx credits "$scratch/fields" && while read -r field; do
        [[ $known =~ [_\"]$field(\"|_\"|$'\n'|$) ]] || { echo "$field" && return 1; }
    done <"$scratch/fields"
}
check "the manual page lists the fields" fields_are_documented

only_owner_and_root() {
    # The build may be in a directory that is closed to other users.
    local as=(setpriv --{inh,ambient}-caps=+dac_override --reuid)
    shows 0 'conns | length == 1' && shows 0 'conns | length == 1' "${as[@]}" 1001 &&
        shows 1 'finding == "process-access", .ifaces == []' "${as[@]}" 1002
}
if ((EUID == 0)); then
    check "only the owner and root are answered" \
        hanging mlx5 uct_steps monarch "${mlx5[@]}" 1 send user=1001 hang -- only_owner_and_root
else
    skip "only the owner and root are answered" "it takes root to be other users"
fi

# shellcheck disable=SC2016
renamed=(unshare --uts sh -c 'printf "a\033[2J\"%%s\377-far-too-long-for-a-message.org" \
    >/proc/sys/kernel/hostname && exec "$@"' -)
if "${renamed[@]}" true 2>/dev/null; then
    check "a peer's host name stays text" \
        hanging mlx5 "${renamed[@]}" uct_steps monarch "${mlx5[@]}" 1 send hang -- shows 0 \
        '.ifaces[].connections[].peer_host == "a??2J??s?-far-too-long-for-"'
else
    skip "a peer's host name stays text" "this user may not name a host of its own"
fi

leaves_nothing() {
    grep " @monarch/[0-9]*/$pid$" /proc/net/unix && crash &&
        ! grep "monarch/[0-9]*/$pid$" /proc/net/unix && rmdir "$scratch/empty" &&
        shows 1 'finding == "no-process"'
}
mkdir "$scratch/empty"
check "a crash leaves nothing behind" \
    hanging mlx5 -C "$scratch/empty" {HOME,TMPDIR,XDG_RUNTIME_DIR}="$scratch/empty" \
    uct_steps monarch "${mlx5[@]}" 1 send hang -- leaves_nothing

# shellcheck disable=SC2016
check "a process without the plugin" hanging host sh -c 'echo pid $$; exec sleep 60' -- \
    shows 1 'finding == "no-iface"'
check_fails "a pid that is no number" "not '12x'" on host monarch_info --pid 12x
check_fails "--pid with another option" 'only with --json' on host monarch_info --pid 1 -t

require "$(type -P python3)" "Python is not installed"

# Requests of no bytes, too few, too many, and for what is far beyond the end.
survives_bad_requests() {
    python3 - "$pid" <<'EOF' && shows 0 'conns | length == 1'
import os, socket, sys
client = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
client.bind("")
client.settimeout(60)
client.connect(f"\0monarch/{os.stat('/proc/self/ns/pid').st_ino}/{sys.argv[1]}")
for request in b"", bytes(7), bytes(9), bytes(60000), b"\xff" * 8, bytes(4) + b"\xff" * 4:
    client.send(request)
assert [client.recv(99), client.recv(99)] == [b"", b""]
EOF
}
check "bad requests get no answer" \
    hanging mlx5 uct_steps monarch "${mlx5[@]}" 1 send hang -- survives_bad_requests

printf '%b\n' iface '"port a\033[2J\r"}\\\xff%s' '#bad"name 1' '#endpoints nan' \
    '"no_value' conn '?pending 1' >"$scratch/answer"
fake=(python3 "$root/test/lib/fake_process.py" "$scratch/answer")
stays_plain() {
    shows 0 '.ifaces == [{port: "a?[2J?\"}\\?%s", connections: [{pending: true}]}]' &&
        on host monarch_info --pid "$pid" >"$scratch/text" &&
        grep -F 'port: a?[2J?"}\?%s' "$scratch/text" && ! LC_ALL=C grep '[^ -~]' "$scratch/text"
}
check "text stays text" hanging host "${fake[@]}" -- stays_plain

is_not_believed() {
    local pid=$$
    shows 1 'finding == "no-answer", .ifaces == []'
}
check "an answer from another process" hanging host "${fake[@]}" $$ -- \
    is_not_believed
finish
