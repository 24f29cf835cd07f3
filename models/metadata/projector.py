"""A GGUF model's projector: the second file, with which it sees images."""

import re
from collections.abc import Iterable
from pathlib import PurePath

HELPER = re.compile(r"mmproj|imatrix|(^|/)mtp-", re.IGNORECASE)
"""Matches the names of GGUF files that are no model: a projector, a quantiser's matrix and a draft head."""
QUANTISATION = re.compile(r"(^|[-_.])(ud-)?(i?q\d\w*|b?f(16|32)|mxfp4\w*)(?=[-_.]|$)")
PROJECTOR = "mmproj.gguf"
"""The name of a projector in the store."""
PRECISIONS = ("f16", "bf16", "q8_0")
"""The precisions of a projector, the preferred one first. Not every back end computes in BF16."""


def is_projector(name: str) -> bool:
    return "mmproj" in PurePath(name).name.lower() and name.endswith(".gguf")


def projectors_for(model: str, names: Iterable[str]) -> list[str]:
    """Return the projectors among `names` that are meant for the GGUF file `model`, the preferred one first.

    Where there are other models, it must be named after this one. Another model's projector would load too, if it had
    the same width, and show nonsense.
    """
    ggufs = sorted(name for name in names if name.endswith(".gguf"))
    is_alone = all(_stem(name) == _stem(model) for name in ggufs if not HELPER.search(name))
    meant = [name for name in ggufs if is_projector(name) and (is_alone or _stem(name) == _stem(model))]
    return sorted(meant, key=lambda name: [each not in re.split(r"[-.]", name.lower()) for each in PRECISIONS])


def _stem(name: str) -> str:
    """Return what a file's name says of its model, without the quantisation and the number of its part."""
    stem = re.sub(r"(-\d{5}-of-\d{5})?\.gguf$", "", PurePath(name).name.lower())
    return re.sub(r"mmproj|model|[\W_]", "", QUANTISATION.sub("", stem))
