"""inhouse docs"""

import json
import os
from pathlib import Path

from inhouse.agent.manuals.corpus import Manual
from inhouse.agent.manuals.shelf import NOTHING, Shelf
from inhouse.agent.text.listing import unread_note
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.cli.commands.search import show_hit
from inhouse.runtime.config import manuals
from inhouse.runtime.config.paths import absolute, locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.knowledge.catching_up import catch_up
from inhouse.runtime.knowledge.embedding import stored_embedder
from inhouse.runtime.knowledge.indexing import open_shelf

terminal = Terminal()


def add(given: Path, name: str, quick: bool) -> None:
    path = Path(os.path.realpath(absolute(given)))
    if not os.path.exists(path):
        raise UsageProblem(f"There is nothing at {given}.", "Name a folder of documentation, or one document.")
    manual = Manual(name or manuals.default_name(path), path)
    if not any(manual.pages()):
        raise UsageProblem(
            f"{given} has no PDF, Office, HTML, Markdown or text file that can be read.",
            "If it is an archive, unpack it first. If it holds links, add what they lead to.",
        )
    manuals.add(locate(), manual.name, path)
    terminal.result(f"Added {_described(manual)}")
    _up_to_date_shelf(quick)


def list_all(as_json: bool) -> None:
    for manual in open_shelf(locate(), None).corpus.manuals:
        if as_json:
            files = len(list(manual.pages()))
            print(json.dumps({"format": 1, "name": manual.name, "path": str(manual.path), "files": files}))
        else:
            terminal.result(_described(manual))


def remove(name: str) -> None:
    paths = locate()
    manuals.remove(paths, name)
    open_shelf(paths, None).forget_removed()
    terminal.result(f"Removed {name}")


def search(query: str, limit: int, quick: bool, as_json: bool) -> None:
    if not query.strip():
        raise UsageProblem("The query is empty.", 'Say what to find, as in: inhouse docs search "undo a run"')
    passages = _up_to_date_shelf(quick).search(query, limit)
    for found in passages:
        show_hit(terminal, found.hit, found.score, found.lines, as_json)
    if not passages:
        terminal.note(NOTHING)


def _up_to_date_shelf(quick: bool) -> Shelf:
    paths = locate()
    shelf = open_shelf(paths, stored_embedder(paths, load(paths.settings), terminal))
    catch_up(shelf.index, terminal, embed=not quick)
    for line in unread_note(shelf.refusals()).splitlines():
        terminal.note(line)
    return shelf


def _described(manual: Manual) -> str:
    count = len(list(manual.pages()))
    files = "1 file" if count == 1 else f"{count:,} files"
    return f"{manual.name}: {manual.path} ({'missing' if manual.is_missing else files})"
