#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# A plugin that can be loaded harms no job: UCX_TLS and the switch keep it out,
# it leaves UCP room for its resources, and a rank may lack it.
# time-limit: 300
# shellcheck source=test/lib/paths.sh
. "$(dirname "$0")/../lib/paths.sh"

network=(UCX_SHM_DEVICES= UCX_SELF_DEVICES=)
absent=(-u UCX_PLUGIN_PATH UCX_MONARCH_ENABLE=n UCX_WARN_UNUSED_ENV_VARS=n)

# uses 'NAME...' DEVICE [VARIABLE=value...]: of ours, UCP has just these.
uses() {
    local found
    without_warnings on "${@:2}" ucx_info -p -u t || return
    found=$(sed -n 's/.*resource .* \(monarch[a-z_]*\)\/.*/\1/p' "$output" | sort -u | xargs)
    [[ $found == "$1" ]]
}

while read -r device tls names; do
    check "$device: UCX_TLS=$tls leaves ${names:-nothing}" uses "$names" "$device" UCX_TLS="$tls"
done <<'EOF'
mlx5 all monarch monarch_v monarch_x
mlx5 ^ib
mlx5 ^tcp,rc
mlx5 ^monarch
mlx5 ^monarch,monarch_x,monarch_v
mlx5 ^rc_x monarch_v
mlx5 ^rc_verbs monarch monarch_x
mlx5 ^dc monarch monarch_v monarch_x
mlx5,vendor=other ^rc_v
efa all monarch monarch_e
efa ^ib
efa ^srd
efa ^monarch
EOF
echo 'UCX_TLS=^rc' >"$scratch/ucx.conf"
check "UCX_TLS in ucx.conf" uses '' mlx5 HOME="$scratch"
check "^ib falls to TCP" takes tcp mlx5 "${network[@]}" UCX_NET_DEVICES=mlx5_0:1,lo UCX_TLS=^ib ucp_paths
check "^monarch falls to stock" takes rc_mlx5 mlx5 "${network[@]}" UCX_NET_DEVICES=mlx5_0:1 \
    UCX_TLS=^monarch ucp_paths
check_prints "monarch_info tells of ^rc" 'id: not-selected' on mlx5 UCX_TLS=^rc monarch_info

# The model has no DC. UCP's next choice among the scalable transports is UD.
large=(mlx5 "${network[@]}" UCX_NET_DEVICES=mlx5_0:1 UCX_NUM_EPS=257)
check "257 endpoints: stock's RC gives way" takes ud_mlx5 "${large[@]}" UCX_TLS=^monarch ucp_paths
check "257 endpoints: so does ours, where DC is allowed" takes ud_mlx5 "${large[@]}" ucp_paths
check "257 endpoints: but not to UD alone" takes monarch "${large[@]}" UCX_TLS=^dc ucp_paths
check "257 endpoints: nor with MAX_NUM_EPS=inf" takes monarch "${large[@]}" \
    UCX_MONARCH_MAX_NUM_EPS=inf ucp_paths
check "256 endpoints: ours" takes monarch "${large[@]}" UCX_NUM_EPS=256 ucp_paths

no_settings() {
    on host "$@" ucx_info -c && ! grep MONARCH "$output"
}
check "ENABLE=n registers nothing" no_settings UCX_MONARCH_ENABLE=n
echo 'UCX_MONARCH_ENABLE=no' >"$scratch/ucx.conf"
check "ENABLE=n in ucx.conf" uses '' mlx5 HOME="$scratch"
check "a job can enable it again" takes monarch mlx5 HOME="$scratch" \
    UCX_MONARCH_ENABLE=y UCX_TLS=monarch ucp_paths
check "ENABLE=n from the program" takes rc_mlx5 mlx5 "${network[@]}" UCX_NET_DEVICES=mlx5_0:1 \
    ucp_paths MONARCH_ENABLE=n
check_fails "monarch_info tells of the switch" 'id: plugin-disabled' \
    on mlx5 UCX_MONARCH_ENABLE=n monarch_info

# Stock has four resources on each port of the model. UCX_NET_DEVICES keeps this
# host's own interfaces out of the count.
crowd() {
    crowded=("mlx5,devices=$1" UCX_MAX_COMPONENT_MDS=inf
        UCX_NET_DEVICES="$(seq -s , -f 'mlx5_%g:1' 0 $(($1 - 1)))")
}
crowd 12
check "12 ports: every transport" uses 'monarch monarch_v monarch_x' "${crowded[@]}"
crowd 20
check "20 ports: stock alone starts" uses '' "${crowded[0]}" "${absent[@]}" "${crowded[@]:1}"
check "20 ports: one for each" uses monarch "${crowded[@]}"
crowd 28
check "28 ports: stock alone starts" uses '' "${crowded[0]}" "${absent[@]}" "${crowded[@]:1}"
check "28 ports: none" uses '' "${crowded[@]}"
for tls in monarch monarch_x monarch_v; do
    check "28 ports: UCX_TLS=$tls" uses "$tls" "${crowded[@]}" UCX_TLS="$tls"
done
check "28 ports, of which a job uses one" uses 'monarch monarch_v monarch_x' "${crowded[@]}" \
    UCX_NET_DEVICES=mlx5_3:1
check_prints "28 ports: monarch_info finds the path" 'path: monarch_x' \
    on "${crowded[@]}" monarch_info -d mlx5_3

# The follower's UCX_TLS then names a transport that it lacks, and it says so.
mixed=(UCX_SHM_DEVICES= UCX_NET_DEVICES="mlx5_0:1,lo" UCX_LOG_LEVEL=info ucp_check --max-size 100000
    --rounds 1 --follower UCX_MONARCH_ENABLE=n tag am)
check_fails "a rank without the plugin: monarch,self fails" 'unreachable' \
    on mlx5 UCX_TLS=monarch,self "${mixed[@]}"
check_prints "a rank without the plugin: monarch,tcp,self falls to TCP" 'tag\(tcp/' \
    job mlx5 monarch,tcp,self 'bytes < 100000' "${mixed[@]}"
check_prints "a rank without the plugin: monarch,rc,sm,self falls to stock RC" 'tag\(rc_mlx5/' \
    job mlx5 monarch,rc,sm,self 'bytes > 100000' "${mixed[@]}"
check "with it on all, that list takes the plugin" takes monarch mlx5 "${network[@]}" \
    UCX_TLS=monarch,rc,sm,self ucp_paths
finish
