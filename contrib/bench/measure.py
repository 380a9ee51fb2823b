# SPDX-License-Identifier: BSD-3-Clause
"""Runs monarch_cost on the models, and turns its counts into costs."""

import os
import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import callgrind

ROOT = Path(__file__).resolve().parents[2]

# The benchmark sets these for every run, whether it reads them or not.
OWN_SETTINGS = ("UCX_TLS", "UCX_MEM_BISTRO_GRACE_DURATION")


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

    @property
    def environment(self) -> list[str]:
        # By default, UCX 1.22 spins for half a second at each start, installing hooks.
        return ["env", f"UCX_TLS={self.tls}", "UCX_MEM_BISTRO_GRACE_DURATION=2ms", *self.settings]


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
    background: float  # on the async thread
    has_ticked: bool  # a timer on monarch_cost's clock has expired
    idle: float
    store_fences: float
    locked: float
    misses: float
    functions: dict[str, float]
    counters: dict[str, float] = field(default_factory=dict)

    @property
    def instructions(self) -> float:
        """Timers in real time expire far too often under callgrind: alone, they do not count."""
        return self.post + self.receive + self.complete + self.background * self.has_ticked


def run_on(device: str, command: list[str]) -> str:
    """Returns the output of a command, which sees none of the caller's UCX settings."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("UCX_")}
    result = subprocess.run(
        [str(ROOT / "contrib/run-on"), device, "--", *command],
        env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False,
    )
    if result.returncode != 0:
        raise Failure(f"{result.stdout}status {result.returncode} from: {' '.join(command)}")
    for line in re.findall("unused environment variable.*", result.stdout):
        for name in re.findall(r"UCX_\w+", re.sub(r"\(maybe.*?\)", "", line)):
            if name not in OWN_SETTINGS and any(word.startswith(f"{name}=") for word in command):
                raise Failure(f"{name} is unused: nothing reads it")
    return result.stdout


def counts(
    transport: Transport, cases: list[Case], options: str = "", tool: tuple[str, ...] = ()
) -> dict[Case, dict[str, int]]:
    """What monarch_cost prints for each case that the transport supports."""
    if not cases:
        return {}
    output = run_on(
        f"{transport.model},step=1{options}",
        [*transport.environment, *tool,
         callgrind.PROGRAM, transport.name, transport.device, *map(str, cases)],
    )
    lines = {words[0]: words[1:] for words in map(str.split, output.splitlines()) if words}
    return {
        case: {key: int(value) for key, value in (word.split("=") for word in lines[str(case)])}
        for case in cases
        if lines[str(case)] != ["unsupported=1"]
    }


def cost_of(case: Case, dump: callgrind.Dump, printed: dict[str, int]) -> Cost:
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
        return (sum(phase(name, *events) for name in ("post", "receive", "complete"))
                + events_in(callgrind.ASYNC, *events) / case.total)

    idle = sum(events_in(f"measured_{name}_nothing", "Ir") for name in ("receive", "complete"))
    return Cost(
        post=phase("post", "Ir"),
        receive=phase("receive", "Ir"),
        complete=phase("complete", "Ir"),
        background=events_in(callgrind.ASYNC, "Ir") / case.total,
        has_ticked=printed["ticks"] > 0,
        idle=idle / printed["drains"],
        store_fences=dump.store_fences / case.total,
        locked=overall("Ge"),
        misses=overall("I1mr", "D1mr", "D1mw"),
        functions={name: count / case.total for name, count in dump.functions.most_common()},
    )


def costs(transport: Transport, cases: list[Case], detailed: bool = False) -> dict[Case, Cost]:
    """`detailed` adds the simulated caches, and a second run that counts each doorbell."""
    with tempfile.TemporaryDirectory() as directory:
        tool = callgrind.command(Path(directory) / "dump", detailed)
        printed = counts(transport, cases, tool=tuple(tool))
        dumps = {dump.case: dump for dump in map(callgrind.read, Path(directory).glob("dump.*"))}

    result = {case: cost_of(case, dumps[str(case)], printed[case]) for case in printed}
    for case, cost in result.items():
        if cost.has_ticked and not cost.background:
            raise Failure(f"{case}: a timer expired, and callgrind saw no {callgrind.ASYNC}")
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
