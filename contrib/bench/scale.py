# SPDX-License-Identifier: BSD-3-Clause
"""What many endpoints cost under a bound on queue pairs."""

import measure
import report
from measure import Case, Failure, Transport

BOUND = 256
IN_FLIGHT = 64

# One seat is kept for the other direction.
FITS = BOUND - 1
ROUNDS = 8
LEAST = 20 * BOUND


def bounded(transport: Transport, bound: str = str(BOUND)) -> Transport:
    return transport._replace(settings=(*transport.settings, f"UCX_MONARCH_MAX_QPS={bound}"))


def visit(transport: Transport, endpoints: int, rounds: int) -> dict[str, int]:
    case = Case("scale", 8, IN_FLIGHT, endpoints, 2, endpoints * rounds // IN_FLIGHT * IN_FLIGHT)
    counts = measure.counts(bounded(transport), [case])[case]
    if counts["most_qps"] > 2 * BOUND:
        raise Failure(f"{case}: two ifaces had {counts['most_qps']} queue pairs")
    return counts | {"visits": case.total}


def figures(transport: Transport, endpoints: int) -> dict[str, str]:
    sizes = [size // IN_FLIGHT * IN_FLIGHT + IN_FLIGHT for size in (endpoints // 10, endpoints)]
    few, many = (visit(transport, size, 1) for size in sizes)
    grown = [sum(counts[f"{stage}_bytes"] for stage in ("create", "first", "use"))
             for counts in (few, many)]
    rows = {}
    for size, counts, total in zip(sizes, (few, many), grown):
        rows[f"{size:,} endpoints: most queue pairs of both ifaces"] = str(counts["most_qps"])
        rows[f"{size:,} endpoints: memory, MiB"] = f"{total / 2**20:.1f}"
        rows[f"{size:,} endpoints: CPU time for each, µs"] = f"{counts['use_ns'] / size / 1e3:.0f}"
    rows["An evicted endpoint, bytes"] = f"{(grown[1] - grown[0]) / (sizes[1] - sizes[0]):.0f}"

    for size in (FITS, 2 * BOUND):
        counts = visit(transport, size, ROUNDS)
        for words, name, unit in (("calls to the driver", "use_calls", 1),
                                  ("datagrams", "datagrams", 1),
                                  ("CPU time, µs", "use_ns", 1e3)):
            rows[f"A visit in turn to {size}: {words}"] = (
                f"{counts[name] / counts['visits'] / unit:.1f}")

    case = Case("put_short", 8, endpoints=FITS, total=FITS * 64)
    for bound in (str(BOUND), "inf"):
        cost = measure.costs(bounded(transport, bound), [case])[case]
        rows[f"`put_short` over {FITS}, `MAX_QPS={bound}`: instructions"] = (
            f"{cost.instructions:.1f}")
    return rows


def table(transports: list[Transport], endpoints: int) -> str:
    columns = [figures(transport, endpoints) for transport in transports]
    if not columns:
        raise Failure("only the RC transports have a queue pair for each connection")
    return report.table(f"With `MAX_QPS={BOUND}`:",
                        ["", *(f"`{transport.name}`" for transport in transports)],
                        ([name, *(column[name] for column in columns)] for name in columns[0]))
