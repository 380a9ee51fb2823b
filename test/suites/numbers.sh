#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Settings as people type them.
# time-limit: 200
# shellcheck source=test/lib/paths.sh
. "$(dirname "$0")/../lib/paths.sh"

ours=("mlx5,link=roce" UCX_TLS=monarch)
for prefix in UCX_MONARCH UCX_IB; do
    check "$prefix: hexadecimal" gives 'class=104 sl=3 gid=2' 0 "${ours[@]}" \
        "${prefix}_TRAFFIC_CLASS=0x68" "${prefix}_SL=0X3" "${prefix}_GID_INDEX=0x2" ucp_paths
    check "$prefix: zeros and blanks" gives 'class=104 sl=10' 0 "${ours[@]}" \
        "${prefix}_TRAFFIC_CLASS= 104"$'\r' "${prefix}_SL=010" ucp_paths
    check "$prefix: PKEY with its membership bit" gives pkey=1 0 mlx5,pkeys=0xffff+0x8001 \
        UCX_TLS=monarch "${prefix}_PKEY=0x8001" ucp_paths
done
printf '%s\r\n' 'UCX_IB_TRAFFIC_CLASS = 162  # lossless' 'UCX_RC_RETRY_COUNT=3 ; enough' >"$scratch/ucx.conf"
for tls in rc_x monarch; do
    check "$tls: comments in ucx.conf" gives 'class=162 retries=3' 0 mlx5,link=roce \
        UCX_TLS=$tls HOME="$scratch" ucp_paths
done
for setting in RX_QUEUE_LEN=4k RX_QUEUE_LEN=4,096 RX_QUEUE_LEN=4294967300 SL=1.5 SL=-2 SL= \
    PKEY=8001 PKEY=0x1g PKEY=0xfffe FC_HARD_THRESH=nan MAX_NUM_EPS=1k; do
    check_fails "$setting is refused" "Invalid value for ${setting%=*}: '${setting#*=}'" \
        on "${ours[@]}" "UCX_MONARCH_$setting" ucp_paths
done

# Covers each setting that ucx_info lists as a number.
all_numbers_are_strict() {
    local name count=0 text
    while read -r name; do
        count=$((count + 1))
        text=$(env "$name=2z" ucx_info -c)
        grep -q "Invalid value for .*'2z'" <<<"$text" || { echo "$name takes 2z" && return 1; }
    done < <(ucx_info -cf | awk '/^# syntax:/ { numeric = /integer|unsigned|number/ }
        numeric && match($0, /^(# )?UCX_MONARCH_[A-Z_]+=/) {
            name = substr($0, 1, RLENGTH - 1); sub(/^# /, "", name); print name }')
    echo "$count settings"
    ((count > 50))
}
export -f all_numbers_are_strict
check "no numeric setting drops the end of its text" on host UCX_MEM_EVENTS=no \
    UCX_MODULES=monarch bash -c all_numbers_are_strict

# Each time is followed by its code in InfiniBand.
while read -r timeout code rnr_timeout rnr_code; do
    for place in RC:rc_v RC:monarch MONARCH:monarch_v; do
        check "${place#*:}: UCX_${place%:*}_TIMEOUT=$timeout, RNR_TIMEOUT=$rnr_timeout" \
            gives "timeout=$code rnr=$rnr_code" 0 mlx5 UCX_TLS="${place#*:}" \
            "UCX_${place%:*}_TIMEOUT=$timeout" "UCX_${place%:*}_RNR_TIMEOUT=$rnr_timeout" ucp_paths
    done
done <<EOF
inf 0 inf 0
0 1 0 1
1000m 0 1s 0
EOF
for device in mlx5 efa; do
    check "$device: endless intervals, and no limits" takes monarch "$device" UCX_TLS=monarch \
        UCX_MONARCH_{PASSIVE_PROBE_INTERVAL,CONNECT_TIMEOUT,E_PROBE_INTERVAL,TX_MAX_WR}=inf \
        UCX_MONARCH_{TX_MAX_BUFS,TM_LIST_SIZE}=-1 ucp_paths
done
finish
