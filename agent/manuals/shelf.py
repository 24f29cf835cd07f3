"""Searching all manuals at once, through one index."""

import contextlib
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.code.code_search import INDEXING_SECONDS, STILL_BUILDING, best_lines, place_of
from inhouse.agent.manuals.corpus import Manual, ManualCorpus
from inhouse.agent.retrieval.index import Index
from inhouse.agent.retrieval.passage import Embedder, Hit
from inhouse.agent.text.listing import unread_note
from inhouse.agent.workspace.files import ToolError

WORDS = 0.35
"""Covering the whole query adds this to the cosine."""
EXACT = 0.2
"""Having a rare identifier of the query adds this."""
FLOOR = 0.2
REPORTED = 8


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
        hits = self.index.search(query)
        cosines = [hit.evidence.similarity for hit in hits if hit.evidence.similarity is not None]
        usual = sum(cosines) / len(cosines) if cosines else FLOOR

        def score(hit: Hit) -> float:
            cosine = usual if hit.evidence.similarity is None else hit.evidence.similarity
            return cosine + WORDS * hit.evidence.coverage + EXACT * hit.evidence.exact

        found: list[Found] = []
        for hit in sorted(hits, key=score, reverse=True):
            if len(found) < limit and score(hit) >= FLOOR and may_read(hit.name):
                with contextlib.suppress(ToolError):
                    lines, _ = self.corpus.text_of(hit.name)
                    found.append(Found(hit, score(hit), best_lines(lines, hit, query)))
        return found

    def forget_removed(self) -> None:
        """Erase all that is kept of pages which are no longer on the shelf."""
        self.index.refresh(seconds=0)
        self.index.scrub()
        shutil.rmtree(self.corpus.document_texts, ignore_errors=True)

    def refusals(self) -> dict[str, str]:
        """Return the reason for each manual or page that could not be read."""
        reasons = {name: reason for name, reason in self.index.summaries().items() if reason}
        return reasons | {str(each.path): "it is missing" for each in self.corpus.manuals if each.is_missing}

    def report(self, query: str, may_read: Callable[[str], bool]) -> str:
        """Return the results as text for the model, without waiting for the whole index to be built."""
        unread = self.index.refresh(INDEXING_SECONDS).left
        self.index.embed(INDEXING_SECONDS)
        lines = []
        for found in self.search(query, REPORTED, may_read):
            lines += [place_of(found.hit), *(f"  {number}: {text}" for number, text in found.lines)]
        if not lines:
            lines.append("No manual has anything like that.")
        if unread or self.index.backlog():
            lines.append(STILL_BUILDING)
        lines.append(unread_note({name: why for name, why in self.refusals().items() if may_read(name)}))
        return "\n".join(lines).rstrip()
