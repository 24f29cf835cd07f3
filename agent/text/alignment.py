"""Finding where two versions of a file differ, by the method of patience diff.

difflib takes quadratic time on a long file in which every other line has changed.
"""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

Hunk = tuple[range, range]
"""A hunk holds the numbers of some old lines, and those of the new lines in their place."""


def hunks(old: Sequence[str], new: Sequence[str]) -> Iterator[Hunk]:
    """Yield the places that differ, in order. All lines between them are the same in both versions."""
    pending = [(range(len(old)), range(len(new)))]
    while pending:
        removed, added = _trimmed(old, new, *pending.pop())
        anchors = _anchors(old, new, removed, added)
        if anchors:
            edges = [(removed.start - 1, added.start - 1), *anchors, (removed.stop, added.stop)]
            for first, last in reversed(list(itertools.pairwise(edges))):
                pending.append((range(first[0] + 1, last[0]), range(first[1] + 1, last[1])))
        elif removed or added:
            yield removed, added


def _trimmed(old: Sequence[str], new: Sequence[str], removed: range, added: range) -> Hunk:
    """Leave out the lines that are the same at the start and at the end."""
    while removed and added and old[removed[0]] == new[added[0]]:
        removed = removed[1:]
        added = added[1:]
    while removed and added and old[removed[-1]] == new[added[-1]]:
        removed = removed[:-1]
        added = added[:-1]
    return removed, added


def _anchors(old: Sequence[str], new: Sequence[str], removed: range, added: range) -> list[tuple[int, int]]:
    """Pair the lines that stand once on each side, and keep the longest run of pairs that is in order."""
    in_old = _unique(old, removed)
    pairs = [(in_old[line], number) for line, number in _unique(new, added).items() if line in in_old]
    smallest_ends: list[int] = []
    run_lengths = []
    for old_number, _ in pairs:
        length = bisect.bisect_left(smallest_ends, old_number)
        smallest_ends[length : length + 1] = [old_number]
        run_lengths.append(length + 1)
    run: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(run_lengths), strict=True):
        if length == len(smallest_ends) - len(run):
            run.append(pair)
    return run[::-1]


def _unique(lines: Sequence[str], numbers: range) -> dict[str, int]:
    """Return the number of each line that occurs once among `numbers` and is not empty."""
    counts = Counter(lines[number] for number in numbers)
    return {lines[number]: number for number in numbers if counts[lines[number]] == 1 and lines[number].strip()}
