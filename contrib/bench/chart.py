# SPDX-License-Identifier: BSD-3-Clause
"""Draws the headline cases as an SVG bar chart, one panel for each pair of transports."""

from collections.abc import Iterator

import plan
from measure import idle
from report import Costs

WIDTH, LEFT, BARS = 720, 110, 500
BAR, GROUP, HEADING = 12, 34, 44
OURS, STOCK, INK = "#d9730d", "#8c959f", "#1f2328"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{words}</text>'


def bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{length:.0f}" height="{BAR}" fill="{colour}"/>'


def groups(pair: plan.Pair, costs: Costs) -> list[tuple[str, float, float]]:
    ours, stock = costs[pair.ours], costs[pair.stock]
    return [
        (case.operation, ours[case].instructions, stock[case].instructions)
        for case in plan.HEADLINE
        if case in ours and case in stock
    ] + [("idle progress", idle(ours), idle(stock))]


def panel(pair: plan.Pair, costs: Costs, top: int, scale: float) -> Iterator[str]:
    for x, transport, colour in ((LEFT, pair.ours, OURS), (LEFT + 120, pair.stock, STOCK)):
        yield bar(x, top + 16, BAR, colour)
        yield text(x + 18, top + 26, transport.name, 'font-weight="bold"')

    for i, (name, ours, stock) in enumerate(groups(pair, costs)):
        y = top + HEADING + i * GROUP
        yield text(LEFT - 8, y + 17, name, 'text-anchor="end"')
        yield bar(LEFT, y, ours * scale, OURS)
        yield text(LEFT + ours * scale + 5, y + 10, f"{ours:.0f} ({ours / stock:.2f})")
        yield bar(LEFT, y + BAR + 1, stock * scale, STOCK)
        yield text(LEFT + stock * scale + 5, y + BAR + 11, f"{stock:.0f}")


def svg(pairs: list[plan.Pair], costs: Costs) -> str:
    longest = max(max(counts) for pair in pairs for _, *counts in groups(pair, costs))
    title = "Instructions for one operation on the NIC models, in bursts of 64 (fewer is better)"
    shapes, top = [text(16, 24, title, 'font-size="14"')], 30
    for pair in pairs:
        shapes += panel(pair, costs, top, BARS / longest)
        top += HEADING + GROUP * len(groups(pair, costs))

    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top + 10}" '
        f'font-family="sans-serif" font-size="12" fill="{INK}">',
        '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n",
    ])
