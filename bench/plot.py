"""A small SVG of throughput against latency, in colours that suit light and dark pages."""

import math
from dataclasses import dataclass

WIDTH, HEIGHT = 680, 380
LEFT, RIGHT, TOP, BOTTOM = 56, 656, 64, 324
INK = "#7d8590"
COLOURS = ("#2f81f7", "#d9730d")


@dataclass(frozen=True)
class Point:
    label: str
    seconds: float
    tokens_per_second: float


def _round_numbers(least: float, most: float) -> list[float]:
    """Those of 1, 2, 5, 10, 20 and so on that just span the range."""
    powers = range(math.floor(math.log10(least)), math.ceil(math.log10(most)) + 1)
    numbers = [digit * 10.0**power for power in powers for digit in (1, 2, 5)]
    first = max(number for number in numbers if number <= least)
    last = min(number for number in numbers if number >= most)
    return [number for number in numbers if first <= number <= last]


def _text(x: float, y: float, words: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {style}>{words}</text>'


def _rule(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{INK}" opacity=".25"/>'


def plot(title: str, curves: dict[str, list[Point]]) -> str:
    points = [point for curve in curves.values() for point in curve]
    times = [point.seconds for point in points]
    soonest, latest = min(times) / 1.25, max(times) * 1.25
    highest = 1.08 * max(point.tokens_per_second for point in points)
    y_step = _round_numbers(highest / 7, highest / 7)[-1]
    y_ticks = [y_step * index for index in range(math.ceil(highest / y_step) + 1)]

    def x_of(seconds: float) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(seconds / soonest) / math.log(latest / soonest)

    def y_of(speed: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * speed / y_ticks[-1]

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}"'
        f' font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{INK}">',
        f"<title>{title}</title>",
        _text(16, 24, title, "start", 'font-size="15" font-weight="bold"'),
        _text(16, TOP - 16, "Tokens/s. Each point is a number of clients.", "start"),
        _text((LEFT + RIGHT) / 2, HEIGHT - 12, "Median seconds for a whole answer"),
    ]
    for tick in _round_numbers(soonest, latest):
        if soonest <= tick <= latest:
            x = x_of(tick)
            parts += [_rule(x, TOP, x, BOTTOM), _text(x, BOTTOM + 20, f"{tick:g}")]
    for tick in y_ticks:
        y = y_of(tick)
        parts += [_rule(LEFT, y, RIGHT, y), _text(LEFT - 8, y + 4, f"{tick:g}", "end")]
    for index, (name, curve) in enumerate(curves.items()):
        colour, is_first = COLOURS[index], index == 0
        places = [(x_of(point.seconds), y_of(point.tokens_per_second)) for point in curve]
        line = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
        stroke = f'stroke="{colour}" stroke-width="2.5" stroke-linejoin="round"'
        parts += [f'<g fill="{colour}">', f'<polyline points="{line}" fill="none" {stroke}/>']
        for point, (x, y) in zip(curve, places, strict=True):
            parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4"/>')
            # On opposite sides, so that labels stay apart where the curves meet.
            dx, dy, anchor = (-5, -8, "end") if is_first else (5, 17, "start")
            parts.append(_text(x + dx, y + dy, point.label, anchor))
        key_x = RIGHT - 150 + 72 * index
        parts.append(f'<circle cx="{key_x}" cy="{TOP - 20}" r="4"/>')
        parts += [_text(key_x + 10, TOP - 16, name, "start", 'font-weight="bold"'), "</g>"]
    return "\n".join([*parts, "</svg>\n"])
