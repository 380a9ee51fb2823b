# SPDX-License-Identifier: BSD-3-Clause
"""Draws the headline cases as an SVG bar chart, one panel for each pair of transports."""

from collections.abc import Iterator

import plan
from measure import idle
from report import Results

WIDTH, LEFT, BARS = 720, 110, 500
BAR, GROUP, HEADING = 12, 34, 44
OURS, STOCK, INK = "#d9730d", "#8c959f", "#1f2328"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{words}</text>'


def bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{length:.0f}" height="{BAR}" fill="{colour}"/>'


def groups(results: Results) -> list[tuple[str, float, float]]:
    return [
        (case.operation, results.ours[case].instructions, results.stock[case].instructions)
        for case in plan.HEADLINE
        if case in results.ours and case in results.stock
    ] + [("idle progress", idle(results.ours), idle(results.stock))]


def panel(results: Results, top: int, scale: float) -> Iterator[str]:
    for x, transport, colour in ((LEFT, results.pair.ours, OURS),
                                 (LEFT + 120, results.pair.stock, STOCK)):
        yield bar(x, top + 16, BAR, colour)
        yield text(x + 18, top + 26, transport.name, 'font-weight="bold"')

    for i, (name, ours, stock) in enumerate(groups(results)):
        y = top + HEADING + i * GROUP
        yield text(LEFT - 8, y + 17, name, 'text-anchor="end"')
        yield bar(LEFT, y, ours * scale, OURS)
        yield text(LEFT + ours * scale + 5, y + 10, f"{ours:.0f} ({ours / stock:.2f})")
        yield bar(LEFT, y + BAR + 1, stock * scale, STOCK)
        yield text(LEFT + stock * scale + 5, y + BAR + 11, f"{stock:.0f}")


def svg(everything: list[Results]) -> str:
    longest = max(max(counts) for results in everything for _, *counts in groups(results))
    title = "Instructions for one operation on the NIC models, in bursts of 64 (fewer is better)"
    shapes, top = [text(16, 24, title, 'font-size="14"')], 30
    for results in everything:
        shapes += panel(results, top, BARS / longest)
        top += HEADING + GROUP * len(groups(results))

    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top + 10}" '
        f'font-family="sans-serif" font-size="12" fill="{INK}">',
        '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n",
    ])
