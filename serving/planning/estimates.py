"""How fast a plan should run. docs/measurements.md holds these estimates against public reports."""

from collections.abc import Sequence

from inhouse.hardware.gpu import Gpu
from inhouse.models.memory import Load
from inhouse.models.metadata.geometry import parameters
from inhouse.models.metadata.shape import Shape

DENSE_SHARE = 0.6
"""The share of the peak bandwidth that decoding reaches with a dense model."""
DENSE_SHARE_ON_CUDA = 0.72
EXPERT_SHARE = 0.3
"""The share of the peak bandwidth that decoding reaches with a mixture of experts."""
DRAFTING_GAIN = 1.9
"""How many times as fast a draft head makes decoding. Reports from four NVIDIA cards give 1.7 to 2.4."""
READING_SHARE = 0.23
"""The share of a card's peak arithmetic that llama-server reaches in reading a prompt with a dense model."""


def gains_by_drafting(shape: Shape, gpus: Sequence[Gpu]) -> bool:
    """Say whether a draft head is sure to pay on these cards, if they hold the whole model.

    Checking several tokens at once reads more of a model's experts, and no gain is known for Apple's GPUs.
    """
    return bool(gpus) and not shape.experts and all(gpu.kind != "metal" for gpu in gpus)


def decoding(shape: Shape, load: Load, gpus: Sequence[Gpu], seconds: float) -> float:
    """Return the tokens a second, if one token's weights take `seconds` to read at the peak bandwidth.

    `gpus` are the cards that hold the whole model, if any do.
    """
    if shape.experts:
        share = EXPERT_SHARE
    else:
        share = DENSE_SHARE_ON_CUDA if gpus and all(gpu.kind == "cuda" for gpu in gpus) else DENSE_SHARE
    gain = DRAFTING_GAIN if load.guesses and gains_by_drafting(shape, gpus) else 1
    return gain * share / seconds if seconds else 0


def reading(shape: Shape, gpus: Sequence[Gpu]) -> float:
    """Return the tokens a second at which llama-server reads a prompt's start, or 0 if that cannot be told.

    `gpus` are the cards that hold the whole model, if any do.
    """
    if shape.experts or not gpus or any(gpu.kind != "cuda" for gpu in gpus):
        return 0
    tables = shape.vocabulary * shape.width * (1 if shape.tied else 2)
    operations = 2 * (parameters(shape) - tables)
    return READING_SHARE * min(gpu.operations for gpu in gpus) / operations if operations else 0
