# SPDX-License-Identifier: BSD-3-Clause
"""What is compared with what, and the targets."""

from typing import NamedTuple

from measure import Case, Transport


class Pair(NamedTuple):
    ours: Transport
    stock: Transport
    target: float  # for each case of HEADLINE
    idle_target: float
    list_target: float = 1.0


# By default the model reorders packets.
EFA = "efa,reorder=0"

PAIRS = [
    Pair(Transport("monarch_x", "mlx5"), Transport("rc_mlx5", "mlx5"), 0.55, 0.60, 0.20),
    Pair(Transport("monarch_v", "mlx5"), Transport("rc_verbs", "mlx5"), 0.85, 0.60),
    Pair(Transport("monarch_e", EFA), Transport("srd", EFA), 0.70, 0.70),
]

HEADLINE = [
    Case("am_short", 8),
    Case("am_bcopy", 1024),
    Case("put_short", 8),
    Case("put_zcopy", 4096),
    Case("get_zcopy", 4096),
]

SINGLES = [case._replace(burst=1, total=1024) for case in HEADLINE]

# Lengths past a transport's limit for short operations are left out.
SIZES = [
    Case(operation, size, total=1024)
    for operation in ("am_short", "put_short")
    for size in (16, 32, 64, 92, 128, 204)
]

OTHERS = [
    Case("am_zcopy", 4096, total=1024),
    Case("put_bcopy", 1024, total=1024),
    Case("get_bcopy", 1024, total=1024),
]

UCP = [
    Case(operation, size, burst, total=1024)
    for operation in ("ucp_tag_send", "ucp_put")
    for size, burst in ((8, 1), (8, 64), (4096, 64))
]

# Stock has no lists, and posts the same pieces one by one.
LIST = Case("put_sgl", 1024, burst=256)
LIST_STOCK = LIST._replace(operation="put_zcopy")

# Each endpoint takes a whole burst in its turn, or one operation. The totals give
# each a whole number of grants, after a warm-up in which its window has grown.
CROWDS = [
    Case(operation, size, endpoints=1000, run=run, total=total)
    for run, total in ((64, 192000), (1, 96000))
    for operation, size in (("am_short", 8), ("put_short", 8), ("put_zcopy", 4096))
]
CROWD_TARGET = 1.10

PAIRED = ("UCX_MONARCH_CONNECT=ep",)
BATCHED = ("UCX_MONARCH_TX_BATCH=y",)

# Of the endpoints, `total` send a message.
FEW = Case("footprint", 8, 1, endpoints=1000, total=100)
MANY = FEW._replace(endpoints=10000)
ALL_USED = FEW._replace(total=1000)

# What CI watches, and by how much a ratio may exceed its record.
WATCHED = [*HEADLINE, SINGLES[0], SINGLES[3], SIZES[2], *OTHERS, LIST]
TOLERANCE = 1.05


def stock_case(case: Case) -> Case:
    return LIST_STOCK if case == LIST else case
