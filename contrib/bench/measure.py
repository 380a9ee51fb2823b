# SPDX-License-Identifier: BSD-3-Clause
"""Runs monarch_cost on the models, and turns its counts into costs."""

import os
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import callgrind

ROOT = Path(__file__).resolve().parents[2]


class Failure(Exception):
    pass


class Transport(NamedTuple):
    name: str
    model: str  # with its options
    settings: tuple[str, ...] = ()

    @property
    def device(self) -> str:
        return self.model.split(",")[0] + "_0:1"

    @property
    def tls(self) -> str:
        """Stock RC needs another transport to connect UCP's endpoints."""
        return self.name + (",ud_verbs:aux" if self.name.startswith("rc_") else "")


class Case(NamedTuple):
    operation: str
    size: int
    burst: int = 64
    endpoints: int = 1
    run: int = 1  # operations on one endpoint before the next has its turn
    total: int = 4096

    def __str__(self) -> str:
        return ",".join(map(str, self))


@dataclass
class Cost:
    """For one operation, but for `idle`, which is for one progress call."""

    post: float
    receive: float
    complete: float
    idle: float
    barriers: float
    misses: float
    functions: dict[str, float]
    counters: dict[str, float] = field(default_factory=dict)

    @property
    def instructions(self) -> float:
        return self.post + self.receive + self.complete


def run_on(device: str, command: list[str]) -> str:
    """Returns the output of a command, which sees none of the caller's UCX settings."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("UCX_")}
    result = subprocess.run(
        [str(ROOT / "contrib/run-on"), device, "--", *command],
        env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False,
    )
    if result.returncode != 0:
        raise Failure(f"{result.stdout}status {result.returncode} from: {' '.join(command)}")
    return result.stdout


def counts(
    transport: Transport, cases: list[Case], options: str = "", tool: tuple[str, ...] = ()
) -> dict[Case, dict[str, int]]:
    """What monarch_cost prints for each case that the transport supports."""
    if not cases:
        return {}
    output = run_on(
        f"{transport.model},step=1{options}",
        ["env", f"UCX_TLS={transport.tls}", *transport.settings, *tool,
         callgrind.PROGRAM, transport.name, transport.device, *map(str, cases)],
    )
    lines = {words[0]: words[1:] for words in map(str.split, output.splitlines()) if words}
    return {
        case: {key: int(value) for key, value in (word.split("=") for word in lines[str(case)])}
        for case in cases
        if lines[str(case)] != ["unsupported=1"]
    }


def cost_of(case: Case, dump: callgrind.Dump, drains: int) -> Cost:
    def events_in(function: str, *events: str) -> int:
        return sum(dump.called.get(function, Counter())[event] for event in events)

    def phase(name: str, *events: str) -> float:
        function = f"measured_{name}"
        if name == "post":
            posts = (other for other in dump.called if other.startswith(function))
            return sum(events_in(post, *events) for post in posts) / case.total
        # Each drain ends with a call that finds nothing, which is no part of an operation.
        nothing = events_in(f"{function}_nothing", *events)
        return (events_in(function, *events) - nothing) / case.total

    def overall(*events: str) -> float:
        return sum(phase(name, *events) for name in ("post", "receive", "complete"))

    idle = sum(events_in(f"measured_{name}_nothing", "Ir") for name in ("receive", "complete"))
    return Cost(
        post=phase("post", "Ir"),
        receive=phase("receive", "Ir"),
        complete=phase("complete", "Ir"),
        idle=idle / (2 * drains),
        barriers=dump.fences / case.total + overall("Ge"),
        misses=overall("I1mr", "D1mr", "D1mw"),
        functions={name: count / case.total for name, count in dump.functions.most_common()},
    )


def costs(transport: Transport, cases: list[Case], detailed: bool = False) -> dict[Case, Cost]:
    """`detailed` adds the simulated caches, and a second run that counts each doorbell."""
    with tempfile.TemporaryDirectory() as directory:
        tool = callgrind.command(Path(directory) / "dump", detailed)
        printed = counts(transport, cases, tool=tuple(tool))
        dumps = {dump.case: dump for dump in map(callgrind.read, Path(directory).glob("dump.*"))}

    result = {case: cost_of(case, dumps[str(case)], printed[case]["drains"]) for case in printed}
    if detailed:
        printed = counts(transport, cases, ",doorbell=trap")
    for case, cost in result.items():
        cost.counters = {name: value / case.total for name, value in printed[case].items()}
    return result


def idle(results: dict[Case, Cost]) -> float:
    """The least of all cases: in some, a timer fires during a call that is taken for idle."""
    return min(cost.idle for case, cost in results.items() if not case.operation.startswith("ucp_"))


def footprints(transport: Transport, cases: list[Case]) -> dict[Case, dict[str, int]]:
    """Each in a process of its own, whose heap has no past."""
    return {case: counts(transport, [case])[case] for case in cases}
