# SPDX-License-Identifier: BSD-3-Clause
"""What is compared with what."""

from typing import NamedTuple

from measure import Case, Transport


class Pair(NamedTuple):
    ours: Transport
    stock: Transport


# By default the model reorders packets.
EFA = "efa,reorder=0"

PAIRS = [
    Pair(Transport("monarch_x", "mlx5"), Transport("rc_mlx5", "mlx5")),
    Pair(Transport("monarch_v", "mlx5"), Transport("rc_verbs", "mlx5")),
    Pair(Transport("monarch_e", EFA), Transport("srd", EFA)),
]

HEADLINE = [
    Case("am_short", 8),
    Case("am_bcopy", 1024),
    Case("put_short", 8),
    Case("put_zcopy", 4096),
    Case("get_zcopy", 4096),
]

OTHERS = [
    Case("am_zcopy", 4096, total=1024),
    Case("put_bcopy", 1024, total=1024),
    Case("get_bcopy", 1024, total=1024),
]

SINGLES = [case._replace(burst=1, total=1024) for case in (*HEADLINE, *OTHERS)]

# Every transport has this one, so its store fences are the ones shown.
FENCED = SINGLES[3]

# Lengths past a transport's limit for short operations are left out.
SIZES = [
    Case("am_short", 64, total=1024),
    *(Case("put_short", size, total=1024) for size in (32, 64, 92, 128, 204)),
]

UCP = [
    Case(operation, 8, burst, total=1024)
    for operation in ("ucp_tag_send", "ucp_put")
    for burst in (1, 64)
]

# Stock has no lists, and posts the same pieces one by one.
LIST = Case("put_sgl", 1024, burst=256)
LIST_STOCK = LIST._replace(operation="put_zcopy")

# The total gives each endpoint a whole number of grants, after a warm-up in which
# its window has grown.
CROWDS = [
    Case(operation, size, endpoints=1000, total=96000)
    for operation, size in (("am_short", 8), ("put_zcopy", 4096))
]

QUICK = [*HEADLINE, FENCED]
COUNTED = [*SINGLES, *HEADLINE, *SIZES, LIST, *CROWDS, *UCP]

# Each run of posts ends when it is refused. Stock srd has no put_short.
STREAMS = {
    operation: Case(f"stream_{operation}", 8, burst=8192, total=32768)
    for operation in ("am_short", "put_short", "put_bcopy")
}

# No burst is a round number, so that a transport which shares doorbells has a rest.
# The first computes for 1.2 s: longer than a transport may remember having held too long.
PATTERNS = {
    "overlap": Case("pattern_overlap", 8, burst=30, total=30 * 1200),
    "halo": Case("pattern_halo", 8, burst=72, endpoints=6, run=12, total=72 * 300),
    "window": Case("pattern_window", 8, burst=64, total=64 * 300),
}

PERFTESTS = ["tag_bw", "ucp_put_bw"]

# Of the endpoints, `total` send a message.
FEW = Case("footprint", 8, 1, endpoints=1000, total=100)
ALL_USED = FEW._replace(total=1000)
HALF = FEW._replace(endpoints=500, total=500)
FOOTPRINTS = [FEW, HALF, ALL_USED]

# What CI watches, and by how much a ratio may exceed its record.
WATCHED = [*HEADLINE, SINGLES[0], SINGLES[3], SIZES[0], *OTHERS, LIST]
TOLERANCE = 1.05


def stock_case(case: Case) -> Case:
    return LIST_STOCK if case == LIST else case
