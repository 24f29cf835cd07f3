"""The sampling that a model's maker recommends, as generation_config.json or a GGUF header gives it."""

from collections.abc import Mapping
from typing import Any

RANGES = {"temperature": (0, 5), "top_p": (0.001, 1), "top_k": (0, 10**6), "min_p": (0, 1)}
GGUF_KEYS = {"temperature": "temp", "top_p": "top_p", "top_k": "top_k", "min_p": "min_p"}


def from_generation_config(config: Mapping[str, Any]) -> dict[str, float]:
    """Return the fields of `Sampling` that `config` sets. A value that makes no sense is left out."""
    found: dict[str, float] = {}
    for name, (least, most) in RANGES.items():
        value = config.get(name)
        if isinstance(value, int | float) and least <= value <= most:
            found[name] = int(value) if name == "top_k" else round(float(value), 6)  # A GGUF has 32-bit numbers.
    if config.get("do_sample") is False:
        found["temperature"] = 0.0
    return found


def from_gguf_fields(fields: Mapping[str, Any]) -> dict[str, float]:
    """Return the fields of `Sampling` that a GGUF header sets. The converter copies them from the generation config."""
    return from_generation_config({name: fields.get(f"general.sampling.{key}") for name, key in GGUF_KEYS.items()})
