"""What a search that found nothing may have been meant to find."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from inhouse.agent.retrieval.terms import COMMON, rarity
from inhouse.agent.tools.searching import ripgrep
from inhouse.agent.tools.searching.scope import Scope

SHOWN = 8
MOST_FILES = 200
LINES_OF_A_FILE = 50


async def suggestion(scope: Scope, pattern: str) -> str:
    """Return the files that the pattern names, and the lines that come closest to it."""
    parts = []
    name = pattern.replace("\\.", ".").strip("*^$ ").lower()
    named = ripgrep.in_order([each for each in scope.names if name and name in each.lower()])[:SHOWN]
    if named := [each for each in named if scope.context.may_read(each, "search")]:
        parts.append(f"Files with that in their path: {', '.join(named)}")
    words = _words_of(pattern)
    for heading, options in _other_readings(pattern, words):
        if files := list(await scope.counts(options))[:MOST_FILES]:
            found = await scope.rows([f"--max-count={LINES_OF_A_FILE}", *options], files)
            parts += [heading, *map(str, _best(found, words))]
            break
    return "\n".join(parts)


def _words_of(pattern: str) -> list[str]:
    words = re.findall(r"\w{3,}", re.sub(r"\\[A-Za-z]", " ", pattern).lower())
    return [word for word in dict.fromkeys(words) if word not in COMMON and word not in ("def", "class", "function")]


def _other_readings(pattern: str, words: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield a heading and ripgrep's options for each looser reading of the pattern, the closest first."""
    as_text = ["--ignore-case", "--fixed-strings"]
    if "\n" not in pattern and re.search(r"[A-Z\\.+*?()|\[\]{}^$]", pattern):
        alternatives = [part for part in pattern.split("\\|") if part]  # That is how grep writes an alternative.
        if alternatives:
            yield "As plain text in any case, it is in:", [*as_text, *(f"--regexp={each}" for each in alternatives)]
    if words and words != [pattern.lower()]:
        yield "Some of its words are in:", [*as_text, *(f"--regexp={word}" for word in words)]


def _best(found: Sequence[ripgrep.Row], words: Sequence[str]) -> list[ripgrep.Row]:
    """Return the lines with the most and the rarest of the words."""
    frequency = Counter(word for row in found for word in words if word in row.text.lower())

    def score(row: ripgrep.Row) -> float:
        return sum(rarity(frequency[word], len(found)) for word in words if word in row.text.lower())

    return sorted(found, key=score, reverse=True)[:SHOWN]
