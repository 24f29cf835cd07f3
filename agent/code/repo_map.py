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
"""For one file."""
DETAILED = 0.7
"""The share of the budget that goes to files with their symbols."""
REST_TOKENS, REST_FOLDERS = 50, 4


def repo_map(code: CodeSearch, task: str, budget: int) -> str:
    """Ranked by words, which need no embedding. A file that the index has yet to read goes by its name."""
    paths, summaries = code.sources.stamps(), code.index.summaries()
    found = {f.path: [hit.title for hit in f.hits] for f in code.search(task, by_meaning=False) if f.path in paths}
    named = {word.strip("`'\".,:?()") for word in task.split()}
    first = [path for path in paths if path in named]
    words = set(terms(task))

    def standing(path: str) -> tuple[int, bool, int, int]:
        shared = 0 if path in summaries else len(words.intersection(terms(path)))
        return -shared, path.startswith("."), path.count("/"), -len(summaries.get(path, ""))

    others = sorted(paths, key=standing)
    ranked = list(dict.fromkeys([*first, *found, *others]))
    lines: list[str] = []
    spent, reserve = 0, min(REST_TOKENS, budget // 4)
    for path in ranked:
        line = _detailed(path, json.loads(summaries.get(path) or "[]"), found.get(path, []))
        if spent + tokens_in(line) > DETAILED * budget:
            line = path
        if (spent := spent + tokens_in(f"{line}\n")) > budget - reserve:
            break
        lines.append(line)
    rest = _rest(ranked[len(lines) :])
    return "\n".join([*lines, rest] if rest and tokens_in(rest) <= reserve else lines)


def _detailed(path: str, symbols: Sequence[tuple[str, int]], matched: Sequence[str]) -> str:
    def rank(symbol: tuple[str, int]) -> tuple[int, bool, int]:
        name = symbol[0]
        return matched.index(name) if name in matched else len(matched), name.startswith("_"), name.count(".")

    best = sorted(symbols, key=rank)
    count = bisect.bisect(list(itertools.accumulate(len(f"{name}:{line}, ") for name, line in best)), SYMBOL_CHARACTERS)
    shown = sorted(best[:count], key=lambda symbol: symbol[1])
    more = [f"{len(symbols) - len(shown)} more"] if len(symbols) > len(shown) else []
    return f"{path}: {', '.join([*(f'{name}:{line}' for name, line in shown), *more])}" if symbols else path


def _rest(paths: Sequence[str]) -> str:
    folders = Counter(PurePosixPath(path).parts[0][:20] for path in paths if "/" in path).most_common(REST_FOLDERS)
    where = "".join(f", {count} in {folder}/" for folder, count in folders)
    return f"[Files not shown: {len(paths)}{where}]" if paths else ""
