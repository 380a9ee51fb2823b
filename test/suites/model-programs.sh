#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Programs that were written for real NICs, on the model, and the model's tools.
# time-limit: 200
# shellcheck source=test/lib/jobs.sh
. "$(dirname "$0")/../lib/jobs.sh"
require "$have_mlx5" "the model needs libmlx5"

launcher=$build/contrib/nicsim/nicsim-run
iterations=200
trap_option=
[[ $(uname -m) != x86_64 ]] || trap_option=,doorbell=trap

# check_pingpong KIND DEVICE ARGUMENT...: it prints what it finds wrong in the
# data, and goes on.
check_pingpong() {
    check "ibv_$1_pingpong ${*:3} on $2" pingpong "$@"
}

pingpong() {
    on "$2" counted "cqes_recv >= 2 * $iterations" \
        launch pingpong "ibv_$1_pingpong" -n "$iterations" -c "${@:3}" &&
        ! grep -q 'invalid data' "$output"
}

# check_stock TRANSPORT DEVICE COUNTER ARGUMENT...
check_stock() {
    check_job "$1: ucx_perftest ${*:4} on $2" "$2" "$1" "$3 >= $iterations" \
        launch perftest -n "$iterations" -w 10 -f -x "$1" -d mlx5_0:1 "${@:4}"
}

check_pingpong rc mlx5 -s 20000
check_pingpong rc "mlx5$trap_option" -s 16 -e
check_pingpong rc mlx5,link=roce -g 3 -N
check_pingpong rc mlx5 -o -P
check_pingpong srq mlx5,srq_shuffle=1 -q 8
check_pingpong ud mlx5 -s 2000
check_pingpong ud mlx5,link=roce -g 1 -e

for transport in rc_mlx5 rc_verbs; do
    check_stock $transport "mlx5$trap_option" doorbells_bf -t am_lat
    check_stock $transport "mlx5,bf=0$trap_option" doorbells_plain -t put_lat
    check_stock $transport mlx5,srq_shuffle=1 wqes_send -t am_bw -D bcopy -s 4000
    check_stock $transport mlx5,delay_writes=1 wqes_write -t put_bw -D zcopy -s 65536
    check_stock $transport mlx5,link=roce,defer_reads=1 wqes_read -t get -D zcopy -s 65536
done

# Without DEVX objects, stock rc_mlx5 would send its atomics to a wrong address.
UCX_IB_INDIRECT_ATOMIC=n check_stock rc_mlx5 mlx5 wqes_atomic -t fadd
check_stock rc_verbs mlx5 wqes_atomic -t fadd
check_stock rc_verbs mlx5 wqes_atomic -t cswap

check_job "rc_mlx5: with UCX's hook on dlopen" mlx5 rc_mlx5,ud_verbs 'wqes_send > 0' \
    UCX_MEM_MMAP_HOOK_MODE=reloc launch perftest -n 10 -w 1 -f -t tag_lat

for size in 8 2000 300000; do
    check_job "rc_mlx5: tag offload, $size bytes" mlx5 rc_mlx5,ud_verbs \
        "tags_matched + tags_unexpected >= 2 * $iterations && tags_matched > 0" \
        UCX_RC_TM_ENABLE=y UCX_TM_THRESH=0 UCX_RNDV_THRESH=100000 \
        launch perftest -n "$iterations" -w 10 -f -t tag_lat -s $size
done

# The launcher and the model are copied to where anybody can read them.
as_ordinary_user() {
    local home=$scratch/nobody
    mkdir -p "$home/.libs"
    cp "$launcher" "$home"
    cp "${launcher%/*}/.libs/libnicsim.so" "$home/.libs"
    cp "$build/test/nicsim/model_check" "$home"
    chmod -R a+rX "$scratch"
    bounded "${nobody[@]}" "$home/nicsim-run" mlx5,devices=2 -- "$home/model_check" "$1"
}

nobody=(setpriv --reuid=65534 --regid=65534 --clear-groups)
if ((EUID != 0)); then
    skip "an ordinary user" "the whole suite runs as one"
elif ! "${nobody[@]}" test -r "$verbs_prefix/include/infiniband/verbs.h"; then
    skip "an ordinary user" "none can read $verbs_prefix"
else
    check "an ordinary user" as_ordinary_user target_is_killed
fi

check_prints "nicsim-set reaches other processes" PORT_DOWN \
    on mlx5 sh -c 'nicsim-set port=down && ibv_devinfo'
check_prints "nicsim-stat lists the counters" '^control_calls [1-9]' \
    on mlx5 sh -c 'ibv_devinfo && nicsim-stat'
check_fails "an unknown counter" "no counter 'colour'" on mlx5 nicsim-stat colour
check_fails "a value out of range" "'mtu' cannot be '100'.*256\|512" on mlx5,mtu=100 true
check_fails "a violation fails the run" "^nicsim-run: .*path-mtu" \
    on mlx5,mtu=512 sh -c 'launch pingpong ibv_rc_pingpong -m 1024; true'
finish
