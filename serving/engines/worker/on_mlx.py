"""The worker's model, on MLX."""

import copy
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import mlx.core as mx
import numpy as np
from mlx_lm.models.cache import KVCache, make_prompt_cache
from mlx_lm.utils import load_model

from inhouse.serving.engines.worker import vocabulary
from inhouse.serving.engines.worker.cache import Logits

SPARE_BUFFERS = 64 * 2**20
"""How many bytes of freed buffers MLX may keep. By default it keeps them all."""


class MlxBackend:
    def __init__(self, options: Namespace) -> None:
        mx.set_default_device(mx.cpu if options.device == "cpu" else mx.gpu)
        if options.device != "cpu":
            mx.set_wired_limit(mx.device_info()["max_recommended_working_set_size"])  # Or macOS pages weights out.
        mx.set_cache_limit(SPARE_BUFFERS)
        self.vocabulary = vocabulary.of_folder(options.model)
        self._model, _ = load_model(options.model, lazy=True)
        if options.cache_type == "f32":
            self._model.set_dtype(mx.float32)
        mx.eval(self._model.parameters())
        self.clear()

    def read(self, ids: Sequence[int]) -> Logits:
        if len(ids) > 1:  # MLX is lazy, so the scores of these are never worked out.
            self._model(mx.array([list(ids[:-1])]), cache=self._layers)
            mx.eval([layer.state for layer in self._layers])
        return np.array(self._model(mx.array([[ids[-1]]]), cache=self._layers)[0, -1].astype(mx.float32))

    def checkpoint(self) -> Any:
        return {at: copy.deepcopy(layer) for at, layer in enumerate(self._layers) if type(layer) is not KVCache} or None

    def rewind(self, length: int, checkpoint: Any) -> None:
        for at, layer in enumerate(self._layers):
            if type(layer) is KVCache:
                layer.trim(layer.offset - length)
            else:
                self._layers[at] = copy.deepcopy(checkpoint[at])

    def clear(self) -> None:
        self._layers: list[Any] = make_prompt_cache(self._model)
