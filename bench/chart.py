"""A race as an SVG chart: a bar for each runtime, scaled so that the fastest peer is 1."""

import math
from html import escape

from bench.runtimes import RUNTIMES
from bench.tables import Results

COLOURS = dict(zip(RUNTIMES, ("#0b62d6", "#555f6b", "#8a94a0", "#b3bac3", "#d6dae0"), strict=True))
WIDTH, LEFT, RIGHT, TOP = 760, 120, 50, 64
BAR, GAP = 7, 11


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def speeds_of(results: Results) -> dict[str, dict[str, float]]:
    speeds = {}
    for model, by_runtime in results.items():
        peers = [result.median for name, result in by_runtime.items() if name != "tilework"]
        unit = min(peers or [by_runtime["tilework"].median])
        speeds[model] = {name: unit / result.median for name, result in by_runtime.items()}
    return speeds


def draw(results: Results) -> str:
    speeds = speeds_of(results)
    names = list(next(iter(speeds.values())))
    halves = math.ceil(2 * max(max(by_runtime.values()) for by_runtime in speeds.values()))
    scale, pitch = 2 * (WIDTH - LEFT - RIGHT) / halves, len(names) * BAR + GAP
    bottom = TOP + len(speeds) * pitch
    parts = [_box(0, 0, WIDTH, bottom + 24, "#fff")]
    parts.append(_text(LEFT, 20, "Speed over the fastest peer; longer is faster"))
    for index, name in enumerate(names):
        x: float = LEFT + 120 * index
        parts += [_box(x, 34, 10, 10, COLOURS[name]), _text(x + 14, 43, RUNTIMES[name].title)]
    for half in range(halves + 1):
        x = LEFT + half / 2 * scale
        parts.append(_box(x, TOP - 6, 1, bottom - TOP + 6, "#222" if half == 2 else "#e8eaed"))
        parts.append(_text(x, bottom + 14, f"{half / 2:g}x", "middle"))
    for row, (model, by_runtime) in enumerate(speeds.items()):
        top = TOP + row * pitch
        parts.append(_text(LEFT - 8, top + pitch / 2, model, "end"))
        for index, (name, speed) in enumerate(by_runtime.items()):
            y = top + index * BAR
            parts.append(_box(LEFT, y, speed * scale, BAR - 1, COLOURS[name]))
            if name == "tilework":
                parts.append(_text(LEFT + speed * scale + 4, y + BAR, f"{speed:.2f}x"))
    size = f'viewBox="0 0 {WIDTH} {bottom + 24}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
