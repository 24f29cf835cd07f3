"""The embedder that the settings name, for memory and code search."""

import os
from pathlib import Path

from inhouse.agent.retrieval.passage import Embedder
from inhouse.hardware.errors import Problem
from inhouse.hardware.host import probe
from inhouse.models.progress import Progress
from inhouse.runtime.paths import Paths
from inhouse.runtime.settings import Settings
from inhouse.runtime.supplies import Supplies


def embedder_for(supplies: Supplies, *, may_fetch: bool = False) -> Embedder | None:
    """Without one, which costs a warning, notes and code are still found by their words."""
    entry, own = supplies.embedder, supplies.settings.embedder
    remedy = f"Run: inhouse pull {entry.name}"
    try:
        if own:
            folder, remedy = Path(os.path.expanduser(own)), f"{own} must hold a model.onnx and a tokenizer.json."
        elif may_fetch or supplies.store.has(entry):
            folder = supplies.fetch(entry)
        else:
            raise Problem("The embedder is not downloaded.", remedy)
        return _load(folder, remedy if own else f"Delete {folder}, then run: inhouse pull {entry.name}")
    except Problem as problem:
        supplies.progress.note(f"Searching by words alone. {problem.cause} {problem.remedy}")
        return None


def stored_embedder(paths: Paths, settings: Settings, progress: Progress) -> Embedder | None:
    return embedder_for(Supplies(paths, settings, probe(), progress))


def _load(folder: Path, remedy: str) -> Embedder:
    from inhouse.serving import embedder

    try:
        embed = embedder.Embedder(folder)
        probe = embed("What an embedder makes of this sentence tells it from any other.")
    except Exception as error:  # Neither ONNX Runtime nor tokenizers has a base class for its errors.
        raise Problem(f"The embedder cannot be loaded: {str(error)[:200]}", remedy) from error
    return Embedder(f"{len(probe)} {[round(value, 3) for value in probe[:8]]}", embed)
