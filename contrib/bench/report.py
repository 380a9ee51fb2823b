# SPDX-License-Identifier: BSD-3-Clause
"""The benchmark's tables, in Markdown."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import plan
from doorbells import BLUEFLAME, PLAIN, Pattern, Stream, stand_in
from measure import Case, Cost, Transport, idle

Key = TypeVar("Key")
Value = TypeVar("Value")
Row = list[str]

Costs = dict[Transport, dict[Case, Cost]]
Footprints = dict[Transport, dict[Case, dict[str, int]]]
# A transport lacks the cases that it does not support.
Runs = dict[Transport, dict[Key, list[Value]]]

NONE = "-"


def table(title: str, heads: Row, rows: Iterable[Row]) -> str:
    rule = ["---", *["---:"] * (len(heads) - 1)]
    lines = ["| " + " | ".join(row) + " |" for row in (heads, rule, *rows)]
    return f"{title}\n\n" + "\n".join(lines) + "\n\n" if len(lines) > 2 else ""


def heads_of(pairs: list[plan.Pair]) -> Row:
    return ["", *(f"`{pair.ours.name}` / `{pair.stock.name}`" for pair in pairs)]


def label(case: Case) -> str:
    how = "lone" if case.burst == 1 else f"burst of {case.burst}"
    if case.endpoints > 1:
        how = f"over {case.endpoints:,} endpoints"
    return f"`{case.operation}`, {case.size} B, {how}"


def spread(values: Sequence[float], digits: int) -> str:
    """The median, with the least and the greatest where they differ."""
    if not values:
        return NONE
    least, median, most = (f"{value:.{digits}f}"
                           for value in (min(values), statistics.median(values), max(values)))
    return median if least == most else f"{median} [{least}-{most}]"


def both(ours: Sequence[float], stock: Sequence[float], digits: int, ratio: bool = False) -> str:
    text = f"{spread(ours, digits)} / {spread(stock, digits)}"
    if ratio and ours and stock:
        text += f" = **{statistics.median(ours) / statistics.median(stock):.2f}**"
    return text


def compared(name: str, pairs: list[plan.Pair], runs: Runs[Key, Value], key: Key,
             figure: Callable[[Value], float], digits: int, ratio: bool = False) -> Row:
    def values(transport: Transport) -> list[float]:
        return list(map(figure, runs[transport].get(key, [])))

    return [name, *(both(values(pair.ours), values(pair.stock), digits, ratio) for pair in pairs)]


def instructions(pairs: list[plan.Pair], costs: Costs, cases: list[Case]) -> str:
    runs = {transport: {case: [cost] for case, cost in found.items()}
            for transport, found in costs.items()}
    rows = [compared(label(case), pairs, runs, case, lambda cost: cost.instructions, 0, True)
            for case in cases]
    rows.append(["Idle progress", *(
        both([idle(costs[pair.ours])], [idle(costs[pair.stock])], 0, True) for pair in pairs
    )])
    rows.append(compared(f"Store fences: {label(plan.FENCED)}", pairs, runs, plan.FENCED,
                         lambda cost: cost.store_fences, 2))
    return table("Instructions for one operation:", heads_of(pairs), rows)


def details(pairs: list[plan.Pair], costs: Costs, cases: list[Case]) -> str:
    figures: dict[str, tuple[Callable[[Cost], float], int]] = {
        "Instructions": (lambda cost: cost.instructions, 1),
        "Post": (lambda cost: cost.post, 0),
        "Receive": (lambda cost: cost.receive, 0),
        "Complete": (lambda cost: cost.complete, 0),
        "Async": (lambda cost: cost.background, 1),
        "Doorbells": (lambda cost: cost.counters["doorbells"], 3),
        "Store fences": (lambda cost: cost.store_fences, 2),
        "Locked": (lambda cost: cost.locked, 2),
        "CQEs": (lambda cost: cost.counters["cqes"], 2),
        "L1 misses": (lambda cost: cost.misses, 1),
    }

    def row(pair: plan.Pair, case: Case) -> Iterator[str]:
        yield label(case)
        for name, (figure, digits) in figures.items():
            ours, stock = ([figure(costs[side][case])] if case in costs[side] else []
                           for side in pair)
            yield both(ours, stock, digits, name == "Instructions")

    return "".join(table(f"{heads_of([pair])[1]}, for one operation:", ["", *figures],
                         (list(row(pair, case)) for case in cases)) for pair in pairs)


def streams(pairs: list[plan.Pair], runs: Runs[Case, Stream], names: list[str],
            by_phase: bool = False) -> str:
    def rows(name: str) -> Iterator[Row]:
        def row(words: str, figure: Callable[[Stream], float], digits: int, ratio: bool) -> Row:
            return compared(f"`{name}`: {words}", pairs, runs, plan.STREAMS[name], figure, digits,
                            ratio)

        yield row("doorbells", lambda run: run.doorbells, 3, False)
        if by_phase:
            yield row("ns to post", lambda run: run.post, 1, False)
            yield row("ns to receive", lambda run: run.receive, 1, False)
            yield row("ns to complete", lambda run: run.complete, 1, False)
            yield row("ns on the async thread", lambda run: run.background, 1, False)
        yield row("ns measured", lambda run: run.measured, 0, True)
        yield row("ns with the stand-in", lambda run: run.total, 0, True)

    blueflame, plain = (spread(statistics.quantiles(stand_in(size)), 0)
                        for size in (BLUEFLAME, PLAIN))
    return table(
        'Streams of 8 bytes, for one operation. "With the stand-in" is the measured time plus the\n'
        "counted doorbells times the measured cost of a stand-in doorbell [with its quartiles]:\n"
        f"{blueflame} ns with BlueFlame, and {plain} ns without.",
        heads_of(pairs), (row for name in names for row in rows(name)))


def perftests(pairs: list[plan.Pair], runs: Runs[str, float], names: list[str]) -> str:
    return table("Doorbells for one iteration of `ucx_perftest -s 8`:", heads_of(pairs),
                 (compared(f"`-t {name}`", pairs, runs, name, float, 2) for name in names))


def patterns(pairs: list[plan.Pair], runs: Runs[Case, Pattern], names: list[str]) -> str:
    figures: list[tuple[str, Callable[[Pattern], float], int]] = [
        ("doorbells for a message", lambda run: run.doorbells, 2),
        ("worst delay, µs", lambda run: run.worst, 0),
        ("late rounds, %", lambda run: run.late, 1),
    ]
    return table("Patterns of programs:", heads_of(pairs), (
        compared(f"{name.capitalize()}: {words}", pairs, runs, plan.PATTERNS[name], figure, digits)
        for name in names
        for words, figure, digits in figures
    ))


def footprint(counts: dict[Case, dict[str, int]]) -> dict[str, float]:
    few = counts[plan.FEW]
    half, used = (counts[case]["create_bytes"] + counts[case]["use_bytes"]
                  for case in (plan.HALF, plan.ALL_USED))
    return {
        "Endpoint that has not sent, KiB": few["create_bytes"] / plan.FEW.endpoints / 1024,
        "Connection with both ends, KiB": used / plan.ALL_USED.endpoints / 1024,
        "The same beyond the first 500, KiB":
            (used - half) / (plan.ALL_USED.endpoints - plan.HALF.endpoints) / 1024,
        "Idle iface, MiB": few["iface_bytes"] / 2**20,
        "Of that pinned, MiB": few["iface_pinned"] / 2**20,
    }


def footprints(pairs: list[plan.Pair], counts: Footprints) -> str:
    runs = {transport: {name: [value] for name, value in footprint(found).items()}
            for transport, found in counts.items()}
    return table("Memory:", heads_of(pairs),
                 (compared(name, pairs, runs, name, float, 2) for name in runs[pairs[0].ours]))
