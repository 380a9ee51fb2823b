#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The plugin follows the settings that a site has made for stock's transports.
# time-limit: 200
# shellcheck source=test/lib/paths.sh
. "$(dirname "$0")/../lib/paths.sh"

roce=mlx5,link=roce
site=(IB_GID_INDEX=2 IB_TRAFFIC_CLASS=162 IB_SL=5 RC_TIMEOUT=4s)
followed='gid=2 class=162 sl=5 timeout=20'
mkdir "$scratch/site" "$scratch/defaults"
printf 'UCX_%s\n' "${site[@]}" >"$scratch/site/ucx.conf"

for tls in rc_x rc_v monarch monarch_x monarch_v; do
    on_roce=("$roce" UCX_TLS="$tls")
    check "$tls: the environment" gives "$followed" 0 "${on_roce[@]}" "${site[@]/#/UCX_}" ucp_paths
    check "$tls: ucx.conf" gives "$followed" 0 "${on_roce[@]}" HOME="$scratch/site" ucp_paths
    check "$tls: ucp_config_modify" gives "$followed" 0 "${on_roce[@]}" ucp_paths "${site[@]}"
    [[ $tls == *_v ]] && level=3 || level=4
    check "$tls: the narrower prefix wins" gives "sl=$level hops=8 timeout=18" 0 "${on_roce[@]}" \
        UCX_IB_SL=1 UCX_RC_SL=2 UCX_RC_VERBS_SL=3 UCX_RC_MLX5_SL=4 UCX_SRD_SL=6 \
        UCX_IB_HOP_LIMIT=7 UCX_RC_HOP_LIMIT=8 UCX_IB_TIMEOUT=4s UCX_WARN_UNUSED_ENV_VARS=n ucp_paths
    check "$tls: InfiniBand" gives 'pkey=1 mtu=1024 retries=3 rnr=12 rnr_retries=5 reads=2' 0 \
        mlx5,pkeys=0xffff+0x8011 UCX_TLS="$tls" UCX_IB_PKEY=0x11 UCX_IB_PATH_MTU=1024 \
        UCX_RC_RETRY_COUNT=3 UCX_RC_RNR_TIMEOUT=640us UCX_RC_RNR_RETRY_COUNT=5 \
        UCX_RC_MAX_RD_ATOMIC=2 ucp_paths
done

unasked=("$roce" UCX_NET_DEVICES=mlx5_0:1 UCX_SHM_DEVICES= UCX_SELF_DEVICES= "${site[@]/#/UCX_}")
check "without UCX_TLS the plugin is chosen" takes 'monarch(_x)?' "${unasked[@]}" ucp_paths
check "and follows the site" gives "$followed" 0 "${unasked[@]}" ucp_paths

ours=("$roce" UCX_TLS=monarch HOME="$scratch/site")
check "our own name wins" gives 'sl=1 class=8 gid=2' 0 "${ours[@]}" UCX_MONARCH_SL=1 \
    UCX_MONARCH_X_TRAFFIC_CLASS=8 UCX_MONARCH_V_GID_INDEX=3 ucp_paths
check "also with our default as its value" gives 'sl=0 class=162' 0 "${ours[@]}" \
    UCX_MONARCH_SL=auto ucp_paths
check "also over what the program sets later" gives 'sl=1 class=8' 0 "${ours[@]}" \
    UCX_MONARCH_SL=1 ucp_paths MONARCH_TRAFFIC_CLASS=8 RC_MLX5_SL=2 IB_TRAFFIC_CLASS=4
plain='gid=3 class=106 sl=0 timeout=18'
check "INHERIT=n" gives "$plain" 0 "${ours[@]}" UCX_MONARCH_INHERIT=n UCX_RC_ECE=inf ucp_paths
check "INHERIT=n from the program" gives "$plain" 0 "${ours[@]}" ucp_paths MONARCH_INHERIT=n

# max_bcopy TRANSPORT DEVICE [VARIABLE=value...]
max_bcopy() {
    on "${@:2}" ucx_info -d -t "$1" | grep -m 1 am_bcopy
}
for tls in srd monarch_e monarch; do
    check_prints "$tls: UCX_SRD_ wins over UCX_IB_, and UCX_RC_ is not read" ' (19|20)[0-9]{2}$| 2K' \
        max_bcopy "$tls" efa UCX_IB_SEG_SIZE=4k UCX_RC_SEG_SIZE=1k UCX_SRD_SEG_SIZE=2k
    check_prints "$tls: a segment beyond the device's is cut" ' [0-9]{4}$' \
        without_warnings max_bcopy "$tls" efa UCX_IB_SEG_SIZE=64k
done
domain_cost() {
    on mlx5 "$@" ucx_info -d | grep -A 4 'Component: monarch' | grep register:
}
check_prints "the memory domain inherits" 'cost: 7000 ' domain_cost UCX_IB_MEM_REG_OVERHEAD=7us

# Two devices, two workers and three transports give one warning for each value.
two=("$roce,devices=2" "UCX_TLS=monarch,monarch_x,monarch_v" UCX_IB_TRAFFIC_CLASS=162)
for setting in IB_GID_INDEX=9 IB_SL=16 IB_SL=high IB_RX_QUEUE_LEN=4k IB_TX_QUEUE_LEN=4 \
    IB_ROCE_REACHABILITY_MODE=local_subnet RC_MLX5_MMIO_MODE=bf_post_mt RC_FC_HARD_THRESH=0.75 \
    IB_AR_ENABLE=y RC_ECE=inf; do
    check_prints "UCX_$setting gives a warning and our default" \
        "WARN +monarch ignores UCX_$setting and uses its default: ." \
        gives 'gid=3 sl=0 class=162' 1 "${two[@]}" "UCX_$setting" ucp_paths
done
check "several at once, beside two that need each other" gives 'gid=3 sl=0 class=162' 2 \
    "${two[@]}" UCX_IB_GID_INDEX=9 UCX_IB_SL=16 UCX_RC_FC_SOFT_THRESH=0.2 \
    UCX_RC_FC_HARD_THRESH=0.1 ucp_paths
check_prints "one on EFA" 'ignores UCX_SRD_SEG_SIZE=100 .*256\.\.' \
    on efa UCX_TLS=monarch UCX_SRD_SEG_SIZE=100 ucp_paths
check_fails "our own bad value is still an error" 'ERROR +UCX_MONARCH_SL=16 is outside' \
    on "${two[@]}" UCX_MONARCH_SL=16 ucp_paths

for setting in IB_ROCE_SUBNETS=198.18.0.0/16 RC_MLX5_DDP_ENABLE=y IB_REVERSE_SL=2; do
    check_prints "UCX_$setting, which we lack" "WARN +monarch ignores UCX_$setting: it has no such" \
        gives class=162 1 "${two[@]}" "UCX_$setting" ucp_paths
done
check "a job on stock hears nothing of it" takes rc_mlx5 "$roce" UCX_TLS=rc_x \
    UCX_IB_ROCE_REACHABILITY_MODE=local_subnet UCX_IB_PCI_RELAXED_ORDERING=try ucp_paths

on host UCX_MONARCH_ENABLE=n ucx_info -c | grep -E '^UCX_(IB|RC|SRD)_' >"$scratch/defaults/ucx.conf"
check "ucx_info writes stock's defaults" grep -c '^UCX_RC_MLX5_SL=' "$scratch/defaults/ucx.conf"
for place in mlx5:monarch_x mlx5:monarch_v efa:monarch_e; do
    check "${place#*:} takes them all" takes "${place#*:}" "${place%:*}" UCX_TLS="${place#*:}" \
        HOME="$scratch/defaults" ucp_paths
done

check_prints "monarch_info shows the inherited GID" '^ +- 2 .*chosen$' \
    on "$roce" UCX_IB_GID_INDEX=2 monarch_info
check_prints "monarch_info shows what is ignored" 'id: setting-ignored' \
    on "$roce" UCX_IB_GID_INDEX=9 monarch_info
finish
