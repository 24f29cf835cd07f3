"""Choosing the notes that a run is shown without asking. Usually there are none."""

import datetime
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from inhouse.agent.memory.memory import StoredNote
from inhouse.agent.memory.note import FROM_RUNS, Note
from inhouse.agent.text.clipping import one_line, tokens_in

WHEN_ASKED = 0.6
"""This share of the minimum score applies to a search that someone asked for."""
CLOSE = 0.4
"""A fact that scores so much probably answers a question."""
BEHIND_BEST = 0.25
"""A note may score this far below the best one."""
MOST = 5
MOST_FROM_RUNS = 2
FROM_RUNS_WEIGHT = 0.6
"""Tasks resemble each other more than they resemble facts, and an earlier one is seldom needed."""
HALF_LIFE_DAYS = 180
"""The score of an episode or a lesson halves when it goes unused for this long."""


@dataclass(frozen=True)
class Recall:
    shown: tuple[StoredNote, ...] = ()
    withheld: tuple[StoredNote, ...] = ()
    """These facts and preferences would have been shown, were they not stale."""

    @property
    def has_close_fact(self) -> bool:
        return any(stored.score >= CLOSE and stored.note.kind not in FROM_RUNS for stored in self.shown)


def quoted(stored: StoredNote) -> str:
    """Return a note as one line, whatever it holds, so that it cannot pass for another part of the prompt."""
    text = as_string(stored.excerpt or stored.note.text)
    stale = f" STALE: {one_line(', '.join(stored.stale), 200)} changed since." if stored.stale else ""
    return f"{stored.note.kind} of {stored.note.date}: {text}{stale}"


def as_string(text: str) -> str:
    return json.dumps(" ".join(text.split()), ensure_ascii=False)


def may_bear_on(note: Note, files: Collection[str]) -> bool:
    """Say whether a note may matter to a task that names these files.

    Tasks of one form resemble each other whatever they are about, so an earlier run has to be about the same files.
    """
    if note.kind not in FROM_RUNS:
        return True
    if note.kind == "episode" and not note.files:
        return False
    return not (files and note.files) or not note.files.keys().isdisjoint(files)


def choose(found: Sequence[StoredNote], budget: int, floor: float, *, lessons: bool = True) -> Recall:
    """Choose the notes to show within a budget of tokens.

    A stale note is left out unless it is a lesson: the failure that it describes returns only when files change.
    """
    wanted = [stored for stored in found if _strength(stored) >= floor and (lessons or stored.note.kind != "lesson")]
    usable = sorted(
        (each for each in wanted if not each.stale or each.note.kind == "lesson"), key=_strength, reverse=True
    )
    shown: list[StoredNote] = []
    for stored in usable:
        crowded = stored.note.kind in FROM_RUNS and sum(each.note.kind in FROM_RUNS for each in shown) == MOST_FROM_RUNS
        behind = _strength(stored) < min(_strength(usable[0]), 2 * floor) - BEHIND_BEST
        cost = tokens_in(quoted(stored))
        if len(shown) < MOST and not (crowded or behind) and cost <= budget:
            shown.append(stored)
            budget -= cost
    return Recall(
        tuple(shown), tuple(stored for stored in wanted if stored.stale and stored.note.kind not in FROM_RUNS)
    )


def _strength(stored: StoredNote) -> float:
    """Return a note's score, lowered by its kind and its age if it is an episode or a lesson."""
    if stored.note.kind not in FROM_RUNS:
        return stored.score
    idle = max(0, (datetime.date.today() - (stored.note.used or stored.note.date)).days)
    return float(FROM_RUNS_WEIGHT * stored.score * 0.5 ** (idle / HALF_LIFE_DAYS))
