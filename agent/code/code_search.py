"""Search by meaning over the workspace's code and documents."""

import textwrap
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from inhouse.agent.code.check_files import VENDORED, is_test
from inhouse.agent.code.sources import Sources
from inhouse.agent.retrieval.index import Index
from inhouse.agent.retrieval.passage import Embedder, Hit
from inhouse.agent.retrieval.terms import terms
from inhouse.agent.text.listing import unread_note
from inhouse.agent.workspace.files import Workspace

WORDS = 0.35
"""Covering the whole query adds this to the cosine."""
EXACT = 0.2
"""Having a rare identifier of the query adds this."""
DEFINES = 0.5
"""Defining a name that is in the query adds this."""
TEST_WEIGHT = 0.7
"""A test's score is scaled by this unless the query mentions tests, since tests' names resemble any sentence."""
VENDORED_WEIGHT = 0.4
"""The score of other projects' code is scaled by this, unless the query names its folder."""
RUNNER_UP = 0.1
"""A file's second-best passage counts this much."""
FLOOR = 0.2
REPORTED_FILES = 8
SHOWN_LINES = 3
LINE_CHARACTERS = 160
STILL_BUILDING = "[The index is still being built, so this may miss something.]"
INDEXING_SECONDS = 0.5
"""A report spends this long on reading what has changed, and as long again on embedding it."""


@dataclass(frozen=True)
class FileMatch:
    path: str
    score: float
    hits: Sequence[Hit]
    """The best hit comes first."""


class CodeSearch:
    def __init__(self, folder: Path, sources: Sources, embedder: Embedder | None) -> None:
        self.sources = sources
        self.embedder = embedder
        self.index = Index(folder, sources, embedder)

    def search(self, query: str, *, by_meaning: bool = True) -> list[FileMatch]:
        """Return the matching files, best first, from as much of the index as there is."""
        hits = self.index.search(query, by_meaning=by_meaning)
        words = query.replace("`", " ").replace("(", " ").split()
        likeness = likeness_of(hits)
        names = {word.strip("?.,:") for word in words if len(words) == 1 or len(terms(word)) > 1}
        about_tests = "test" in terms(query)

        def score(hit: Hit) -> float:
            defines = not names.isdisjoint([hit.title, hit.title.rpartition(".")[2]])
            weight = TEST_WEIGHT if is_test(hit.name) and not about_tests else 1
            total = weight * likeness[hit]
            return total + DEFINES if defines else total

        by_file = defaultdict(list)
        for hit in sorted(hits, key=score, reverse=True):
            if score(hit) >= FLOOR:
                by_file[hit.name].append(hit)
        files = []
        for path, ranked in by_file.items():
            runner_up = score(ranked[1]) if len(ranked) > 1 else 0
            weight = VENDORED_WEIGHT if (vendored := VENDORED.search(path)) and vendored[1] not in query else 1
            files.append(FileMatch(path, weight * (score(ranked[0]) + RUNNER_UP * runner_up), ranked))
        return sorted(files, key=lambda found: -found.score)

    def report(self, query: str) -> str:
        """Return the results as text for the model, without waiting for the whole index to be built."""
        unread = self.index.refresh(INDEXING_SECONDS).left
        self.index.embed(INDEXING_SECONDS)
        lines = []
        for hit in (found.hits[0] for found in self.search(query)[:REPORTED_FILES]):
            lines += [place_of(hit), *(f"  {number}: {text}" for number, text in self.preview(hit, query))]
        if not lines:
            lines.append("Nothing is like that.")
        if unread or self.index.backlog():
            lines.append(STILL_BUILDING)
        return "\n".join([*lines, unread_note(self.sources.refusals())]).rstrip()

    def preview(self, hit: Hit, query: str) -> list[tuple[int, str]]:
        return best_lines(self.sources.lines(hit.name), hit, query)


def likeness_of(hits: Sequence[Hit]) -> dict[Hit, float]:
    """Return how like the query each hit is, by its meaning and its words together."""
    cosines = [hit.evidence.similarity for hit in hits if hit.evidence.similarity is not None]
    usual = sum(cosines) / len(cosines) if cosines else FLOOR  # Stands in for a vector that is yet to be made.
    scores = {}
    for hit in hits:
        found = hit.evidence
        cosine = usual if found.similarity is None else found.similarity
        scores[hit] = cosine + WORDS * found.coverage + EXACT * found.exact
    return scores


def best_lines(file_lines: Sequence[str], hit: Hit, query: str, width: int = LINE_CHARACTERS) -> list[tuple[int, str]]:
    """Return the passage's lines that have most of the query's words, with their numbers, as the file is now."""
    wanted = set(terms(query))
    text = textwrap.dedent("\n".join(file_lines[hit.first - 1 : hit.last]))
    lines = [(number, line[:width]) for number, line in enumerate(text.split("\n"), hit.first) if line]
    lines.sort(key=lambda pair: -len(wanted.intersection(terms(pair[1]))))
    return sorted(lines[:SHOWN_LINES])


class OpenCodeSearch(Protocol):
    def __call__(self, names: Collection[str], *, library: Workspace | None = None) -> CodeSearch:
        """Open a search over the files that are named, in the workspace or else in the folder of a `library`."""


def place_of(hit: Hit) -> str:
    return f"{hit.name}:{hit.first}-{hit.last} {hit.title}".rstrip()
