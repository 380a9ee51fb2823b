#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# UCP through the plugin, on the ConnectX model.
# time-limit: 300
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"

small=(ucp_check --max-size 300000 --rounds 4)
with_tcp=UCX_NET_DEVICES=mlx5_0:1,lo

for transport in "${rc_transports[@]}"; do
    check_job "$transport alone, up to 8 MiB" mlx5 "$transport" \
        "$every_kind" ucp_check "${ucp_cases[@]}"
    check_job "$transport: a target that never progresses" mlx5 "$transport" \
        "$one_sided" "${small[@]}" passive
    check_job "$transport: 64-bit atomics are the NIC's" mlx5 "$transport" \
        'wqes_atomic >= 2 * 4 * 6' "${small[@]}" atomics64
    check_job "$transport: peer-failure mode" mlx5 "$transport" \
        "$every_kind" "${small[@]}" --peer-failure "${peer_failure_cases[@]}"
    # Copying 8 MiB each way would take two thousand sends.
    check_job "$transport: peer-failure mode keeps zero-copy rendezvous" mlx5 \
        "$transport" 'bytes > 16 << 20 && wqes_send < 100' \
        ucp_check --peer-failure large
    check_job "$transport: late, reordered and lossy hardware" \
        mlx5,defer_reads=1,delay_writes=1,srq_shuffle=1,ud_loss=20,ud_repeat=20,ud_reorder=20 \
        "$transport" "$every_kind" "${small[@]}" "${ucp_cases[@]}"
    check_job "$transport: client and server, by TCP" mlx5 "$transport,tcp" \
        'bytes > 1 << 20' "$with_tcp" "${small[@]}" --server 127.0.0.1 tag rma
    check_job "$transport: CONNECT=ep with tcp:aux" mlx5 "$transport,tcp:aux" \
        "$every_kind && wqes_ud == 0" "$with_tcp" UCX_MONARCH_CONNECT=ep \
        "${small[@]}" "${ucp_cases[@]}"
    check_job "$transport: no UD, with tcp:aux" mlx5,ud=0 "$transport,tcp:aux" \
        "$every_kind" "$with_tcp" "${small[@]}" "${ucp_cases[@]}"
    check_fails "$transport: a mixed pair is told the setting" \
        'UCX_MONARCH_([VX]_)?CONNECT' on mlx5 UCX_TLS="$transport" \
        "${small[@]}" --follower UCX_MONARCH_CONNECT=ep tag
done

for device in link=roce srq=0 atomics=0 inline=0,sge=1,vendor=other,wr_api=0; do
    check_job "monarch on a NIC with $device" "mlx5,$device" monarch \
        "$every_kind" "${small[@]}" "${ucp_cases[@]}"
done
check_job "monarch between the mlx5 path and the verbs path" \
    mlx5,devices=2,vendor@1=other monarch 'wqes@0 > 100 && wqes@1 > 100' \
    UCX_NET_DEVICES=mlx5_0:1 "${small[@]}" --follower UCX_NET_DEVICES=mlx5_1:1 \
    "${ucp_cases[@]}"
check_job "monarch between NICs with atomics and without" \
    mlx5,devices=2,atomics@1=0 monarch 'wqes@0 > 100 && wqes@1 > 100' \
    UCX_ATOMIC_MODE=cpu UCX_NET_DEVICES=mlx5_0:1 "${small[@]}" \
    --follower UCX_NET_DEVICES=mlx5_1:1 "${ucp_cases[@]}"
check_job "a large message is striped over two devices" mlx5,devices=2 monarch \
    'bytes@0 > 4 << 20 && bytes@1 > 4 << 20' ucp_check large
check_prints "UCP starts with eight devices and no UCX_TLS" 'monarch.*/mlx5_7:1' \
    without_warnings on mlx5,devices=8 \
    UCX_NET_DEVICES="$(printf 'mlx5_%d:1,' {0..7})lo" ucx_info -p -w -u t
finish
