#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Masked atomics, the self-test, indirect keys and paging, under UCP and MPI.
# time-limit: 180
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"
require "$have_mlx5" "configured without mlx5"

small=(ucp_check --max-size 300000 --rounds 4)

# A process tries 11 atomics on itself, so two have tried 22.
for order in host be; do
    check_job "32-bit atomics are the NIC's, with $order replies" \
        "mlx5,atomic_reply=$order" monarch_x 'wqes_atomic >= 22 + 2 * 2 * 4 * 6' \
        "${small[@]}" atomics32 atomics64
done
check_job "without masked atomics, UCP emulates 32 bits" mlx5,masked_atomics=0 \
    monarch_x 'wqes_atomic < 22' "${small[@]}" atomics32
check_job "without masked atomics, 64 bits are still the NIC's" mlx5,masked_atomics=0 \
    monarch_x 'wqes_atomic >= 2 * 4 * 6' "${small[@]}" atomics64
check_job "atomics between a ConnectX and a NIC without masked ones" \
    mlx5,devices=2,vendor@1=other,masked_atomics@1=0 monarch \
    'wqes_atomic@0 > 11 && cqes_error == 0' UCX_NET_DEVICES=mlx5_0:1 \
    "${small[@]}" --follower UCX_NET_DEVICES=mlx5_1:1 atomics64

if [[ -n $mpi_prefix ]]; then
    check_job "MPI's atomics, to a target that does not progress" mlx5 monarch \
        'wqes_atomic > 2 * 2 * 20 * 6' launch mpi 3 mpi_passive 30
    check_fails "they need that progress without masked atomics" \
        "need the target's progress" on mlx5,masked_atomics=0 UCX_TLS=monarch \
        launch mpi 2 mpi_passive 1
else
    skip "MPI's atomics, to a target that does not progress" \
        "configured without Open MPI"
fi

check_prints "after a failed self-test a job goes on" \
    'failed its self-test' job mlx5,fail_wqe=1 monarch_x,monarch \
    'faults == 1 && wqes_send > 20' "${small[@]}" tag rma

for transport in "${rc_transports[@]}"; do
    check_job "$transport: 8 MiB through regions of 1 MiB" mlx5,max_mr=1M \
        "$transport" 'wqes_umr > 0 && wqes_send < 100' ucp_check large
done
# Stock orders its writes only where it has asked for adaptive routing itself.
for transport in rc_mlx5,ud_verbs "${rc_transports[@]}"; do
    check_job "$transport: a flag follows its data under adaptive routing" \
        mlx5,ooo=all,ar_forced=1,delay_writes=hold "$transport" 'wqes_write >= 2 * 4' \
        UCX_FENCE_MODE=weak UCX_IB_INDIRECT_ATOMIC=n "${small[@]}" order
done
check_job "UCP with every option of a real card" \
    mlx5,link=roce,lag=2,ooo=all,relaxed=1,ece=7,delay_writes=1 monarch 'relaxed_mrs > 0' \
    UCX_IB_AR_ENABLE=try UCX_IB_PCI_RELAXED_ORDERING=try "${small[@]}" tag am rma order atomics64

check_job "relaxed ordering, asked for as NIXL does" mlx5,relaxed=1 monarch \
    'relaxed_mrs > 0' ucp_paths IB_PCI_RELAXED_ORDERING=try

# reordering OPTIONS [VARIABLE=value...]: for each device, of its connections.
reordering() {
    on "mlx5,devices=2,$1" UCX_TLS=monarch_v UCX_LOG_LEVEL=debug UCX_NET_DEVICES=mlx5_0:1 \
        "${@:2}" "${small[@]}" --follower UCX_NET_DEVICES=mlx5_1:1 rma |
        grep -o 'mlx5_.:1: QP .* order' | sed 's/:1: QP.* packets//' | sort -u | paste -sd,
}
check_prints "a NIC that could reorder does not by default" \
    '^mlx5_0 in order,mlx5_1 in order$' reordering ooo=all
check_prints "it may when both ends ask" \
    '^mlx5_0 in any order,mlx5_1 in any order$' reordering ooo=all UCX_MONARCH_AR_ENABLE=try
check_prints "an initiator learns that its target is forced to" \
    '^mlx5_0 in any order,mlx5_0 in order,mlx5_1 in any order$' reordering ooo=rw,ar_forced@1=1

check_job "UCP leaves memory unpinned when asked" mlx5 monarch \
    'prefetched_bytes > 8 << 20' UCX_REG_NONBLOCK_MEM_TYPES=host \
    UCX_MONARCH_ODP_PREFETCH=y ucp_check large
finish
