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
from inhouse.runtime.daemon.link import Link

if TYPE_CHECKING:
    from inhouse.runtime.provisioning.provisioner import Provisioner

SAMPLE = "What an embedder makes of this sentence tells it from any other."


class Unloadable(Exception):
    pass


def embedder_for(supplies: "Provisioner", *, may_fetch: bool = False) -> Embedder | None:
    if may_fetch and not supplies.settings.embedder:
        try:
            supplies.fetch(supplies.embedder)
        except Problem as problem:
            return _without(problem, supplies.progress)
    return stored_embedder(supplies.paths, supplies.settings, supplies.progress)


def stored_embedder(paths: Paths, settings: Settings, progress: Progress) -> Embedder | None:
    if own := settings.embedder:
        folder, remedy = absolute(own), f"{own} must hold a model.onnx and a tokenizer.json."
    elif (folder := Store(paths.models).folder(lookup(EMBEDDER))).exists():
        remedy = f"Delete {folder}, then run: inhouse pull {EMBEDDER}"
    else:
        return _without(Problem("The embedder is not downloaded.", f"Run: inhouse pull {EMBEDDER}"), progress)
    try:
        return _in_daemon(Link(paths, settings), folder) if settings.daemon else _here(folder)
    except Unloadable as error:
        return _without(Problem(f"The embedder cannot be loaded: {error}", remedy), progress)
    except Problem as problem:
        return _without(problem, progress)


def loaded(folder: Path) -> Callable[[str], Sequence[float]]:
    from inhouse.serving import embedder

    try:
        (embed := embedder.Embedder(folder))(SAMPLE)
    except Exception as error:  # Neither ONNX Runtime nor tokenizers has a base class for its errors.
        raise Unloadable(str(error)[:200]) from error
    return embed


def _here(folder: Path) -> Embedder:
    return Embedder(_name(embed := loaded(folder)), embed)


def _in_daemon(link: Link, folder: Path) -> Embedder:
    edition = tuple(sorted(file.stat().st_ctime_ns for file in folder.glob("*") if file.exists()))
    embed, nearest = functools.partial(link.ask, "embed", folder, edition), functools.partial(link.ask, "nearest")
    return Embedder(_name(embed), embed, nearest, lambda notes: link.ask("mark", notes.resolve()))


def _name(embed: Callable[[str], Sequence[float]]) -> str:
    vector = embed(SAMPLE)
    return f"{len(vector)} {[round(value, 3) for value in vector[:8]]}"


def _without(problem: Problem, progress: Progress) -> Embedder | None:
    """That costs a warning: notes and code are still found by their words."""
    progress.note(f"Searching by words alone. {problem.cause} {problem.remedy}")
    return None
