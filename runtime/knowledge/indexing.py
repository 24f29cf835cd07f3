"""The workspace's code index, the manuals' index, and the process that builds them beside a run."""

import asyncio
import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Collection, Iterator
from pathlib import Path

from inhouse.agent.code import cache
from inhouse.agent.code.code_search import CodeSearch
from inhouse.agent.code.sources import Sources
from inhouse.agent.manuals.corpus import Manual
from inhouse.agent.manuals.shelf import Shelf
from inhouse.agent.retrieval.passage import Embedder
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.tools.search import source_files
from inhouse.agent.workspace.files import Workspace
from inhouse.hardware import programs
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config.manuals import OWN, on_shelf
from inhouse.runtime.config.paths import Paths, locate
from inhouse.runtime.config.rules import workspace_here
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.knowledge.embedding import stored_embedder


def code_search(
    paths: Paths,
    workspace: Workspace,
    embedder: Embedder | None,
    names: Collection[str],
    *,
    library: Workspace | None = None,
    converts: bool = True,
) -> CodeSearch:
    owner = workspace.root
    if library:  # A library of one file shares its folder with others.
        owner = library.root.joinpath(*names) if len(names) == 1 else library.root
    folder = paths.code_index(owner)
    cache.claim(folder, owner)
    return CodeSearch(folder, Sources(library or workspace, names, converts), embedder)


def open_shelf(paths: Paths, embedder: Embedder | None) -> Shelf:
    return Shelf(paths.cache / "manuals", [Manual(name, path) for name, path in on_shelf(paths).items()], embedder)


def code_here(
    terminal: Terminal, folder: Path = Path(), *, by_meaning: bool = True, daemon: bool | None = None
) -> CodeSearch:
    paths = locate()
    settings = load(paths.settings, daemon=daemon)
    workspace = workspace_here(paths, folder)
    if workspace.home:
        raise UsageProblem("Your home folder is no project.", "Change to a project's folder first.")
    programs.require("rg", purpose="Searching")
    names = asyncio.run(source_files(Sandbox(workspace, os.environ)))
    embedder = stored_embedder(paths, settings, terminal) if by_meaning else None
    return code_search(paths, workspace, embedder, names)


@contextlib.contextmanager
def in_background(folder: Path) -> Iterator[None]:
    """Build the index in a process of low priority, so that the engine comes first.

    What it has done when the run ends is kept for the next.
    """
    command = [sys.executable, "-P", "-m", __name__]  # -P: no module comes from the workspace.
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd=folder, process_group=0
    ) as process:
        try:
            os.setpriority(os.PRIO_PROCESS, process.pid, 19)  # From here, so that its imports give way too.
            yield
        finally:
            process.kill()


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _build_indexes() -> None:
    terminal = Terminal()
    paths = locate()
    indexes = [code_here(terminal, daemon=False).index]  # The daemon does not run at low priority.
    if on_shelf(paths).keys() != {OWN}:  # Few runs look in inhouse's own manual, and a search soon indexes that.
        indexes.append(open_shelf(paths, stored_embedder(paths, load(paths.settings, daemon=False), terminal)).index)
    for index in indexes:
        index.refresh()
    for index in indexes:
        index.embed()


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _build_indexes()
