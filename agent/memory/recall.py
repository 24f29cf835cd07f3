"""What a run is told without asking. Usually that is nothing."""

import datetime
import json
from collections.abc import Sequence
from dataclasses import dataclass

from inhouse.agent.memory.memory import StoredNote
from inhouse.agent.memory.note import FROM_RUNS
from inhouse.agent.text.clipping import one_line, tokens_in

WHEN_ASKED = 0.6
"""The share of the floor that holds for a search that someone asked for."""
CLOSE = 0.4
"""A fact that scores so much probably answers a question."""
BEHIND_BEST = 0.25
"""How far a note may score below the best one."""
MOST, MOST_FROM_RUNS = 5, 2
FROM_RUNS_WEIGHT = 0.6
"""Tasks resemble each other more than they resemble facts, and an earlier one is seldom needed."""
HALF_LIFE_DAYS = 180
"""Of the score of an episode or a lesson that goes unused."""


@dataclass(frozen=True)
class Recall:
    shown: tuple[StoredNote, ...] = ()
    withheld: tuple[StoredNote, ...] = ()
    """Facts and preferences that would have been shown, were they not stale."""

    @property
    def has_close_fact(self) -> bool:
        return any(held.score >= CLOSE and held.note.kind not in FROM_RUNS for held in self.shown)


def quoted(held: StoredNote) -> str:
    """One line, whatever the note holds, so that it cannot pass for another part of the prompt."""
    text = json.dumps(" ".join((held.excerpt or held.note.text).split()), ensure_ascii=False)
    stale = f" STALE: {one_line(', '.join(held.stale), 200)} changed since." if held.stale else ""
    return f"{held.note.kind} of {held.note.date}: {text}{stale}"


def choose(found: Sequence[StoredNote], budget: int, floor: float, *, lessons: bool = True) -> Recall:
    """A stale note is left out, but for a lesson: the failure that it tells of returns only when files change."""
    wanted = [held for held in found if _strength(held) >= floor and (lessons or held.note.kind != "lesson")]
    usable = sorted((h for h in wanted if not h.stale or h.note.kind == "lesson"), key=_strength, reverse=True)
    shown: list[StoredNote] = []
    for held in usable:
        crowded = held.note.kind in FROM_RUNS and sum(h.note.kind in FROM_RUNS for h in shown) == MOST_FROM_RUNS
        behind = _strength(held) < min(_strength(usable[0]), 2 * floor) - BEHIND_BEST
        if len(shown) < MOST and not (crowded or behind) and (cost := tokens_in(quoted(held))) <= budget:
            shown.append(held)
            budget -= cost
    return Recall(tuple(shown), tuple(held for held in wanted if held.stale and held.note.kind not in FROM_RUNS))


def _strength(held: StoredNote) -> float:
    if held.note.kind not in FROM_RUNS:
        return held.score
    idle = max(0, (datetime.date.today() - (held.note.used or held.note.date)).days)
    return float(FROM_RUNS_WEIGHT * held.score * 0.5 ** (idle / HALF_LIFE_DAYS))
