"""Fencing many files off with few mounts. bubblewrap's start slows with the square of their number."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

MANY_FILES = 100


def crowded_folders(hidden: Collection[Path], roots: Collection[Path]) -> dict[Path, list[Path]]:
    """Return the folders that are cheaper to hide whole, each with the entries that then have to be shown again."""
    if len(hidden) <= MANY_FILES:
        return {}
    crowded = {}
    is_hidden = set(hidden).__contains__
    for folder, count in Counter(path.parent for path in hidden).items():
        if not _holds_any(folder, roots):
            others = [entry for entry in folder.iterdir() if not is_hidden(entry)]
            if count > 2 * len(others) + 8:
                crowded[folder] = others
    return crowded


def widened(paths: Collection[Path], roots: Collection[Path], limit: int) -> set[Path]:
    """Put folders in the place of the paths in them, until at most `limit` are left or only a root would do."""
    left = set(paths)
    while (excess := len(left) - limit) > 0:
        counts = Counter(folder for path in left for folder in path.parents if not _holds_any(folder, roots))
        if enough := [folder for folder, count in counts.items() if count > excess]:
            chosen = min(enough, key=lambda folder: (counts[folder], -len(folder.parts)))
        else:
            chosen = max(counts, key=lambda folder: (counts[folder], len(folder.parts)), default=Path("/"))
        if counts[chosen] < 2:
            break
        left = {chosen, *(path for path in left if not path.is_relative_to(chosen))}
    return left


def _holds_any(folder: Path, roots: Collection[Path]) -> bool:
    return any(root.is_relative_to(folder) for root in roots)
