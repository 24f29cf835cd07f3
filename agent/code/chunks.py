"""Cutting a file into passages along its definitions, so that an edit changes only the passages that it touches."""

import itertools
import re
from collections.abc import Iterator, Sequence

from inhouse.agent.code.symbols import Symbol
from inhouse.agent.retrieval.passage import Passage
from inhouse.agent.retrieval.terms import PART

SHORTEST, LONGEST = 1200, 2400
"""Characters after which a long definition is cut at a blank line, and at any line."""
GIST_WORDS = 80
LEAD_IN = re.compile(r"\s*(#|//|/\*|\*|@)")
"""Comments and decorators belong to the definition below them."""
TITLE_WEIGHT = 2


def chunks(path: str, lines: Sequence[str], symbols: Sequence[Symbol]) -> Iterator[Passage]:
    owners = [-1] * len(lines)
    for number, symbol in enumerate(symbols):
        start, stop = symbol.lines.start, min(symbol.lines.stop, len(lines))
        while start and owners[start - 1] == owners[symbol.lines.start] and LEAD_IN.match(lines[start - 1]):
            start -= 1
        owners[start:stop] = [number] * (stop - start)
    for owner, numbers in itertools.groupby(range(len(lines)), owners.__getitem__):
        title = symbols[owner].name if owner >= 0 else ""
        for piece in _pieces(lines, list(numbers)):
            text = "\n".join(lines[piece[0] : piece[-1] + 1])[: 2 * LONGEST]
            if PART.search(text):
                heading = f"{path.rsplit('.', 1)[0]} {title} "
                gist = f"{_spelt_out(heading)}: {_spelt_out(text)}"
                yield Passage(gist, heading * TITLE_WEIGHT + text, piece[0] + 1, piece[-1] + 1, title)


def _pieces(lines: Sequence[str], numbers: Sequence[int]) -> Iterator[list[int]]:
    """The numbers of each one's lines that are not blank."""
    piece: list[int] = []
    size = 0
    for number in numbers:
        if text := lines[number].strip():
            piece.append(number)
            size += len(text)
        if size > (LONGEST if text else SHORTEST):
            yield piece
            piece, size = [], 0
    if piece:
        yield piece


def _spelt_out(text: str) -> str:
    """Its words, each once. The embedder was trained on prose, and reads only so far."""
    return " ".join(list(dict.fromkeys(word.lower() for word in PART.findall(text)))[:GIST_WORDS])
