"""A model's shape, and where the bytes of its weights lie: read from its tensors, or estimated before a download."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from inhouse.models.metadata.shape import Shape

BITS = {"Q4_K_M": 5.2, "Q5_K_M": 5.8, "Q6_K": 6.6, "Q8_0": 8.55}
"""For each weight, in a file of unknown size. Any other type is counted as 16."""
WITH_HEADS = frozenset(
    "bailingmoe3 cohere2moe deepseek2 deepseek32 deepseek4 deepseek41 glm-dsa glm4moe glm5-next hy_v3 mellum mimo2 "  # noqa: SIM905
    "nemotron_h_moe qwen35 qwen35moe qwen3next qwen4exp step35 xing4_0".split()
)
"""The architectures whose draft heads the pinned engine runs. Others have such layers too, and would not load."""


@dataclass(frozen=True)
class Geometry:
    shape: Shape
    embedding: int
    """Bytes that stay in RAM wherever the layers go."""
    output: int
    tied: int
    """The part of `output` that is the embedding over again, and is stored once."""
    layers: tuple[int, ...]
    """Without their experts."""
    experts: tuple[int, ...]
    narrow: int
    """The bytes of weights that have four bits or fewer."""
    exact: bool
    head: int = 0
    """The bytes of the layers for drafting, if the engine can use them. They are no part of `size`."""

    @property
    def size(self) -> int:
        return self.embedding + self.output - self.tied + sum(self.layers) + sum(self.experts)


def measured(shape: Shape, tensors: Mapping[str, int], narrow: int, architecture: str = "") -> Geometry:
    """`tensors` gives the bytes of each."""
    layers, experts, ends = Counter[int](), Counter[int](), Counter[bool]()
    for name, size in tensors.items():
        if block := re.match(r"blk\.(\d{1,4})\.", name):
            (experts if re.search(r"\.ffn_(up|down|gate|gate_up)_(ch)?exps", name) else layers)[int(block[1])] += size
        else:
            ends["token_embd" in name] += size
    tied = shape.tied * tensors.get("token_embd.weight", 0)
    own, routed = (tuple(sizes[layer] for layer in range(shape.layers)) for sizes in (layers, experts))
    has_head = architecture in WITH_HEADS and f"blk.{shape.layers}.nextn.eh_proj.weight" in tensors
    head = sum(layers[at] + experts[at] for at in range(shape.layers, shape.layers + shape.drafting)) * has_head
    return Geometry(shape, ends[True], ends[False] + tied, tied, own, routed, narrow, exact=True, head=head)


def estimated(shape: Shape, quantisation: str, size: int = 0) -> Geometry:
    """Shares out a file of `size` bytes as llama.cpp's quantiser would. Without a size, it is estimated too."""
    table, own, routed = _parameters(shape)
    count = parameters(shape)
    size = size or int(count * BITS.get(quantisation, 16) / 8)
    mean = size / max(1, count)
    if "MXFP4" in quantisation and routed:  # Its experts alone have four bits.
        output_rate = input_rate = own_rate = max(mean, 8.5 / 8)
    else:
        output_rate = max(mean, 6.5625 / 8 if mean > 0.5 else mean)
        input_rate, own_rate = min(mean, 4.5 / 8) if mean < 0.7 else mean, mean
    output = min(int(table * output_rate), size // 2)
    embedding = output if shape.tied else min(int(table * input_rate), size // 2)
    rest = size - output - embedding * (not shape.tied)
    in_layers = min(rest, int(sum(own) * own_rate)) if routed else rest
    layers = tuple(-(-in_layers * each // max(1, sum(own))) for each in own)
    experts = (-(-(rest - in_layers) // max(1, shape.layers)),) * shape.layers
    return Geometry(
        shape, embedding, output, output * shape.tied, layers, experts, int(0.75 * size) * (mean < 0.7), exact=False
    )


def parameters(shape: Shape) -> int:
    table, own, routed = _parameters(shape)
    return table * (1 if shape.tied else 2) + sum(own) + routed * shape.layers


def _parameters(shape: Shape) -> tuple[int, list[int], int]:
    """Of the embedding, of each layer without its experts, and of one layer's experts."""

    def mixing(layer: int) -> int:
        attention = 2 * shape.heads * shape.head + shape.cached(layer)
        return 4 * shape.state_width if shape.is_recurrent(layer) else attention

    own = [shape.width * (mixing(layer) + 3 * shape.feed_forward + shape.experts) for layer in range(shape.layers)]
    return shape.vocabulary * shape.width, own, 3 * shape.width * shape.expert_width * shape.experts
