"""What kind of work a task asks for, told from its wording and the files that it names. A small model cannot tell."""

import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from inhouse.agent.aids import wording
from inhouse.agent.text.file_names import PATH
from inhouse.agent.text.quoting import without_code_blocks

Kind = Literal["lookup", "question", "creation", "filing", "renaming", "change", "other"]
"""A lookup is a question that reading answers. Filing is done to whole files, and renaming to a word in them."""

QUOTES = re.compile(r"""[`"§]|(?<!\w)'|'(?!\w)""")
CHARACTERS = 2000
"""How much of a task is looked at."""


@dataclass(frozen=True)
class Intent:
    kind: Kind
    path: str = ""
    """The file to create, to file, or to rename in."""


def intent_of(task: str, exists: Callable[[str], bool], spaced: Iterable[str] = ()) -> Intent:
    """Classify a task. `spaced` are the names of files in the task that hold spaces."""
    task = without_code_blocks(task).strip()[:CHARACTERS]
    real = {name.replace(" ", "_"): name for name in spaced}
    for word, name in real.items():
        task = task.replace(name, word)
    task = " ".join(QUOTES.sub("", task).split())
    found = {word: real.get(word, word) for word in PATH.findall(task) if exists(real.get(word, word))}
    text = PATH.sub(lambda word: f"§{word[0]}" if word[0] in found else word[0], task)
    named = list(found.values())
    names_a_file = wording.MARKED_FILE.search(text)
    if wording.HANDS_OFF.search(text) or (wording.QUESTION.search(text) and not wording.REQUEST.search(text)):
        reads = (names_a_file or wording.LOOKUP.search(text)) and not wording.COUNTING.search(text)
        return Intent("lookup" if reads else "question")
    if named and wording.FILING.search(text):
        return Intent("filing", next(iter(real.values()), named[0]))
    if wording.FILING_BY_TYPE.search(text):
        return Intent("filing")
    if creation := wording.CREATION.search(text):
        return Intent("creation", posixpath.join(creation["folder"] or "", creation["name"]))
    if wording.RESPELL.search(text) and not names_a_file:
        return Intent("renaming")
    is_wide = wording.WIDELY.search(text)
    is_symbol = (is_wide or wording.SYMBOL.search(text)) and not wording.LOCAL.search(text)
    if wording.RENAME.search(text) and is_symbol and len(named) <= 1:
        return Intent("renaming", named[0] if named and not is_wide else "")
    if wording.OPERATION.search(text) and not wording.CHANGE_REQUEST.search(text):
        return Intent("other")
    return Intent("change" if names_a_file or wording.CHANGE.search(text) else "other")
