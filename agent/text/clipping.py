"""Shortening long text in a way that its reader can see."""

import math
from collections.abc import Sequence

from inhouse.agent.text.lines import plain_text

MARK = "\n[... {:,} characters omitted ...]\n"
BYTES_PER_TOKEN = 3
"""The estimate is low enough to hold for names and numbers too."""


def tokens_in(text: str) -> int:
    """Estimate the number of tokens, for budgets that are set before any model's vocabulary is known."""
    return math.ceil(len(text.encode()) / BYTES_PER_TOKEN)


def clip(text: str, limit: int, already_omitted: int = 0) -> str:
    """Return the head and tail of `text`, in at most `limit` characters.

    `already_omitted` counts the characters that its middle had lost before.
    """
    if len(text) <= limit:
        return text
    total = len(text) + already_omitted
    half = max(0, limit - len(MARK.format(total))) // 2
    return text[:half] + MARK.format(total - 2 * half) + text[len(text) - half :]


def fitting(lines: Sequence[str], characters: int) -> int:
    """Return how many of the first lines fit in `characters` together. The first one always counts."""
    room = characters + 1
    for number, line in enumerate(lines):
        room -= len(line) + 1
        if room < 0:
            return max(1, number)
    return len(lines)


def one_line(text: str, limit: int) -> str:
    """Return the text as one line of at most `limit` characters."""
    line = " ".join(plain_text(text).split())
    return line if len(line) <= limit else f"{line[: limit - 3]}..."


def latest(text: str, characters: int) -> str:
    """Return the last whole lines that fit in `characters`."""
    return text if len(text) <= characters else text[-characters:].partition("\n")[2]
