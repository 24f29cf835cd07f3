"""Search by meaning over the workspace's code and documents."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.aids.harm import is_test
from inhouse.agent.code.sources import Sources
from inhouse.agent.retrieval.index import Index
from inhouse.agent.retrieval.passage import Embedder, Hit
from inhouse.agent.retrieval.terms import terms

WORDS, EXACT, DEFINES = 0.35, 0.2, 0.5
"""What it adds to the cosine to cover the query, to have its rare identifier, and to define a name in it."""
A_TEST = 0.7
"""What a test's score counts for, unless the query speaks of tests. Their names are sentences, and sound like one."""
RUNNER_UP = 0.1
"""How much a file's second-best passage counts."""
FLOOR = 0.2
REPORTED_FILES, SHOWN_LINES, LINE_CHARACTERS = 8, 3, 160
INDEXING_SECONDS = 0.5
"""Seconds that a report gives to reading what has changed, and again to embedding it."""


@dataclass(frozen=True)
class FileMatch:
    path: str
    score: float
    hits: Sequence[Hit]
    """Best first."""


class CodeSearch:
    def __init__(self, folder: Path, sources: Sources, embedder: Embedder | None) -> None:
        self.sources, self.index = sources, Index(folder, sources, embedder)

    def search(self, query: str, *, by_meaning: bool = True) -> list[FileMatch]:
        """Files, best first, by as much of the index as there is."""
        hits, words = self.index.search(query, by_meaning=by_meaning), query.replace("`", " ").replace("(", " ").split()
        cosines = [hit.evidence.similarity for hit in hits if hit.evidence.similarity is not None]
        usual = sum(cosines) / len(cosines) if cosines else FLOOR  # Stands in for a vector that is yet to be made.
        names = {word.strip("?.,:") for word in words if len(words) == 1 or len(terms(word)) > 1}
        about_tests = "test" in terms(query)

        def score(hit: Hit) -> float:
            found, defines = hit.evidence, not names.isdisjoint([hit.title, hit.title.rpartition(".")[2]])
            cosine = usual if found.similarity is None else found.similarity
            weight = A_TEST if is_test(hit.name) and not about_tests else 1
            return weight * (cosine + WORDS * found.coverage + EXACT * found.exact) + DEFINES * defines

        by_file = defaultdict(list)
        for hit in sorted(hits, key=score, reverse=True):
            if score(hit) >= FLOOR:
                by_file[hit.name].append(hit)
        files = (FileMatch(path, score(h[0]) + RUNNER_UP * sum(map(score, h[1:2])), h) for path, h in by_file.items())
        return sorted(files, key=lambda found: -found.score)

    def report(self, query: str) -> str:
        """For the model, which does not wait for a first index."""
        unread = self.index.refresh(INDEXING_SECONDS).left
        self.index.embed(INDEXING_SECONDS)
        lines = []
        for hit in (found.hits[0] for found in self.search(query)[:REPORTED_FILES]):
            lines += [place_of(hit), *(f"  {number}: {text}" for number, text in self.preview(hit, query))]
        unfinished = ["[The index is still being built, so this may miss something.]"]
        return "\n".join((lines or ["Nothing is like that."]) + (unfinished if unread or self.index.backlog() else []))

    def preview(self, hit: Hit, query: str) -> list[tuple[int, str]]:
        """The passage's lines that have most of the query's words, with their numbers, as the file is now."""
        wanted = set(terms(query))
        text = textwrap.dedent("\n".join(self.sources.lines(hit.name)[hit.first - 1 : hit.last]))
        lines = [(number, line[:LINE_CHARACTERS]) for number, line in enumerate(text.split("\n"), hit.first) if line]
        return sorted(sorted(lines, key=lambda pair: -len(wanted.intersection(terms(pair[1]))))[:SHOWN_LINES])


def place_of(hit: Hit) -> str:
    return f"{hit.name}:{hit.first}-{hit.last} {hit.title}".rstrip()
