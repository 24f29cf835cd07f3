"""A plan on the terminal, with each memory as a bar."""

import textwrap
from collections.abc import Sequence
from itertools import accumulate, pairwise

from inhouse.hardware.units import in_units
from inhouse.runtime.display.terminal import Terminal, counted
from inhouse.serving.planning.picks import Fit
from inhouse.serving.planning.plan import Budget, Plan

MARKS = {
    "weights": ("#", "cyan"),
    "on the GPU": ("G", "blue"),
    "cache": ("=", "green"),
    "expert cache": ("k", "cyan"),
    "compute": ("+", "yellow"),
    "checkpoints": ("c", "magenta"),
    "prompt cache": ("p", "blue"),
    "speculation": ("s", "cyan"),
    "sight": ("i", "green"),
    "engine": ("e", "red"),
    "free": (".", "dim"),
    "not available": ("x", "dim"),
}
"""Each part has a character as well as a colour, for pipes and for those who cannot tell the colours apart."""
WIDEST = 100


def show(terminal: Terminal, fit: Fit, reasons: Sequence[str]) -> None:
    plan = fit.plan
    width = max(30, min(terminal.width, WIDEST))
    terminal.result(f"{fit.entry.name} on {plan.engine}", "bold")
    load = plan.load
    stored = fit.entry.size or fit.geometry.size
    facts = {
        "Weights": ", ".join(filter(None, [fit.entry.known_quantisation, in_units(stored), fit.geometry.shape.kind])),
        "Runs": where(plan),
        "Context": f"{load.context:,} tokens, {load.cache_type} cache, {counted(load.slots, 'slot')}",
        "Speed": f"about {plan.speed:.0f} tokens a second",
    }
    if plan.reading_speed:
        facts["Speed"] += f", and {round(plan.reading_speed, -2):,.0f} in reading a prompt"
    for title, text in facts.items():
        terminal.result(f"{title:<9}{text}")
    for budget in plan.budgets:
        terminal.result("")
        _draw(terminal, budget, width)
    terminal.result("")
    for reason in reasons:
        terminal.result(
            textwrap.fill(reason, width, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
        )


def where(plan: Plan) -> str:
    cards = "the GPU" if len(plan.cards) == 1 else f"{len(plan.cards)} GPUs"
    return {
        "gpu": f"wholly on {cards}",
        "experts in RAM": f"on {cards}, with {plan.experts_in_ram} layers' experts in RAM",
        "layers in RAM": f"on {cards}, with {plan.layers_in_ram} layers on the CPU",
        "cpu": "on the CPU",
    }[plan.placement]


def _draw(terminal: Terminal, budget: Budget, width: int) -> None:
    parts = {**budget.parts, "free": budget.free - budget.used, "not available": budget.total - budget.free}
    sizes = {name: parts[name] for name in MARKS if parts.get(name, 0) > 0}
    ends = [round((width - 2) * end / sum(sizes.values())) for end in accumulate(sizes.values(), initial=0)]
    bar = [(MARKS[name][0] * (b - a), MARKS[name][1]) for name, (a, b) in zip(sizes, pairwise(ends), strict=True)]
    terminal.result(f"{budget.name}: {in_units(budget.used)} of {in_units(budget.total)}", "bold")
    terminal.coloured(("[", ""), *bar, ("]", ""))
    line: list[tuple[str, str]] = []
    for name, size in sizes.items():
        item = [(" ", ""), MARKS[name], (f" {name} {in_units(size)} ", "")]
        if line and sum(len(text) for text, _ in line + item) > width:
            terminal.coloured(*line)
            line = []
        line += item
    terminal.coloured(*line)
