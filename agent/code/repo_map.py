"""A map of the repository: the files that bear on a task with their symbols, then as many others as fit."""

import bisect
import itertools
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from inhouse.agent.code.code_search import CodeSearch
from inhouse.agent.retrieval.terms import terms
from inhouse.agent.text.clipping import tokens_in

SYMBOL_CHARACTERS = 160
"""One file's symbols may take this many characters."""
DETAILED = 0.7
"""This share of the budget goes to files with their symbols."""
REST_TOKENS = 50
REST_FOLDERS = 4


def repo_map(code: CodeSearch, task: str, budget: int) -> str:
    """Return a map for the task within a budget of tokens.

    Files are ranked by words, which need no embedding. One that the index has yet to read is ranked by its name.
    """
    paths = code.sources.stamps()
    summaries = code.index.summaries()
    found = {f.path: [hit.title for hit in f.hits] for f in code.search(task, by_meaning=False) if f.path in paths}
    named = {word.strip("`'\".,:?()") for word in task.split()}
    first = [path for path in paths if path in named]
    words = set(terms(task))

    def priority(path: str) -> tuple[int, bool, int, int]:
        shared = 0 if path in summaries else len(words.intersection(terms(path)))
        return -shared, path.startswith("."), path.count("/"), -len(summaries.get(path, ""))

    others = sorted(paths, key=priority)
    ranked = list(dict.fromkeys([*first, *found, *others]))
    lines: list[str] = []
    spent = 0
    reserve = min(REST_TOKENS, budget // 4)
    for path in ranked:
        line = _detailed(path, json.loads(summaries.get(path) or "[]"), found.get(path, []))
        if spent + tokens_in(line) > DETAILED * budget:
            line = path
        spent += tokens_in(f"{line}\n")
        if spent > budget - reserve:
            break
        lines.append(line)
    rest = _rest(ranked[len(lines) :])
    if rest and tokens_in(rest) <= reserve:
        lines.append(rest)
    return "\n".join(lines)


def _detailed(path: str, symbols: Sequence[tuple[str, int]], matched: Sequence[str]) -> str:
    """Return a file's line of the map, with as many symbols as fit. Those that matched the task are preferred."""

    def rank(symbol: tuple[str, int]) -> tuple[int, bool, int]:
        name = symbol[0]
        return matched.index(name) if name in matched else len(matched), name.startswith("_"), name.count(".")

    if not symbols:
        return path
    best = sorted(symbols, key=rank)
    total_lengths = list(itertools.accumulate(len(f"{name}:{line}, ") for name, line in best))
    shown = sorted(best[: bisect.bisect(total_lengths, SYMBOL_CHARACTERS)], key=lambda symbol: symbol[1])
    entries = [f"{name}:{line}" for name, line in shown]
    if len(symbols) > len(shown):
        entries.append(f"{len(symbols) - len(shown)} more")
    return f"{path}: {', '.join(entries)}"


def _rest(paths: Sequence[str]) -> str:
    """Return a line that counts the files which are not shown."""
    folders = Counter(PurePosixPath(path).parts[0][:20] for path in paths if "/" in path).most_common(REST_FOLDERS)
    where = "".join(f", {count} in {folder}/" for folder, count in folders)
    return f"[Files not shown: {len(paths)}{where}]" if paths else ""
