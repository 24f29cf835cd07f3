"""Finding the quickest tuning, one choice after another."""

import os
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from inhouse.runtime.bench.workloads import Rate
from inhouse.serving.planning.plan import Plan
from inhouse.serving.planning.tuning import Tuning

STEP = {"prompt": 300, "text": 100, "edit": 100}
"""How many tokens of each kind are in the step whose time is compared."""
DEPTH = 40000
"""The size of the prompt after which a drafter is tried. One that wins after a short prompt can lose after a long."""
CLEAR_GAIN = 0.97
"""A tuning wins only below this share of the best time. A smaller gain is taken for noise."""


def step_seconds(rates: Mapping[str, Rate]) -> float:
    """Return the time of a typical step. A reply that was too short to time counts at the slowest known rate."""
    known = {kind: rate.per_second for kind, rate in rates.items() if rate.per_second}
    return sum(tokens / known.get(kind, min(known.values())) for kind, tokens in STEP.items())


def choices(plan: Plan) -> Iterator[dict[str, Any]]:
    cores = plan.threads
    logical = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or cores
    if plan.placement != "gpu":
        yield from ({"threads": count} for count in sorted({cores // 2, cores - 1, min(logical, 2 * cores)} - {0}))
    yield {"flash_attention": not plan.load.flash_attention}
    yield from ({"batch": size} for size in ((256, 512, 1024, 2048) if plan.cards else (128, 256)))
    yield from ({"draft": tokens} for tokens in (0, 3, 7, 15, 48))
    yield {"draft_head": not plan.load.draft_head}
    yield {"expert_cache": True}


async def best(planned: Callable[[Tuning], Plan], seconds: Callable[[Tuning], Awaitable[float]]) -> Tuning:
    """Return the quickest tuning. One is skipped if its launch has been tried already, as when it does not fit."""
    winner = Tuning()
    tried = [planned(winner)]
    least = await seconds(winner)
    for choice in choices(tried[0]):
        tuning = replace(winner, **choice)
        plan = planned(tuning)
        if plan in tried:
            continue
        tried.append(plan)
        taken = await seconds(tuning)
        if taken < CLEAR_GAIN * least:
            winner = tuning
            least = taken
    return winner


async def with_best_drafting(
    winner: Tuning, planned: Callable[[Tuning], Plan], seconds: Callable[[Tuning, int], Awaitable[float]]
) -> Tuning:
    """Return `winner` with the separate drafter, if that fits and is quicker after a long prompt."""
    rival = replace(winner, drafter=True)
    if not planned(rival).load.drafter:
        return winner
    depth = min(DEPTH, *(planned(each).load.context * 5 // 8 for each in (winner, rival)))
    least = await seconds(winner, depth)
    return rival if await seconds(rival, depth) < CLEAR_GAIN * least else winner
