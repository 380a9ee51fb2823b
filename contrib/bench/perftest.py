# SPDX-License-Identifier: BSD-3-Clause
"""Times ours and stock in turn with ucx_perftest, on a device that is not a model."""

import argparse
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from typing import NamedTuple

import plan
import report
from measure import Failure, Transport

# Columns of ucx_perftest's CSV.
MEDIAN_LATENCY, BANDWIDTH, RATE = 1, 5, 7

# Seconds for which a client tries to reach its server.
PATIENCE = 60


class Test(NamedTuple):
    options: str
    unit: str
    column: int
    needs: str = "am_bcopy"  # as `ucx_info -d` names it


TESTS = [
    Test("-t am_lat -s 8", "microseconds", MEDIAN_LATENCY, "am_short"),
    Test("-t am_bw -s 8", "messages/s", RATE, "am_short"),
    Test("-t put_bw -s 8", "messages/s", RATE, "put_short"),
    Test("-t put_bw -D zcopy -s 65536", "MB/s", BANDWIDTH, "put_zcopy"),
    Test("-t tag_lat -s 8", "microseconds", MEDIAN_LATENCY),
    Test("-t tag_bw -s 8", "messages/s", RATE),
    Test("-t tag_bw -s 65536", "MB/s", BANDWIDTH),
]


def devices() -> dict[str, dict[str, set[str]]]:
    """The devices of each transport, with the operations of each."""
    if shutil.which("ucx_info") is None:
        raise Failure("UCX is not on PATH: put `contrib/run-on host --` before this command")
    listing = subprocess.run(["ucx_info", "-d"], capture_output=True, text=True, check=True).stdout
    found: dict[str, dict[str, set[str]]] = {}
    for paragraph in listing.split("Transport: ")[1:]:
        if names := re.match(r"(\S+)\s+#\s+Device: (\S+)", paragraph):
            found.setdefault(names[1], {})[names[2]] = set(re.findall(r"(\w+): <=", paragraph))
    return found


def chosen_tests(options: argparse.Namespace) -> list[Test]:
    if min(options.rounds, options.iterations) < 1:
        raise Failure("--rounds and --iterations must be at least 1")
    try:
        tests = [test for test in TESTS if re.search(options.only, test.options)]
    except re.error as error:
        raise Failure(f"--only is no regular expression: {error}") from error
    if not tests:
        raise Failure(f"--only matches none of: {', '.join(test.options for test in TESTS)}")
    return tests


def command(transport: Transport, device: str, test: Test,
            options: argparse.Namespace) -> list[str]:
    uct = [] if "tag_" in test.options else ["-x", transport.name, "-d", device]
    return [
        "env", f"UCX_TLS={transport.tls}", f"UCX_NET_DEVICES={device}", "ucx_perftest",
        "-p", str(options.port), "-n", str(options.iterations),
        "-w", str(options.iterations // 10), "-f", "-v", *uct, *test.options.split(),
    ]


def client(words: list[str], host: str) -> str:
    deadline = time.monotonic() + PATIENCE
    while True:
        result = subprocess.run([*words, host], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                                text=True, check=False)
        if result.returncode == 0:
            return result.stdout
        if "Connection refused" not in result.stdout or time.monotonic() > deadline:
            raise Failure(f"{result.stdout}status {result.returncode} from: {' '.join(words)}")
        time.sleep(0.2)


def run_once(words: list[str], options: argparse.Namespace) -> str:
    """Returns the client's output, which a server does not have."""
    if options.peer:
        return client(words, options.peer)
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as server:
        try:
            output = "" if options.serve else client(words, "127.0.0.1")
        except BaseException:
            server.kill()
            raise
    if server.returncode != 0:
        raise Failure(f"status {server.returncode} from the server: {' '.join(words)}")
    return output


def rows(pair: plan.Pair, device: str, tests: list[Test],
         options: argparse.Namespace) -> Iterator[report.Row]:
    for test in tests:
        samples: dict[Transport, list[float]] = {pair.ours: [], pair.stock: []}
        for _ in range(options.rounds):
            for transport, values in samples.items():
                output = run_once(command(transport, device, test, options), options)
                values += [float(line.split(",")[test.column])
                           for line in re.findall(r"^ *\d+,.*", output, re.MULTILINE)]
        if not options.serve:
            ours, stock = (statistics.median(values) for values in samples.values())
            yield [f"`{test.options}`", test.unit, f"{ours:.6g}", f"{stock:.6g}",
                   f"{ours / stock:.2f}"]


def compare(pairs: list[plan.Pair], options: argparse.Namespace) -> None:
    tests, found, count = chosen_tests(options), devices(), 0
    for pair in pairs:
        ours, stock = found.get(pair.ours.name, {}), found.get(pair.stock.name, {})
        device = next((name for name in ours if name in stock and options.device in (None, name)),
                      None)
        if device is None:
            continue
        count += 1
        possible = [test for test in tests if test.needs in ours[device] & stock[device]]
        heads = ["Test", "Unit", f"`{pair.ours.name}`", f"`{pair.stock.name}`", "Ratio"]
        print(report.table(f"On {device}, medians of {options.rounds} runs:", heads,
                           rows(pair, device, possible, options)), end="", flush=True)
        for test in tests:
            if test not in possible:
                print(f"Left out `{test.options}`: it needs {test.needs} of both.\n", flush=True)
    if count == 0:
        raise Failure("no device has both one of our transports and its stock counterpart")
