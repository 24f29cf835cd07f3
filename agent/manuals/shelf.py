"""Searching all manuals at once, through one index."""

import contextlib
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.code.code_search import FLOOR, INDEXING_SECONDS, STILL_BUILDING, best_lines, likeness_of, place_of
from inhouse.agent.manuals.corpus import Manual, ManualCorpus
from inhouse.agent.retrieval.index import Index
from inhouse.agent.retrieval.passage import Embedder, Hit
from inhouse.agent.text.listing import unread_note
from inhouse.agent.workspace.files import ToolError

REPORTED = 8
LINE_CHARACTERS = 300
"""A line of a manual is often a whole paragraph."""
NOTHING = "No manual has anything like that."


@dataclass(frozen=True)
class Found:
    hit: Hit
    score: float
    lines: list[tuple[int, str]]
    """These lines of the passage have most of the query's words. Each comes after its number."""


class Shelf:
    def __init__(self, folder: Path, manuals: Sequence[Manual], embedder: Embedder | None) -> None:
        self.corpus = ManualCorpus(manuals, folder / "documents")
        self.index = Index(folder / "index", self.corpus, embedder)

    def search(self, query: str, limit: int, may_read: Callable[[str], bool] = lambda path: True) -> list[Found]:
        """Return the best passages first, from as much of the index as there is."""
        scores = likeness_of(self.index.search(query))
        found: list[Found] = []
        for hit, score in sorted(scores.items(), key=lambda pair: -pair[1]):
            if len(found) < limit and score >= FLOOR and may_read(hit.name):
                with contextlib.suppress(ToolError):
                    lines, _ = self.corpus.text_of(hit.name)
                    found.append(Found(hit, score, best_lines(lines, hit, query, LINE_CHARACTERS)))
        return found

    def forget_removed(self) -> None:
        """Erase all that is kept of pages which are no longer on the shelf."""
        self.index.refresh(seconds=0)
        self.index.scrub()
        shutil.rmtree(self.corpus.document_texts, ignore_errors=True)

    def refusals(self) -> dict[str, str]:
        """Return the reason for each manual or page that could not be read."""
        reasons = {
            name: reason for name, reason in self.index.summaries().items() if reason and not self._is_added(name)
        }
        return reasons | {str(each.path): "it is missing" for each in self.corpus.manuals if each.is_missing}

    def _is_added(self, name: str) -> bool:
        """Say whether a name is that of a link whose target is in another manual."""
        target = Path(os.path.realpath(name))
        return target != Path(name) and any(target.is_relative_to(each.path) for each in self.corpus.manuals)

    def report(self, query: str, may_read: Callable[[str], bool]) -> str:
        """Return the results as text for the model, without waiting for the whole index to be built."""
        unread = self.index.refresh(INDEXING_SECONDS).left
        self.index.embed(INDEXING_SECONDS)
        lines = []
        for found in self.search(query, REPORTED, may_read):
            lines += [place_of(found.hit), *(f"  {number}: {text}" for number, text in found.lines)]
        if not lines:
            lines.append(NOTHING)
        if unread or self.index.backlog():
            lines.append(STILL_BUILDING)
        lines.append(unread_note({name: why for name, why in self.refusals().items() if may_read(name)}))
        return "\n".join(lines).rstrip()
