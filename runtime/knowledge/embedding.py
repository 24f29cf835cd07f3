"""The embedder that the settings name, for memory and code search: the daemon's, or one in this process."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from inhouse.agent.retrieval.passage import Embedder
from inhouse.hardware.errors import Problem
from inhouse.models.catalog import EMBEDDER, lookup
from inhouse.models.progress import Progress
from inhouse.models.store import Store
from inhouse.runtime.config.paths import Paths, absolute
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.daemon.embedding import SAMPLE, Unloadable, load_embedder
from inhouse.runtime.daemon.link import Link

if TYPE_CHECKING:
    from inhouse.runtime.provisioning.provisioner import Provisioner


def embedder_for(provisioner: "Provisioner", *, may_fetch: bool = False) -> Embedder | None:
    if may_fetch and not provisioner.settings.embedder:
        try:
            provisioner.fetch(provisioner.embedder)
        except Problem as problem:
            return _warn_unavailable(problem, provisioner.progress)
    return stored_embedder(provisioner.paths, provisioner.settings, provisioner.progress)


def stored_embedder(paths: Paths, settings: Settings, progress: Progress) -> Embedder | None:
    own = settings.embedder
    folder = absolute(own) if own else Store(paths.models).folder(lookup(EMBEDDER))
    if not (own or folder.exists()):
        return _warn_unavailable(Problem("The embedder is not downloaded.", f"Run: inhouse pull {EMBEDDER}"), progress)
    try:
        return _in_daemon(Link(paths, settings), folder) if settings.daemon else _in_this_process(folder)
    except Unloadable as error:
        return _warn_unavailable(error.explained(folder, is_own=bool(own)), progress)
    except Problem as problem:
        return _warn_unavailable(problem, progress)


def _in_this_process(folder: Path) -> Embedder:
    embed = load_embedder(folder)
    return Embedder(_fingerprint(embed), embed)


def _in_daemon(link: Link, folder: Path) -> Embedder:
    edition = tuple(sorted(file.stat().st_ctime_ns for file in folder.glob("*") if file.exists()))
    embed = functools.partial(link.ask, "embed", folder, edition)
    nearest = functools.partial(link.ask, "nearest")
    return Embedder(_fingerprint(embed), embed, nearest, lambda notes: link.ask("mark", notes.resolve()))


def _fingerprint(embed: Callable[[str], Sequence[float]]) -> str:
    vector = embed(SAMPLE)
    return f"{len(vector)} {[round(value, 3) for value in vector[:8]]}"


def _warn_unavailable(problem: Problem, progress: Progress) -> Embedder | None:
    """Warn that there is no embedder. Notes and code are still found by their words."""
    progress.note(f"Searching by words alone. {problem.cause} {problem.remedy}")
    return None
