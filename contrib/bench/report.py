# SPDX-License-Identifier: BSD-3-Clause
"""The benchmark's tables, in Markdown."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import plan
from measure import Case, Cost, idle

Row = list[str]


class Results(NamedTuple):
    pair: plan.Pair
    ours: dict[Case, Cost]
    stock: dict[Case, Cost]
    paired: dict[Case, Cost]
    batched: dict[Case, Cost]
    our_footprint: dict[Case, dict[str, int]]
    stock_footprint: dict[Case, dict[str, int]]


def table(title: str, heads: Row, rows: Iterable[Row]) -> str:
    rule = ["---", *["---:"] * (len(heads) - 1)]
    lines = ["| " + " | ".join(row) + " |" for row in (heads, rule, *rows)]
    return f"{title}\n\n" + "\n".join(lines) + "\n\n" if len(lines) > 2 else ""


def label(case: Case) -> str:
    words = [f"`{case.operation}`", f"{case.size} B"]
    if case.burst != 64:
        words.append(f"burst {case.burst}")
    if case.endpoints > 1:
        words.append(f"{case.run} in a turn")
    return ", ".join(words)


def judged(ratio: float, target: float) -> str:
    return f"{ratio:.2f}" if ratio <= target else f"**{ratio:.3f}, missed**"


def comparison(name: str, ours: Cost, stock: Cost | None, target: float) -> Row:
    if stock is None:
        return [name, f"{ours.instructions:.0f}", "", "", ""]
    return [
        name, f"{ours.instructions:.0f}", f"{stock.instructions:.0f}",
        judged(ours.instructions / stock.instructions, target), f"{target:.2f}",
    ]


def instruction_rows(results: Results) -> Iterator[Row]:
    pair = results.pair
    ours, stock = idle(results.ours), idle(results.stock)
    yield ["Idle progress", f"{ours:.0f}", f"{stock:.0f}",
           judged(ours / stock, pair.idle_target), f"{pair.idle_target:.2f}"]

    targets = dict.fromkeys(plan.HEADLINE, pair.target) | {plan.LIST: pair.list_target}
    for case, cost in results.ours.items():
        if case.endpoints == 1:
            rival = results.stock.get(plan.stock_case(case))
            yield comparison(label(case), cost, rival, targets.get(case, 1.0))
    for setting, costs in (("CONNECT=ep", results.paired), ("TX_BATCH=y", results.batched)):
        for case, cost in costs.items():
            yield comparison(f"{label(case)}, `{setting}`", cost, results.stock.get(case), 1.0)


def crowd_rows(results: Results) -> Iterator[Row]:
    for case in filter(results.ours.__contains__, plan.CROWDS):
        cost, alone = results.ours[case], results.ours[Case(case.operation, case.size)]
        yield [
            *comparison(label(case), cost, results.stock.get(case), 1.0)[:-1],
            judged(cost.instructions / alone.instructions, plan.CROWD_TARGET),
        ]


def work_rows(results: Results) -> Iterator[Row]:
    def figures(cost: Cost | None) -> Row:
        if cost is None:
            return ["-"] * 8
        counters = cost.counters
        return [
            *(f"{value:.0f}" for value in (cost.post, cost.receive, cost.complete)),
            f"{counters['doorbells']:.2f}", f"{counters['register_bytes']:.1f}",
            f"{cost.barriers:.2f}", f"{counters['cqes']:.2f}", f"{cost.misses:.1f}",
        ]

    cases = [("", results.ours, case) for case in (*plan.HEADLINE, plan.LIST)]
    cases += [(", `TX_BATCH=y`", results.batched, case) for case in results.batched]
    for suffix, costs, case in cases:
        if case in costs:
            both = zip(figures(costs[case]), figures(results.stock.get(plan.stock_case(case))))
            yield [label(case) + suffix, *(f"{ours} / {stock}" for ours, stock in both)]


def footprint(counts: dict[Case, dict[str, int]]) -> dict[str, float]:
    few, used = counts[plan.FEW], counts[plan.ALL_USED]
    figures = {
        "Endpoint that has not sent, KiB": few["create_bytes"] / plan.FEW.endpoints / 1024,
        "Its calls to the kernel": few["create_calls"] / plan.FEW.endpoints,
        "Connection with both ends, KiB":
            (used["create_bytes"] + used["use_bytes"]) / plan.ALL_USED.endpoints / 1024,
        "Idle iface, MiB": few["iface_bytes"] / 2**20,
        "Of that pinned, MiB": few["iface_pinned"] / 2**20,
    }
    for case in filter(counts.__contains__, (plan.FEW, plan.MANY)):
        name = f"{case.endpoints:,} endpoints, {case.total} used"
        stages = counts[case]
        figures[f"{name}: MiB"] = (stages["create_bytes"] + stages["use_bytes"]) / 2**20
        figures[f"{name}: QPs"] = stages["create_qps"] + stages["use_qps"]
        figures[f"{name}: CPU microseconds to create one"] = (
            stages["create_ns"] / case.endpoints / 1000
        )
    return figures


def footprint_rows(results: Results) -> Iterator[Row]:
    targets = {
        "Endpoint that has not sent, KiB": 1,
        "Its calls to the kernel": 0,
        "Connection with both ends, KiB": 40,
        "Idle iface, MiB": 2,
    }
    stock = footprint(results.stock_footprint)
    for name, value in footprint(results.our_footprint).items():
        text = f"{round(value, 2):g}"
        yield [
            name, text if value <= targets.get(name, value) else f"**{text}, missed**",
            f"{round(stock[name], 2):g}" if name in stock else "", str(targets.get(name, "")),
        ]

    retries = [sum(cost.counters["rnr"] * case.total for case, cost in costs.items())
               for costs in (results.ours, results.stock)]
    yield ["Receiver not ready, in all cases", *(f"{count:.0f}" for count in retries), "0"]


def markdown(results: Results) -> str:
    names = [f"`{results.pair.ours.name}`", f"`{results.pair.stock.name}`"]
    return f"### {' and '.join(names)}\n\n" + "".join([
        table("Instructions for one operation:", ["Case", *names, "Ratio", "Target"],
              instruction_rows(results)),
        table(f"With 1,000 active endpoints (target over one endpoint: {plan.CROWD_TARGET:.2f}):",
              ["Case", *names, "Ratio", "Over one endpoint"], crowd_rows(results)),
        table("Work for one operation, as ours / stock:",
              ["Case", "Post", "Receive", "Complete", "Doorbells", "Register bytes", "Barriers",
               "CQEs", "L1 misses"], work_rows(results)),
        table("Footprint:", ["", *names, "Target"], footprint_rows(results)),
    ])
