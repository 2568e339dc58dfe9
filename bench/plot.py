"""A small SVG of a few labelled curves, in colours that suit light and dark pages."""

import math
from dataclasses import dataclass

WIDTH, HEIGHT = 680, 380
LEFT, RIGHT, TOP, BOTTOM = 56, 656, 64, 324
INK = "#7d8590"
COLOURS = ("#2f81f7", "#d9730d", "#2da44e", "#a371f7")


@dataclass(frozen=True)
class Point:
    label: str
    x: float
    y: float


@dataclass(frozen=True)
class Axis:
    title: str
    is_log: bool = False
    from_zero: bool = False


class _Scale:
    """Maps an axis' values to the pixels from `start` to `end`."""

    def __init__(self, axis: Axis, values: list[float], start: float, end: float) -> None:
        self.start, self.end = start, end
        self.warp = math.log if axis.is_log else float
        if axis.is_log:
            self.least, self.most = min(values) / 1.25, max(values) * 1.25
            numbers = _round_numbers(self.least, self.most)
            self.ticks = [tick for tick in numbers if self.least <= tick <= self.most]
        else:
            least, most = 0 if axis.from_zero else 0.96 * min(values), 1.04 * max(values)
            step = _round_numbers((most - least) / 8, (most - least) / 8)[-1]
            steps = range(math.floor(least / step), math.ceil(most / step) + 1)
            self.ticks = [step * index for index in steps]
            self.least, self.most = self.ticks[0], self.ticks[-1]

    def __call__(self, value: float) -> float:
        least, most = self.warp(self.least), self.warp(self.most)
        return self.start + (self.end - self.start) * (self.warp(value) - least) / (most - least)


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


def plot(title: str, across: Axis, up: Axis, curves: dict[str, list[Point]]) -> str:
    points = [point for curve in curves.values() for point in curve]
    x_of = _Scale(across, [point.x for point in points], LEFT, RIGHT)
    y_of = _Scale(up, [point.y for point in points], BOTTOM, TOP)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}"'
        f' font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{INK}">',
        f"<title>{title}</title>",
        _text(16, 24, title, "start", 'font-size="15" font-weight="bold"'),
        _text(16, TOP - 16, up.title, "start"),
        _text((LEFT + RIGHT) / 2, HEIGHT - 12, across.title),
    ]
    for tick in x_of.ticks:
        x = x_of(tick)
        parts += [_rule(x, TOP, x, BOTTOM), _text(x, BOTTOM + 20, f"{tick:g}")]
    for tick in y_of.ticks:
        y = y_of(tick)
        parts += [_rule(LEFT, y, RIGHT, y), _text(LEFT - 8, y + 4, f"{tick:g}", "end")]
    key_x = RIGHT - sum(30 + 7 * len(name) for name in curves)
    for index, (name, curve) in enumerate(curves.items()):
        colour = COLOURS[index]
        places = [(x_of(point.x), y_of(point.y)) for point in curve]
        line = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
        stroke = f'stroke="{colour}" stroke-width="2.5" stroke-linejoin="round"'
        parts += [f'<g fill="{colour}">', f'<polyline points="{line}" fill="none" {stroke}/>']
        for point, (x, y) in zip(curve, places, strict=True):
            parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4"/>')
            # On opposite sides, so that labels stay apart where the curves meet.
            dx, anchor = (-5, "end") if index % 2 == 0 else (5, "start")
            dy = -8 if (dx < 0) == (curve[-1].y >= curve[0].y) else 17
            parts.append(_text(x + dx, y + dy, point.label, anchor))
        parts.append(f'<circle cx="{key_x}" cy="{TOP - 20}" r="4"/>')
        parts += [_text(key_x + 10, TOP - 16, name, "start", 'font-weight="bold"'), "</g>"]
        key_x += 30 + 7 * len(name)
    return "\n".join([*parts, "</svg>\n"])
