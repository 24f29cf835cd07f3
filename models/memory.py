"""The bytes that llama.cpp needs beside a model's weights. docs/measurements.md has how close these come."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from inhouse.models.metadata.shape import Shape

MIB = 2**20
CacheType = Literal["f16", "q8_0", "fp8", "f32"]
BYTES_PER_NUMBER = {"f16": 2, "q8_0": 34 / 32, "fp8": 1, "f32": 4}
FLOAT = 4
PADDING = 256
"""The engine rounds a cache up to a multiple of this many cells."""
HEAD_DRAFT = 3
"""How many tokens a draft head guesses at once. The engine keeps a recurrent state for each.

It is llama.cpp's default and what vLLM's recipe for Qwen3.8 gives.
"""
DRAFTER_DRAFT = 7
"""How many tokens a separate drafter guesses at once. DFlash2 is trained on blocks of 8, with the token before them."""
DRAFT_BATCH = 512
"""How many tokens a draft head or a drafter reads in one step. Either has too few layers to gain from more."""
DRIVER = 512 * MIB
"""The bytes that a GPU's runtime takes for its own context, kernels and pools."""
SLOW_IMAGE_TOKENS = 1024
"""The most tokens that an image gets where it is encoded on a CPU or without flash attention."""


@dataclass(frozen=True)
class Load:
    """What the engine is set up to hold at once."""

    context: int
    cache_type: CacheType = "f16"
    slots: int = 1
    flash_attention: bool = True
    batch: int = 512
    mapped: bool = False
    """Whether the file is mapped instead of read.

    That starts sooner, but weights that the CPU rearranges are then held twice.
    """
    draft: int = 0
    """How many tokens are copied ahead from an earlier place in the text, and checked in one step."""
    draft_head: bool = False
    """Whether the model's own layers for drafting are loaded."""
    drafter: bool = False
    """Whether a separate model for drafting is loaded."""
    eager: bool = False
    """Whether vLLM neither compiles the model nor keeps CUDA graphs, which is slower and takes less memory."""
    spare_cells: int = 0
    """How many cells the cache has beyond the context."""

    @property
    def guesses(self) -> int:
        """Return how many tokens the drafter or the draft head guesses at once, or 0 if there is neither."""
        if self.drafter:
            return DRAFTER_DRAFT
        return HEAD_DRAFT if self.draft_head else 0

    @property
    def cells(self) -> int:
        return _padded(self.context) + self.spare_cells


def cache_types(shape: Shape) -> list[CacheType]:
    """Return the cache types that llama.cpp can use for a model, the most precise first.

    q8_0 packs numbers in blocks of 32, which must divide a head.
    """
    heads = (shape.head, shape.value_head or 0, shape.window_head or 0)
    return ["f16"] if any(head % 32 for head in heads) else ["f16", "q8_0"]


def cache(shape: Shape, load: Load, layer: int) -> int:
    """Return the bytes of one layer's attention cache. All slots share it, but each needs a window of its own."""
    cells = _window_cells(shape, load) if shape.slides(layer) else load.cells
    return int(cells * shape.cached(layer) * BYTES_PER_NUMBER[load.cache_type])


def state(shape: Shape, layer: int) -> int:
    """Return the bytes of one layer's recurrent state, for one slot."""
    return shape.state * FLOAT if shape.is_recurrent(layer) else 0


def checkpoint(shape: Shape, load: Load) -> int:
    """Return the bytes in one copy of what cannot be rewound: a slot's recurrent state and its windows."""
    window = min(shape.window, load.cells) * BYTES_PER_NUMBER[load.cache_type]
    states = sum(state(shape, layer) for layer in range(shape.layers))
    windows = sum(int(window * shape.cached(layer)) for layer in range(shape.layers) if shape.slides(layer))
    return states + windows


def speculation_at_output(shape: Shape, load: Load) -> int:
    """Return the bytes that speculation takes on the device with the output layer, besides a draft head's weights."""
    if not load.draft_head:
        return _guessed_logits(shape, load)
    # A head has a context of its own, with a cache in f16 and two graphs. Both give out their last hidden states.
    cached = 2 * load.cells * max(map(shape.cached, range(shape.layers))) * shape.drafting
    own = replace(load, batch=min(load.batch, DRAFT_BATCH))
    graphs = 2 * (inputs(shape, own) + scratch(shape, own, on_gpu=False))
    return _guessed_logits(shape, load) + cached + graphs + 2 * load.batch * shape.width * FLOAT


def drafter(shape: Shape, load: Load, own_shape: Shape) -> int:
    """Return the bytes that a separate drafter of `own_shape` takes, besides its weights.

    It has a cache in f16 and two graphs. For each of its layers, it reads the hidden states of one of the model's.
    """
    own = replace(load, cache_type="f16", batch=min(load.batch, DRAFT_BATCH))
    cached = sum(cache(own_shape, own, layer) for layer in range(own_shape.layers))
    graphs = 2 * (inputs(own_shape, own) + scratch(own_shape, own, on_gpu=False))
    hidden_states = (2 * load.batch + own.batch) * own_shape.layers * shape.width * FLOAT
    return cached + graphs + hidden_states + _guessed_logits(shape, load)


def speculation_in_ram(shape: Shape, load: Load, *, on_gpu: bool) -> int:
    """Return the bytes of RAM that speculation takes.

    They hold a checkpoint for each slot, a draft head's inputs, and a copy of the logits that a GPU computes.
    """
    logits = _guessed_logits(shape, load)
    size = 0
    if logits:
        size += checkpoint(shape, load) * load.slots
    if load.guesses:
        size += inputs(shape, load)
    if on_gpu:
        size += logits
    return size


def inputs(shape: Shape, load: Load) -> int:
    """Return the bytes of a batch's embeddings and attention masks, which are made in RAM and copied to each device."""
    return load.batch * FLOAT * (load.cells + _window_cells(shape, load) + 2 * shape.width)


def scratch(shape: Shape, load: Load, *, on_gpu: bool) -> int:
    """Return the most bytes that one layer's step holds at once, besides the inputs."""
    per_token = max(
        3 * shape.feed_forward + shape.experts_used * (3 * shape.expert_width + shape.width),
        6 * shape.state_width,
        4 * shape.heads * shape.head,
    )
    if not load.flash_attention:
        per_token = max(per_token, shape.heads * (load.cells + 4 * shape.head))
    # A GPU's kernels read f16, so one layer's quantised cache is unpacked.
    widest = max((shape.cached(at) for at in range(shape.layers) if not shape.slides(at)), default=0)
    unpacked = 2 * load.cells * widest if on_gpu and load.cache_type != "f16" else 0
    return load.batch * FLOAT * (per_token + 4 * shape.width) + unpacked


def image_scratch(load: Load) -> int:
    """Return the bytes that encoding an image takes, estimated for an encoder of 16 heads and four patches a token."""
    scores = 0 if load.flash_attention else 16 * (4 * SLOW_IMAGE_TOKENS) ** 2 * FLOAT
    return 384 * MIB + scores


def process(shape: Shape, load: Load) -> int:
    """Return the bytes of the program itself, its vocabulary, and each slot's logits and sampler."""
    return 20 * MIB + shape.vocabulary * (450 + 32 * load.slots)


def _guessed_logits(shape: Shape, load: Load) -> int:
    return max(load.draft, load.guesses) * load.slots * shape.vocabulary * FLOAT


def _window_cells(shape: Shape, load: Load) -> int:
    return min(load.cells, _padded(shape.window * load.slots + load.batch)) if shape.window else 0


def _padded(cells: int) -> int:
    return math.ceil(cells / PADDING) * PADDING
