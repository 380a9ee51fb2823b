#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# monarch_v with default settings on the kernel's Soft-RoCE, across a wire.
# time-limit: 800
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"
enter_guest rxe,devices=2

# An emulated guest takes ten seconds to start a job.
long_cases='-t (am_lat|put_|get|fadd|cswap|tag_lat|ucp_[gap])|1% loss: ucx|reordering: Open|8192: Open|by tcp|4 ranks'
case_limit=120
crossed='sent_pkts@0 > 100 && sent_pkts@1 > 100'
pair=(UCX_NET_DEVICES=rxe0:1 ucp_check --follower UCX_NET_DEVICES=rxe1:1 --rounds 2)
export RANK_DEVICES='rxe0:1 rxe1:1'

check_perftests guest monarch_v rxe0:1 sent_pkts
check_job "UCP" guest monarch "$crossed" "${pair[@]}" --max-size 300000 \
    "${ucp_cases[@]}" threads
check_job "a target that never progresses" guest monarch_v "$crossed" \
    "${pair[@]}" --max-size 300000 passive
check_job "Open MPI, 4 ranks" guest monarch_v "$crossed" \
    launch mpi 4 mpi_check 300000 3

# Both addresses are local, so the connection managers route through one device.
for manager in tcp rdmacm; do
    tls=monarch_v
    [[ $manager == rdmacm ]] || tls+=,tcp
    check_job "client and server, by $manager" guest "$tls" 'sent_pkts > 200' \
        UCX_SOCKADDR_TLS_PRIORITY=$manager UCX_NET_DEVICES=rxe0:1,net0 \
        ucp_check --max-size 100000 --rounds 2 --server 192.0.2.1 tag rma
done

# A packet lost at the end of an exchange costs a time-out of a second.
netem loss 1%
resent='completer_retry_err + out_of_seq_request > 0'
check_job "1% loss: ucx_perftest" guest monarch_v "$resent" \
    launch perftest -t tag_bw -s 8192 -n 300 -w 10 -f
check_job "1% loss: Open MPI" guest monarch_v "$resent" launch mpi 2 mpi_check 8 1

# MPI messages of 40,000 bytes are reads; see docs/failures.md for long writes.
netem delay 1ms reorder 25%
check_job "reordering: ucx_perftest" guest monarch_v 'out_of_seq_request > 0' \
    launch perftest -t tag_bw -n 100 -w 10 -f
check_job "reordering: Open MPI" guest monarch_v 'out_of_seq_request > 0' \
    launch mpi 2 mpi_check 8 1
netem

check_job "ulimit -l 8192: UCP" guest monarch 'sent_pkts > 200' \
    UCX_NET_DEVICES=rxe0:1 as-user 8192 ucp_check --max-size 300000 --rounds 2 \
    "${ucp_cases[@]}"
check_job "ulimit -l 8192: Open MPI" guest monarch "$crossed" \
    as-user 8192 launch mpi 2 mpi_check 100000 2
check_fails "ulimit -l 64: a clean error" 'Failed to create UCP worker|worker' \
    on guest UCX_TLS=monarch UCX_NET_DEVICES=rxe0:1 as-user 64 ucp_check tag
cp "$output" "$scratch/limit"
check_prints "ulimit -l 64: one message, with the remedy" '^1$' \
    grep -c 'ulimit -l' "$scratch/limit"
finish
