"""Loading an embedder, in the daemon or in a command that runs without one."""

from collections.abc import Callable, Sequence
from pathlib import Path

SAMPLE = "What an embedder makes of this sentence tells it from any other."


class Unloadable(Exception):
    """The folder holds no embedder that works."""


def load_embedder(folder: Path) -> Callable[[str], Sequence[float]]:
    """Return the embedder in the folder, once it has embedded a sample."""
    from inhouse.serving.embedder import Embedder

    try:
        embed = Embedder(folder)
        embed(SAMPLE)
    except Exception as error:  # Neither ONNX Runtime nor tokenizers has a base class for its errors.
        raise Unloadable(str(error)[:200]) from error
    return embed
