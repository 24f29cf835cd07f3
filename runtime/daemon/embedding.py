"""Loading an embedder, in the daemon or in a command that runs without one."""

from pathlib import Path
from typing import TYPE_CHECKING

from inhouse.hardware.errors import Problem
from inhouse.models.catalog import EMBEDDER

if TYPE_CHECKING:
    from inhouse.serving.embedder import Embedder

SAMPLE = "What an embedder makes of this sentence tells it from any other."


class Unloadable(Exception):
    """The folder holds no embedder that works."""

    def explained(self, folder: Path, *, is_own: bool) -> Problem:
        cause = f"The embedder cannot be loaded: {self}"
        if is_own:
            return Problem(cause, f"{folder} must hold a model.onnx and a tokenizer.json.")
        return Problem(cause, f"Delete {folder}, then run: inhouse pull {EMBEDDER}")


def load_embedder(folder: Path) -> "Embedder":
    """Return the embedder in the folder, once it has embedded a sample."""
    from inhouse.serving.embedder import Embedder

    try:
        embed = Embedder(folder)
        embed(SAMPLE)
    except Exception as error:  # Neither ONNX Runtime nor tokenizers has a base class for its errors.
        raise Unloadable(str(error)[:200]) from error
    return embed
