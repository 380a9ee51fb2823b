#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# ucx_perftest, UCP and MPI on the EFA model: stock srd, and the plugin.
# time-limit: 400
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"
require "${have_mlx5:+$have_efa}" "the model needs libmlx5 and libefa"

small=(ucp_check --max-size 300000 --rounds 4)
fault=(UCX_KEEPALIVE_INTERVAL=50ms ucp_check --max-size 100000 --error-limit 12)

# What the device's counters must show of UCP's traffic.
declare -A traffic=([write]='wqes_write > 0 && wqes_read > 0'
    [read]='wqes_write == 0 && wqes_read > 0'
    [none]='wqes_write + wqes_read == 0')

# perftest DEVICE TRANSPORT TEST [ARGUMENT...]: only a test of UCT names them.
perftest() {
    local place=(-x "$2" -d efa_0:1)
    [[ $3 != @(tag|ucp)_* ]] || place=()
    check_job "$1: $2: ucx_perftest -t ${*:3}" "$1" "$2" 'wqes >= 100' \
        launch perftest -n 100 -w 10 -f "${place[@]}" -t "${@:3}"
}

if on efa ucx_info -d | grep 'Transport: srd$' >/dev/null; then
    perftest efa srd am_lat
    perftest efa srd am_bw -D bcopy -s 4000
    perftest efa srd put_bw -D zcopy -s 65536
    perftest efa,generation=0,rdma=read srd get -D zcopy -s 65536
    perftest efa srd tag_bw -s 65536
    perftest efa ud_verbs am_bw -D bcopy -s 4000
else
    skip "stock srd" "this UCX has none"
fi

perftest efa monarch_e put_lat
perftest efa monarch_e put_bw -D zcopy -s 65536
perftest efa,rdma=read monarch_e get -D zcopy -s 65536

seed=0
for rdma in write read none; do
    device=efa,rdma=$rdma,reorder=$((++seed))
    perftest "$device" monarch_e am_lat
    perftest "$device" monarch_e am_bw -D zcopy -s 8928
    perftest "$device" monarch_e tag_bw -s 65536
    perftest "$device" monarch_e ucp_put_bw -s 4096
    perftest "$device" monarch_e ucp_get
    check_job "$device: UCP" "$device" monarch "${traffic[$rdma]}" \
        "${small[@]}" "${ucp_cases[@]}"
    if [[ -n $mpi_prefix ]]; then
        check_job "$device: Open MPI, 4 ranks" "$device" monarch_e \
            "${traffic[$rdma]} && bytes > 10 << 20" launch mpi 4 mpi_check 1048576 5
    else
        skip "$device: Open MPI" "configured without Open MPI"
    fi
done

check_job "a target that never progresses" efa monarch "${traffic[write]}" \
    "${small[@]}" passive
for rdma in write none; do
    check_job "rdma=$rdma: peer-failure mode" "efa,rdma=$rdma" monarch \
        "${traffic[$rdma]}" "${small[@]}" --peer-failure wakeup tag am stream rma
done
# Copying 8 MiB each way would take two thousand sends.
check_job "peer-failure mode keeps zero-copy rendezvous with read alone" \
    efa,rdma=read,max_rdma=1M monarch 'wqes_read >= 16 && wqes_send < 100' \
    ucp_check --peer-failure large
check_job "client and server, by TCP" efa monarch,tcp 'bytes > 1 << 20' \
    UCX_NET_DEVICES=efa_0:1,lo "${small[@]}" --server 127.0.0.1 tag rma

check "busy peers are killed" job efa monarch 'cqes_error > 0' \
    "${fault[@]}" --rounds 3 kill-busy
check "idle peers are killed" job efa monarch 'cqes_error > 0' \
    "${fault[@]}" --rounds 3 kill-idle
check "a long outage" job efa monarch 'cqes_error > 0' "${fault[@]}" \
    --cut 'nicsim-set outage=long' --mend 'nicsim-set outage=0' broken

for tls in UCX_TLS=monarch UCX_TLS=monarch_e --unset=UCX_TLS; do
    check_prints "UCP starts with 32 devices and $tls" 'monarch.*/efa_' \
        without_warnings on efa,devices=32 "$tls" ucx_info -p -w -u t
done
check_prints "UCP uses all 32 if it may" 'md 31 .* monarch/efa_' without_warnings \
    on efa,devices=32 UCX_TLS=monarch UCX_MAX_COMPONENT_MDS=32 ucx_info -p -w -u t

check_prints "a queue pair without a domain is refused" 'needs a protection domain' \
    on host "$build/test/efa/no_domain"
finish
