#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# monarch_info on the models: its report, its findings and its self-test.
# time-limit: 200
# shellcheck source=test/lib/info.sh
. "$(dirname "$0")/../lib/info.sh"

plugin=$build/src/uct/ib/monarch/.libs/libuct_monarch.so.0
best=monarch_${have_mlx5:+x}
best=${best/%_/_v}

check_prints "--help" '^Usage: monarch_info' on host monarch_info --help
check_prints "--version" "for UCX $ucx_version" on host monarch_info --version
check_fails "an unknown option" '^Usage' on host monarch_info --fast
check_fails "an argument" "unexpected argument 'x'" on host monarch_info x
check_fails "a full disk" 'cannot write' on mlx5 sh -c 'monarch_info >/dev/full'
check_prints "the text has the GID table" '^ +- 3 +::ffff:198.18.0.1 +RoCE v2 .*chosen$' \
    on mlx5,link=roce monarch_info
check_prints "the text has the line for Open MPI" \
    '^  open mpi: mpirun .*pml_ucx_tls any .*-x UCX_TLS=monarch ' on mlx5 monarch_info

# Prints the ids that are not in both.
findings_are_documented() {
    diff <(cat "$root"/src/tools/*.c | tr -d '\n' |
        grep -oP 'finding_add\(\s*\w+,\s+"\K[^"]+' | sort -u) \
        <(sed -n '/^.SH FINDINGS/,/^.SH EXIT/ { /^.TP/ { n; s/\\//g; p } }' \
            "$root/src/tools/monarch_info.1" | grep -oP ' \K[a-z][a-z0-9-]+' | sort)
}
check "the manual page lists the findings" findings_are_documented

check_info "an InfiniBand port" 0 "ids == [] and (.devices[0] |
        .pci == \"0000:10:00.0\" and .numa_node == 0) and (port |
        .state == \"active\" and .link_layer == \"InfiniBand\" and .lid > 0 and
        .speed_gbps == 100 and .mtu == 2048 and .path == \"$best\")" \
    mlx5,speed=100,mtu=2048 monarch_info
check_info "JSON survives any byte" 0 'any(.host.environment[]; startswith("UCX_X=\"\\\n"))' \
    mlx5 UCX_X=$'"\\\n\xff' monarch_info
for option in vendor=other srq=0; do
    check_info "$option takes the verbs path" 0 'port.path == "monarch_v"' \
        "mlx5,$option" monarch_info
done
check_info "what is not available" 0 'port.transports | all(
        (.lacks | index("fadd64") and index("am_zcopy")) and (.has | index("put_zcopy")))' \
    mlx5,atomics=0,sge=1 monarch_info
check_info "no UD" 0 'ids == ["needs-aux"] and (.use.ucx | endswith("tcp:aux"))' \
    mlx5,ud=0 monarch_info
check_info "no dma-buf" 0 '.devices[0].registers | index("dma-buf") | not' \
    mlx5,dmabuf=0 monarch_info

check_info "the choice of a GID" 0 'port.gid_index == 4 and (port.gid_reason | test("IPv4"))
        and uses == ["unused", "fallback", "fallback", "chosen"]' \
    mlx5,link=roce,gids=ll2+hole+ip6v2+ip4v1+ip4v2 monarch_info
for prefix in MONARCH "${best^^}"; do
    check_info "UCX_${prefix}_GID_INDEX" 0 '(port.gid_reason | test("GID_INDEX")) and
            uses == ["unused", "unused", "chosen", "unused"]' \
        mlx5,link=roce "UCX_${prefix}_GID_INDEX=2" monarch_info
done
check_info "a wrong GID_INDEX" 1 'finding("iface-failed").problem | test("usable are 3 ")' \
    mlx5,link=roce UCX_MONARCH_GID_INDEX=9 monarch_info
check_info "only link-local GIDs" 0 'ids == ["link-local"] and port.gid_index == 1' \
    mlx5,link=roce,gids=ll1+ll2 monarch_info
check_info "only RoCE v1" 0 'ids == ["roce-v1"]' mlx5,link=roce,gids=ip4v1 monarch_info
check_info "no GID" 1 'ids == ["no-gid"]' mlx5,link=roce,gids=hole monarch_info

check_info "no device" 1 'ids == ["no-device"] and .devices == []' \
    mlx5 SYSFS_PATH="$scratch" monarch_info
check_info "a port is down" 1 'ids == ["port-down"] and port.state == "down"' \
    mlx5,port=down monarch_info
check_info "one of two ports is down" 0 'ids == ["port-down"]' \
    mlx5,devices=2,port@0=down monarch_info
check_info "--device picks a port" 1 '[.devices[].name] == ["mlx5_1"]' \
    mlx5,devices=2,port@1=down monarch_info --device mlx5_1:1
for name in mlx5 mlx5_0:2; do
    check_info "--device $name" 1 'ids == ["no-device"]' mlx5 monarch_info -d "$name"
done
check_info "a device that does not open" 1 'ids == ["device-failed"]' \
    mlx5,fatal=1 monarch_info
check_info "a setting that does not parse" 1 'finding("iface-failed").problem | test("SL")' \
    mlx5 UCX_MONARCH_SL=high monarch_info
check_info "too few receives to match tags" 1 'finding("iface-failed").remedy | test("unset")' \
    mlx5 UCX_MONARCH_TM_ENABLE=y UCX_MONARCH_RX_QUEUE_LEN=8 monarch_info
for tls in rc,sm ^monarch; do
    check_info "UCX_TLS=$tls" 0 'ids == ["not-selected"]' mlx5 UCX_TLS=$tls monarch_info
done
check_info "UCX_TLS names a transport that no port has" 1 "ids == [\"not-selected\"] and
        (finding(\"not-selected\").problem | test(\"$best\"))" mlx5 UCX_TLS=monarch_e monarch_info
check_info "UCX_NET_DEVICES names no device" 1 'ids == ["unknown-device"] and
        (finding("unknown-device").remedy | test("mlx5_1:1"))' \
    mlx5,devices=2 UCX_NET_DEVICES=mlx5-1:1 monarch_info
check_info "UCX_NET_DEVICES names one too many" 0 'ids == ["unknown-device"]' \
    mlx5 UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1 monarch_info
check_info "UCX_NET_DEVICES names no RDMA port" 0 '
        finding("not-selected").problem | test("NET_DEVICES=lo")' \
    mlx5 UCX_NET_DEVICES=lo UCX_TLS=monarch,tcp monarch_info
check_info "UCP refuses a setting" 1 'finding("ucp-failed").problem | test("RNDV_THRESH")' \
    mlx5 UCX_RNDV_THRESH=high monarch_info
check_info "more devices than UCP takes" 0 'ids == ["resource-limit"]' \
    mlx5,devices=2 UCX_MAX_COMPONENT_MDS=1 monarch_info
check_info "more resources than UCP takes" 1 'ids == ["resource-limit"]' \
    mlx5,devices=32 UCX_MAX_COMPONENT_MDS=inf monarch_info -d mlx5_0

mkdir "$scratch/site"
printf '%s\n' UCX_IB_SL=3 UCX_MONARCH_HOP_LIMIT=8 UCX_MONARCH_PKYE=1 '[elsewhere]' \
    'CPU model=none' UCX_MONARCH_RETRY_COUNT=1 UCX_MONARCH_NOTHING=1 >"$scratch/site/ucx.conf"
check_info "names that set nothing" 0 'ids == ["unknown-setting"] and
        ([.findings[] | select(.id == "unknown-setting") |
            [.problem, .remedy | capture("(?<name>\\w*_\\w+)").name]] | sort) == [
        ["MONARCH_SL", "UCX_MONARCH_SL"],
        ["UCX_MONARCH_PKYE", "UCX_MONARCH_PKEY"],
        ["UCX_MONARCH_TLS", "UCX_TLS"],
        ["UCX_MONARCH_X_ENABLE", "UCX_MONARCH_ENABLE"],
        ["UCX_MONARH_SL", "UCX_MONARCH_SL"]]' \
    mlx5 UCX_CONFIG_DIR="$scratch/site" MONARCH_SL=1 UCX_MONARCH_X_ENABLE=n \
    UCX_MONARCH_TLS=all UCX_MONARH_SL=1 UCX_MONARCH_V_INHERIT=y monarch_info
check_info "the settings in effect" 0 '([.settings[] | select(.applies_to | index("monarch_v")) |
        [.name, .value, .default, (.source | split("/")[-1])]] | sort) == [
        ["UCX_IB_SL", "3", "auto", "ucx.conf"],
        ["UCX_MONARCH_HOP_LIMIT", "9", "255", "environment"],
        ["UCX_MONARCH_V_TRAFFIC_CLASS", "0x20", "auto", "environment"]]' \
    mlx5 UCX_CONFIG_DIR="$scratch/site" UCX_MONARCH_HOP_LIMIT=9 UCX_MONARCH_FC_ENABLE=yes \
    UCX_IB_TRAFFIC_CLASS=4 UCX_MONARCH_V_TRAFFIC_CLASS=0x20 UCX_RC_RETRY_COUNT=99 monarch_info

check_info "a limited member of a partition is usable, and not tested" 0 \
    'finding("not-tested").level == "warning"' mlx5,pkeys=0x0005 monarch_info -t

# Root is exempt from the limit while it has CAP_IPC_LOCK.
limited=(prlimit)
((EUID != 0)) || limited=(setpriv --bounding-set=-ipc_lock prlimit)
check_info "a limit of 8 MiB" 0 'all_pass and (finding("locked-memory").problem |
        test("8192 KiB"))' mlx5 "${limited[@]}" --memlock=8388608 monarch_info -t
check_info "a limit of 64 KiB" 1 'finding("iface-failed").remedy == "ulimit -l unlimited"' \
    mlx5 "${limited[@]}" --memlock=65536 monarch_info

if [[ -z $need_preload ]]; then
    mkdir -p "$scratch"/{prefix/{bin,lib/ucx},broken}
    cp "$build/src/tools/monarch_info" "$scratch/prefix/bin"
    cp "$plugin" "${plugin%/*}/libmonarch_core.so" "$scratch/prefix/lib/ucx"
    echo 'no library' >"$scratch/broken/${plugin##*/}"

    # The plugin may be installed on this machine.
    check_info "the plugin is not found" 1 '(ids[0] | test("plugin-not-(found|loaded)")) and
            (.ucx.loads_plugin | not) and port.gid_index == 0' \
        mlx5 -u UCX_PLUGIN_PATH monarch_info
    check_info "the plugin is not loaded" 1 "ids == [\"plugin-not-loaded\"] and
            port.path == \"$best\"" \
        mlx5 -u UCX_PLUGIN_PATH "$scratch/prefix/bin/monarch_info"
    check "its remedy works" on mlx5 -u UCX_PLUGIN_PATH \
        sh -c "$(remedy plugin-not-loaded); monarch_info"
    check_info "UCX_MODULES leaves the plugin out" 1 \
        'finding("plugin-not-loaded").remedy | test("UCX_MODULES")' \
        mlx5 UCX_MODULES=^monarch monarch_info
    check_info "the plugin is broken" 1 'ids == ["plugin-broken"]' \
        mlx5 UCX_PLUGIN_PATH="$scratch/broken" monarch_info
fi

for device in mlx5,delay_writes=1,defer_reads=1 mlx5,link=roce,vendor=other,srq=0,inline=0; do
    check_info "the self-test on $device" 0 all_pass "$device" monarch_info --self-test
done
check_info "the self-test with batches" 0 all_pass \
    mlx5 UCX_MONARCH_TX_BATCH=y monarch_info --self-test
check_info "the self-test with tag matching" 0 "all_pass and port.path == \"$best\" and
        (port.transports | all(.has | index(\"tag_rndv_zcopy\")))" \
    mlx5 UCX_MONARCH_TM_ENABLE=y monarch_info --self-test
check_info "the self-test finds a request that fails" 1 '
        ([port.transports[].self_test.failed] | add) == 1 and
        (finding("self-test").problem | test("am_short: .*local protection error"))' \
    mlx5,vendor=other,fail_wqe=1,fail_status=loc_prot monarch_info --self-test
check_info "the self-test tells once that it cannot connect" 1 '
        (port.transports | all(.self_test | .passed == 0 and .failed == 2)) and
        (finding("self-test").problem | test("max_qp"))' \
    mlx5,max_qp=1 monarch_info --self-test
[[ -z $have_mlx5 ]] ||
    check_info "the direct path fails its own test" 0 'ids == ["iface-warning"] and
            port.path == "monarch_v" and
            (port.transports[] | select(.name == "monarch_x").has == [])' \
        mlx5,fail_wqe=1 monarch_info --self-test
for rdma in ${have_efa:+none write}; do
    check_info "the self-test on efa,rdma=$rdma" 0 'all_pass and ids == [] and
            port.path == "monarch_e"' "efa,rdma=$rdma,reorder=1" monarch_info --self-test
done
finish
