"""The file of the lines that were typed at a terminal in one folder."""

import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from inhouse.agent.workspace.disk import replace_file
from inhouse.runtime.config.paths import Paths, name_for

FORMAT = 1


def file_of(paths: Paths, folder: Path) -> Path:
    return paths.data / "typed" / f"{name_for(folder)}.json"


def read(file: Path) -> list[str]:
    """Return the stored lines, the latest first. A file that cannot be read counts as empty."""
    try:
        stored = json.loads(file.read_bytes())
        return [str(line) for line in stored["lines"]] if stored["format"] == FORMAT else []
    except (OSError, ValueError, LookupError, TypeError):
        return []


def write(file: Path, lines: Sequence[str]) -> None:
    replace_file(file, json.dumps({"format": FORMAT, "lines": lines}).encode(), 0o600)


def keep_only(paths: Paths, folder: Path, messages: Collection[str]) -> None:
    """Delete each line that is no part of these messages.

    Nothing says in which conversation a line such as `/commit WORDS`, or one that was taken back, was typed.
    """
    file = file_of(paths, folder)
    said = "\n".join(map(_words, messages))
    lines = read(file)
    kept = [line for line in lines if _words(line) in said]
    if kept != lines:
        write(file, kept)


def _words(text: str) -> str:
    """Return a text's words. A message lacks the marks of its line, such as @, !, or a command before a task."""
    return " ".join(re.findall(r"\w+", re.sub(r"^\s*/\S+\s+(?=\S)", "", text)))
