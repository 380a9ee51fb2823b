#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Connections and UCP's threads under ThreadSanitizer, on the models.
# time-limit: 450
# shellcheck source=test/lib/sanitizers.sh
. "$(dirname "$0")/../lib/sanitizers.sh"

use_sanitizer thread tsan

small=(ucp_check --max-size 100000 --rounds 4)
for transport in "${rc_transports[@]}"; do
    check_sanitized mlx5,devices=2 "$transport" 'connect.*:handshake.*:passive.*:events.*:bursts.*:eviction.by*:eviction.target*'
    check_job "$transport: threads share a worker" mlx5 "$transport" \
        'wqes_send > 100' "${small[@]}" threads wakeup
    check_job "$transport: threads, connected by tcp:aux" mlx5 "$transport,tcp:aux" \
        'wqes_send > 100' UCX_NET_DEVICES=mlx5_0:1,lo UCX_MONARCH_CONNECT=ep \
        "${small[@]}" threads
done
[[ -z $have_efa ]] || check_sanitized efa monarch_e 'connect.*:efa.*reclaimed*:bursts.*'
finish
