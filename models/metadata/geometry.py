"""A model's shape, and where the bytes of its weights lie: read from its tensors, or estimated before a download."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from inhouse.models.metadata.shape import Shape

BITS = {"Q4_K_M": 5.2, "Q5_K_M": 5.8, "Q6_K": 6.6, "Q8_0": 8.55}
"""How many bits a weight takes on average, for a file of unknown size. Any other type is counted as 16."""
WITH_HEADS = frozenset(
    "bailingmoe3 cohere2moe deepseek2 deepseek32 deepseek4 deepseek41 glm-dsa glm4moe glm5-next hy_v3 mellum mimo2 "  # noqa: SIM905
    "nemotron_h_moe qwen35 qwen35moe qwen3next qwen4exp step35 xing4_0".split()
)
"""The architectures whose draft heads the pinned engine runs. Others have such layers too, and would not load."""


@dataclass(frozen=True)
class Geometry:
    shape: Shape
    embedding: int
    """The bytes of the embedding, which stays in RAM wherever the layers go."""
    output: int
    tied: int
    """The part of `output` that is the embedding over again, and is stored once."""
    layers: tuple[int, ...]
    """The bytes of each layer, without its experts."""
    experts: tuple[int, ...]
    narrow: int
    """The bytes of weights that have four bits or fewer."""
    exact: bool
    """Whether the sizes were read from a file's tensors, and not estimated."""
    head: int = 0
    """The bytes of the layers for drafting, if the engine can use them. They are no part of `size`."""
    vision: int = 0
    """The bytes of a model for images in the same files or in a projector. They are no part of `size` either."""
    drafter: "Geometry | None" = None
    """A separate model that drafts for this one, if one is to be used."""

    @property
    def size(self) -> int:
        return self.embedding + self.output - self.tied + sum(self.layers) + sum(self.experts)


def measured(shape: Shape, tensors: Mapping[str, int], narrow: int, architecture: str = "") -> Geometry:
    """Return the exact geometry of a file. `tensors` gives the bytes of each tensor by name."""
    layers: Counter[int] = Counter()
    experts: Counter[int] = Counter()
    embedding = 0
    output = 0
    for name, size in tensors.items():
        block = re.match(r"blk\.(\d{1,4})\.", name)
        if block and re.search(r"\.ffn_(up|down|gate|gate_up)_(ch)?exps", name):
            experts[int(block[1])] += size
        elif block:
            layers[int(block[1])] += size
        elif "token_embd" in name:
            embedding += size
        else:
            output += size
    tied = tensors.get("token_embd.weight", 0) if shape.tied else 0
    head = 0
    if architecture in WITH_HEADS and f"blk.{shape.layers}.nextn.eh_proj.weight" in tensors:
        head = sum(layers[layer] + experts[layer] for layer in range(shape.layers, shape.layers + shape.drafting))
    own = tuple(layers[layer] for layer in range(shape.layers))
    routed = tuple(experts[layer] for layer in range(shape.layers))
    return Geometry(shape, embedding, output + tied, tied, own, routed, narrow, exact=True, head=head)


def estimated(shape: Shape, quantisation: str, size: int = 0) -> Geometry:
    """Estimate a geometry by sharing out `size` bytes as llama.cpp's quantiser would.

    Without a size, that is estimated too.
    """
    table, own, routed = _parameters(shape)
    count = parameters(shape)
    size = size or int(count * BITS.get(quantisation, 16) / 8)
    mean = size / max(1, count)
    is_narrow = mean < 0.7  # These rates are bytes for each weight.
    if "MXFP4" in quantisation and routed:  # Its experts alone have four bits.
        output_rate = input_rate = own_rate = max(mean, 8.5 / 8)
    else:
        output_rate = max(mean, 6.5625 / 8) if mean > 0.5 else mean
        input_rate = min(mean, 4.5 / 8) if is_narrow else mean
        own_rate = mean
    output = min(int(table * output_rate), size // 2)
    tied = output if shape.tied else 0
    embedding = output if shape.tied else min(int(table * input_rate), size // 2)
    rest = size - (output + embedding - tied)
    in_layers = min(rest, int(sum(own) * own_rate)) if routed else rest
    layers = tuple(_divided_up(in_layers * each, sum(own)) for each in own)
    experts = (_divided_up(rest - in_layers, shape.layers),) * shape.layers
    narrow = int(0.75 * size) if is_narrow else 0
    return Geometry(shape, embedding, output, tied, layers, experts, narrow, exact=False)


def estimated_beside(shape: Shape, quantisation: str, size: int, head: int, vision: int) -> Geometry:
    """Estimate the geometry of files of `size` bytes, of which some are a draft head and some a model for images."""
    return replace(estimated(shape, quantisation, max(0, size - head - vision)), head=head, vision=vision)


def _divided_up(total: int, parts: int) -> int:
    """Divide, rounding up. No parts count as one."""
    parts = max(1, parts)
    return (total + parts - 1) // parts


def parameters(shape: Shape) -> int:
    table, own, routed = _parameters(shape)
    return table * (1 if shape.tied else 2) + sum(own) + routed * shape.layers


def _parameters(shape: Shape) -> tuple[int, list[int], int]:
    """Count the parameters of the embedding, of each layer without its experts, and of one layer's experts."""

    def mixing(layer: int) -> int:
        attention = 2 * shape.heads * shape.head + shape.cached(layer)
        return 4 * shape.state_width if shape.is_recurrent(layer) else attention

    own = [shape.width * (mixing(layer) + 3 * shape.feed_forward + shape.experts) for layer in range(shape.layers)]
    return shape.vocabulary * shape.width, own, 3 * shape.width * shape.expert_width * shape.experts
