"""The files that come with a task, which saves the model the steps of finding and reading them."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import PurePosixPath

from inhouse.agent.code.check_files import is_test
from inhouse.agent.code.relevance import Relevance
from inhouse.agent.text.file_names import named
from inhouse.agent.text.lines import lines_of
from inhouse.agent.text.quoting import fenced

HEADING = "File {}"
MOST_FILES = 4
MOST_UNNAMED = 2
"""How many files may come that only a search has found."""
MOST_CANDIDATES = 40
"""How many files are read to choose among. A name such as index.js may stand for hundreds."""


def attachments(
    task: str,
    failure: str,
    names: Collection[str],
    found: Sequence[str],
    read: Callable[[str], str | None],
    characters: int,
) -> dict[str, str]:
    """Return the files to show by name, each as text under a heading, in at most `characters` together.

    First come those that the task names, then those of a check's `failure`, and then the first that a search has
    `found`. `names` are the workspace's files, and `read` gives None for one that may not be shown.
    """
    in_task = _outermost(named(task, names), task)[:MOST_CANDIDATES]
    in_failure = named(failure, names)[:MOST_CANDIDATES]
    unnamed = [] if in_task else [name for name in (*_alluded_to(task, names), *found) if name not in in_failure]
    unnamed = list(dict.fromkeys(unnamed))
    texts = {name: read(name) for name in (*in_task, *in_failure, *unnamed[:MOST_UNNAMED])}
    files = {name: text for name, text in texts.items() if text}
    relevance = Relevance(files, task, failure)
    ranked = sorted(relevance.best_first(list(files)), key=lambda name: (name not in in_task, is_test(name)))

    shown = {}
    room = characters
    for name in ranked[:MOST_FILES]:
        part = relevance.part_of(name, min(room, characters // 2), _line_in(f"{task}\n{failure}", name))
        text = _under_heading(name, lines_of(files[name]), part)
        if len(text) <= room:
            shown[name] = text
            room -= len(text)
    return shown


def _outermost(names: Sequence[str], task: str) -> list[str]:
    """Leave out the namesakes of a file at the top or of one that the task gives by its path."""
    exact = {PurePosixPath(name).name for name in names if name in task}
    return [name for name in names if name in task or PurePosixPath(name).name not in exact]


def _alluded_to(task: str, names: Collection[str]) -> list[str]:
    """Return the files at the top whose names begin with a word of the task, as Dockerfile does with "Docker"."""
    words = tuple(re.findall(r"[^\W\d]{5,}", task.lower()))
    return sorted(name for name in names if "/" not in name and name.lower().lstrip(".").startswith(words))


def _line_in(text: str, name: str) -> int | None:
    """Return the index of the last line of a file that `text` points to, as in a.py:12 or "a.py", line 12."""
    numbers = re.findall(rf'{re.escape(name)}(?::|", line |\()([1-9]\d{{0,8}})', text)
    return int(numbers[-1]) - 1 if numbers else None


def _under_heading(name: str, lines: Sequence[str], part: slice) -> str:
    heading = HEADING.format(name)
    if len(lines[part]) < len(lines):
        heading += f", only lines {part.start + 1} to {part.stop} of {len(lines)}"
    text = "\n".join(lines[part])
    return f"{heading}:\n{fenced(text)}"
