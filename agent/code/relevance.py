"""Telling which files, and which part of a long file, a task or a failure is about, by the rare words they share."""

import math
import re
from collections.abc import Mapping, Sequence

from inhouse.agent.code.outline import definition_around
from inhouse.agent.text.file_names import named
from inhouse.agent.text.lines import lines_of

WORD = re.compile(r"[^\W\d]\w{2,}")
NUMBERED = re.compile(r"\b[a-z]+[-#]\d+\b")
"""The name of one of many entries that are otherwise alike."""
RAISED_IN = re.compile(r'File "(.*)", line .*\n(?: {4}.*\n)*\w+Error')
QUERY_WORDS = 60
CHARACTERS_PER_NEIGHBOUR = 400
"""Where no whole definition is shown, each so many characters of room give one line on either side of the best."""


class Relevance:
    def __init__(self, files: Mapping[str, str], task: str, failure: str) -> None:
        """Score `files`, which maps names to texts. `failure` is the output of a check, or empty."""
        self._files = files
        lowered = {name: f"{name}\n{text}".lower() for name, text in files.items()}
        query = f"{task}\n{failure}".lower()
        words = list(dict.fromkeys([*NUMBERED.findall(task.lower()), *WORD.findall(query)]))[:QUERY_WORDS]
        holders = {word: [name for name, text in lowered.items() if _has(word, text)] for word in words}
        self._weights = {word: math.log(1 + len(files) / len(names)) for word, names in holders.items() if names}
        self.scores = dict.fromkeys(files, 0.0)
        for word, weight in self._weights.items():
            for name in holders[word]:
                self.scores[name] += weight * (3 if _defines(word, lowered[name]) else 1)
        raised_in = " ".join(RAISED_IN.findall(failure))
        for name in (*named(failure, files), *named(raised_in, files)):
            self.scores[name] += 10

    def best_first(self, names: Sequence[str]) -> list[str]:
        return sorted(names, key=self.scores.__getitem__, reverse=True)

    def part_of(self, name: str, characters: int, line: int | None = None) -> slice:
        """Return the lines of a file to show: all if they fit, or else those around the best line.

        `line` is the index of that line, if it is known already.
        """
        lines = lines_of(self._files[name])
        if len(self._files[name]) <= characters:
            return slice(0, len(lines))
        best = self._best_line(lines) if line is None else min(line, len(lines) - 1)
        definition = definition_around(lines, best)
        if definition and len("\n".join(lines[definition])) <= characters:
            return definition
        around = characters // CHARACTERS_PER_NEIGHBOUR
        return _paragraph(lines, best, 4 * around) or slice(max(0, best - around), min(len(lines), best + around + 1))

    def _best_line(self, lines: Sequence[str]) -> int:
        lowered = [line.lower() for line in lines]
        scores = [0.0] * len(lines)
        for word, weight in self._weights.items():
            numbers = [number for number, line in enumerate(lowered) if word in line]
            for number in numbers:
                scores[number] += weight * (3 if _defines(word, lowered[number]) else 1) / len(numbers)
        return scores.index(max(scores))


def _paragraph(lines: Sequence[str], number: int, most: int) -> slice | None:
    """Return the lines around `number` up to a blank one on each side, if they are several but at most `most`."""
    start = next((n for n in range(number, 0, -1) if not lines[n - 1].strip()), 0)
    stop = next((n for n in range(number, len(lines)) if not lines[n].strip()), len(lines))
    return slice(start, stop) if 1 < stop - start <= most else None


def _has(word: str, text: str) -> bool:
    return word in text and bool(re.search(rf"(?<![a-z]){word}s?(?![a-z])", text))


def _defines(word: str, text: str) -> bool:
    return bool(re.search(rf"\b(def|function|func|fn|class)\s+{word}\b", text))
