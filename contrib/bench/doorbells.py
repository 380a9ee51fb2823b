# SPDX-License-Identifier: BSD-3-Clause
"""Doorbells and time, without callgrind. Each function is one run of one transport."""

import functools
import statistics
from typing import NamedTuple

import measure
from measure import Case, Transport

TRAP = ",doorbell=trap"

# A BlueFlame doorbell copies a request of one block; any other has at most 8 bytes.
BLUEFLAME, PLAIN = 64, 8

PERFTEST_ITERATIONS = 20000


class Stream(NamedTuple):
    """For one operation. Times are nanoseconds."""

    doorbells: float
    post: float
    receive: float
    complete: float
    background: float  # on the async thread
    stand_in: float  # what the doorbells add with a stand-in register

    @property
    def measured(self) -> float:
        return self.post + self.receive + self.complete + self.background

    @property
    def total(self) -> float:
        return self.measured + self.stand_in


class Pattern(NamedTuple):
    doorbells: float  # for one operation
    worst: float  # microseconds from an operation's acceptance to its doorbell
    late: float  # percent of the rounds


@functools.cache
def stand_in(size: int) -> list[float]:
    """Nanoseconds that a doorbell adds, in each of many runs. Every transport gets their median."""
    cases = [Case("register", size, 1, run=run, total=5000) for run in range(1, 102)]
    return [(counts["combining_ns"] - counts["ordinary_ns"]) / case.total
            for case, counts in measure.counts(Transport("self", "mlx5"), cases).items()]


@functools.cache
def count_doorbells(transport: Transport, *cases: Case) -> dict[Case, dict[str, int]]:
    """Once is enough: on monarch_cost's clock for timers, every run rings alike."""
    return measure.counts(transport, list(cases), TRAP)


def streams(transport: Transport, cases: list[Case]) -> dict[Case, Stream]:
    timed = measure.counts(transport, cases)
    trapped = count_doorbells(transport, *cases)
    blueflame, plain = (statistics.median(stand_in(size)) for size in (BLUEFLAME, PLAIN))

    def stream(case: Case) -> Stream:
        rung, copied = trapped[case]["doorbells"], trapped[case]["doorbells_bf"]
        added = copied * blueflame + (rung - copied) * plain
        post, receive, complete, background = (
            timed[case][f"{phase}_ns"] / case.total
            for phase in ("post", "receive", "complete", "async")
        )
        return Stream(rung / case.total, post, receive, complete, background, added / case.total)

    return {case: stream(case) for case in trapped}


def patterns(transport: Transport, cases: list[Case]) -> dict[Case, Pattern]:
    return {
        case: Pattern(counts["doorbells"] / case.total, counts["worst_ns"] / 1000,
                      100 * counts["late_rounds"] * case.burst / case.total)
        for case, counts in measure.counts(transport, cases, TRAP).items()
    }


def perftests(transport: Transport, tests: list[str]) -> dict[str, float]:
    """Doorbells for one iteration: of both processes, with their wire-up and warm-up."""
    def run(test: str) -> float:
        output = measure.run_on(transport.model + TRAP, [
            *transport.environment, f"UCX_NET_DEVICES={transport.device}",
            # ucp_put_bw ends with a fence. Stock's strong one reads through a DEVX key,
            # which the model lacks.
            "UCX_FENCE_MODE=weak",
            "timeout", "--verbose", "60", "sh", "-c", '"$@" && nicsim-stat doorbells', "sh",
            str(measure.ROOT / "test/lib/bin/launch"), "perftest", "-t", test, "-s", "8",
            "-n", str(PERFTEST_ITERATIONS), "-w", "100", "-f",
        ])
        return int(output.split()[-1]) / PERFTEST_ITERATIONS

    return {test: run(test) for test in tests}
