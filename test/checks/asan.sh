#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The plugin under AddressSanitizer, LeakSanitizer and UBSan, on the models.
# time-limit: 650
# shellcheck source=test/lib/sanitizers.sh
. "$(dirname "$0")/../lib/sanitizers.sh"

use_sanitizer address asan

# The paths share the code of both connect modes.
MONARCH_GTEST_MODES=iface check_sanitized mlx5,devices=2 monarch_x "-$slow"
MONARCH_GTEST_MODES=ep check_sanitized mlx5,devices=2 monarch_v "-$slow"

# A rendezvous completes UCP's wire-up, during which it sends no keepalive.
for transport in "${rc_transports[@]}"; do
    check_job "$transport: UCP" mlx5 "$transport" "$every_kind" \
        ucp_check --max-size 300000 --rounds 4 "${ucp_cases[@]}"
    check "$transport: UCP, and peers that are killed" job mlx5 "$transport" \
        'cqes_error > 0' UCX_RNDV_THRESH=50000 \
        ucp_check --max-size 100000 --rounds 2 --error-limit 12 kill-busy
done
check_sanitized mlx5,vendor=other,srq=0,wr_api=0 monarch_v \
    'credits.*:failure.*:close.*:random.*:chaos.*'
[[ -z $have_efa ]] || check_sanitized efa,devices=2 monarch_e \
    'efa.*:destroy.*:close.*:control_calls.*:chaos.*'
finish
