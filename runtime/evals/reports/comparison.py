"""How far two runs on the same cases differ, beyond what chance would make of so few."""

import math
from bisect import bisect_left
from collections.abc import Sequence

from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.evals.results import Run

Z = 1.959964
"""This is the normal quantile for a 95% interval."""
STEPS = 10_000


def paired(runs: Sequence[Run]) -> list[Run]:
    """Return the runs with only the cases that all of them have."""
    common = set.intersection(*({(result.id, result.case) for result in run.results} for run in runs))
    if not common:
        remedy = "Name only runs of the same file of cases. A case whose fields or files changed counts as another."
        raise UsageProblem("These runs have no case in common.", remedy)
    return [run.of({name for name, _ in common}) for run in runs]


def share_interval(count: int, of: int) -> tuple[float, float]:
    """Return Wilson's score interval for a share."""
    middle = count + Z**2 / 2
    reach = Z * math.sqrt(count * (of - count) / of + Z**2 / 4)
    return max(0, (middle - reach) / (of + Z**2)), min(1, (middle + reach) / (of + Z**2))


def difference_interval(wins: int, losses: int, cases: int) -> tuple[float, float]:
    """Return Tango's score interval for paired shares. Unlike a bootstrap's, it is not empty when no case differs."""

    def falling_score(step: int) -> float:
        gap = step / STEPS
        linear = -wins - losses + (2 * cases - wins + losses) * gap
        lost = (math.sqrt(max(0, linear**2 + 8 * cases * losses * gap * (1 - gap))) - linear) / (4 * cases)
        return (cases * gap - wins + losses) / math.sqrt(max(1e-12, cases * (2 * lost + gap * (1 - gap))))

    low, high = (bisect_left(range(-STEPS, STEPS), z, key=falling_score) / STEPS - 1 for z in (-Z, Z))
    return low, high


def chance(wins: int, losses: int) -> float:
    """Return the chance of a split as uneven as this if neither run were better, by McNemar's exact test."""
    tail = sum(math.comb(wins + losses, count) for count in range(min(wins, losses) + 1))
    return min(1.0, 2 * tail / (1 << (wins + losses)))


def verdict(base: Run, other: Run) -> str:
    theirs = {result.id: result.solved for result in base.results}
    pairs = [(result.solved, theirs[result.id]) for result in other.results if result.solved is not None]
    if not pairs:
        return f"{other.setup.label}: no case is graded."
    wins = pairs.count((True, False))
    losses = pairs.count((False, True))
    low, high = difference_interval(wins, losses, len(pairs))
    p = chance(wins, losses)
    meaning = "That could be chance" if p >= 0.05 else f"It is {'better' if wins > losses else 'worse'} on such cases"
    return (
        f"{other.setup.label} against {base.setup.label}: it wins {wins} and loses {losses} of {len(pairs)} cases, "
        f"{100 * (wins - losses) / len(pairs):+.0f} points (95% interval {100 * low:+.0f} to {100 * high:+.0f}). "
        f"{meaning} (p = {p:.2g})."
    )
