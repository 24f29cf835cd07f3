"""Plain SVG: for each run, how many cases it solves within a time."""

import itertools
from collections.abc import Iterator, Sequence
from html import escape

from inhouse.runtime.display.terminal import inert
from inhouse.runtime.evals.results import Run

LEFT = 60
TOP = 40
WIDTH = 540
HEIGHT = 260
LINE = 20
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#000000")
DASHES = ("none", "8 4", "2 3", "10 3 2 3")
"""The lines differ in their dashes too, for those who cannot tell the colours apart."""


def plot(runs: Sequence[Run]) -> str:
    cases = max(1, *(len(run.results) for run in runs))
    longest = max([1, *(result.seconds for run in runs for result in run.results)])

    def place(seconds: float, solved: float) -> tuple[float, float]:
        return round(LEFT + WIDTH * seconds / longest, 1), round(TOP + HEIGHT * (1 - solved / cases), 1)

    bottom = TOP + HEIGHT
    parts = [
        _text(LEFT, 24, f"Cases solved, of {cases}"),
        _text(LEFT + WIDTH / 2, bottom + 38, "within seconds", "middle"),
    ]
    for x, seconds in ((place(tick, 0)[0], tick) for tick in _ticks(longest)):
        parts += [f'<path d="M{x} {TOP}V{bottom}" stroke="#ddd"/>', _text(x, bottom + 18, str(seconds), "middle")]
    for y, solved in ((place(0, tick)[1], tick) for tick in _ticks(cases)):
        parts += [f'<path d="M{LEFT} {y}h{WIDTH}" stroke="#ddd"/>', _text(LEFT - 8, y + 4, str(solved), "end")]
    for number, (run, colour, dashes) in enumerate(zip(runs, itertools.cycle(COLOURS), itertools.cycle(DASHES))):
        times = sorted(result.seconds for result in run.results if result.solved)
        key = bottom + 60 + LINE * number
        steps = "".join("H{}V{}".format(*place(seconds, count)) for count, seconds in enumerate(times, 1))
        pen = f'fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
        parts.append(f'<path d="M{LEFT} {bottom}{steps}H{LEFT + WIDTH}M{LEFT} {key}h30" {pen}/>')
        parts.append(_text(LEFT + 38, key + 4, f"{run.setup.label}: {len(times)}"))
    size = f'width="{LEFT + WIDTH + 30}" height="{bottom + 60 + LINE * len(runs)}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"])


def _ticks(most: float) -> range:
    def round_numbers() -> Iterator[int]:
        return (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))

    return range(0, int(most) + 1, next(step for step in round_numbers() if most / step <= 8))


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(inert(text))}</text>'
