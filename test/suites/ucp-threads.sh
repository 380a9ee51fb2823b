#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# UCP with several threads: its own, UCX's asynchronous one and the model's.
# time-limit: 200
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"

small=(ucp_check --max-size 300000 --rounds 4)
for transport in "${rc_transports[@]}"; do
    check_job "$transport: threads share a worker" mlx5 "$transport" \
        'wqes_send > 100' "${small[@]}" threads wakeup
    check_job "$transport: threads, connected by tcp:aux" mlx5 \
        "$transport,tcp:aux" 'wqes_send > 100' UCX_NET_DEVICES=mlx5_0:1,lo \
        UCX_MONARCH_CONNECT=ep "${small[@]}" threads
    check_job "$transport: a worker for each thread" mlx5 "$transport" \
        'wqes_send >= 400' launch perftest -t tag_bw -T 2 -n 200 -w 10 -f
done
finish
