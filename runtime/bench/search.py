"""Finding the quickest tuning, one choice after another."""

import os
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from inhouse.runtime.bench.workloads import Rate
from inhouse.serving.planning.plan import Plan
from inhouse.serving.planning.tuning import Tuning

STEP = {"prompt": 300, "text": 100, "edit": 100}
"""Tokens of each kind, in the step whose time is compared."""
CLEAR_GAIN = 0.97
"""A smaller one is taken for noise."""


def step_seconds(rates: Mapping[str, Rate]) -> float:
    """A reply that was too short to time counts as one of the other kind."""
    known = {kind: rate.per_second for kind, rate in rates.items() if rate.per_second}
    return sum(tokens / known.get(kind, min(known.values())) for kind, tokens in STEP.items())


def choices(plan: Plan) -> Iterator[dict[str, Any]]:
    cores = plan.threads
    logical = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or cores
    if plan.placement != "gpu":
        yield from ({"threads": count} for count in sorted({cores // 2, cores - 1, min(logical, 2 * cores)} - {0}))
    yield {"flash_attention": not plan.load.flash_attention}
    yield from ({"batch": size} for size in ((256, 1024, 2048) if plan.cards else (128, 256)))
    yield from ({"draft": tokens} for tokens in (0, 3, 7, 15, 48))
    yield {"draft_head": not plan.load.draft_head}


async def best(planned: Callable[[Tuning], Plan], seconds: Callable[[Tuning], Awaitable[float]]) -> Tuning:
    """A tuning that leaves the launch as one that was tried, as it does if it does not fit, is passed over."""
    winner = Tuning()
    tried, least = [planned(winner)], await seconds(winner)
    for choice in choices(tried[0]):
        if (plan := planned(tuning := replace(winner, **choice))) not in tried:
            tried.append(plan)
            if (taken := await seconds(tuning)) < CLEAR_GAIN * least:
                winner, least = tuning, taken
    return winner
