"""Cutting a file into passages along its definitions, so that an edit changes only the passages that it touches."""

import itertools
import re
from collections.abc import Iterator, Sequence

from inhouse.agent.code.symbols import Symbol
from inhouse.agent.documents.conversion import is_web_page
from inhouse.agent.retrieval.passage import Passage
from inhouse.agent.retrieval.terms import PART

SHORTEST = 1200
"""After this many characters, a long definition is cut at the next empty line."""
LONGEST = 2400
"""After this many, it is cut at any line."""
GIST_WORDS = 80
LEAD_IN = re.compile(r"\s*(#|//|/\*|\*|@)")
"""Comments and decorators belong to the definition below them."""
TAG = re.compile(r"<[^<>]*>")
TITLE_WEIGHT = 2


def chunks(path: str, lines: Sequence[str], symbols: Sequence[Symbol]) -> Iterator[Passage]:
    """Yield a file's passages. Each line belongs to the innermost definition around it."""
    owners = [-1] * len(lines)
    for number, symbol in enumerate(symbols):
        start = symbol.lines.start
        stop = min(symbol.lines.stop, len(lines))
        while start and owners[start - 1] == owners[symbol.lines.start] and LEAD_IN.match(lines[start - 1]):
            start -= 1
        owners[start:stop] = [number] * (stop - start)
    for owner, numbers in itertools.groupby(range(len(lines)), owners.__getitem__):
        title = symbols[owner].name if owner >= 0 else ""
        for piece in _pieces(lines, list(numbers)):
            text = "\n".join(lines[piece[0] : piece[-1] + 1])[: 2 * LONGEST]
            if PART.search(text):
                heading = f"{path.rsplit('.', 1)[0]} {title} "
                gist = (
                    f"{_distinct_words(heading)}: {_distinct_words(TAG.sub(' ', text) if is_web_page(path) else text)}"
                )
                yield Passage(gist, heading * TITLE_WEIGHT + text, piece[0] + 1, piece[-1] + 1, title)


def _pieces(lines: Sequence[str], numbers: Sequence[int]) -> Iterator[list[int]]:
    """Cut a run of lines into pieces, and yield the numbers of each piece's lines that are not empty."""
    piece: list[int] = []
    size = 0
    for number in numbers:
        if text := lines[number].strip():
            piece.append(number)
            size += len(text)
        if size > (LONGEST if text else SHORTEST):
            yield piece
            piece = []
            size = 0
    if piece:
        yield piece


def _distinct_words(text: str) -> str:
    """Return the text's first words, each once. The embedder was trained on prose, and reads only so far."""
    return " ".join(list(dict.fromkeys(word.lower() for word in PART.findall(text)))[:GIST_WORDS])
