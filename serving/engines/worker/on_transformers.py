"""The worker's model, on Transformers with torch."""

import copy
import inspect
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, DynamicCache
from transformers.cache_utils import DynamicLayer

from inhouse.serving.engines.worker import vocabulary
from inhouse.serving.engines.worker.cache import Logits


class TransformersBackend:
    def __init__(self, options: Namespace) -> None:
        torch.set_num_threads(options.threads)
        torch.set_grad_enabled(False)
        self.vocabulary = vocabulary.of_folder(options.model)
        self._model = AutoModelForCausalLM.from_pretrained(
            options.model,
            dtype=torch.float32 if options.cache_type == "f32" else "auto",
            device_map=options.device,
            use_safetensors=True,
            trust_remote_code=False,
        )
        spares_scores = "logits_to_keep" in inspect.signature(self._model.forward).parameters
        self._options = {"logits_to_keep": 1} if spares_scores else {}
        self.clear()

    def read(self, ids: Sequence[int]) -> Logits:
        given = torch.tensor([list(ids)], device=self._model.device)
        output = self._model(input_ids=given, past_key_values=self._cache, use_cache=True, **self._options)
        return np.array(output.logits[0, -1].float().cpu().numpy())

    def checkpoint(self) -> Any:
        layers = enumerate(self._cache.layers)
        return {at: copy.deepcopy(layer) for at, layer in layers if type(layer) is not DynamicLayer} or None

    def rewind(self, length: int, checkpoint: Any) -> None:
        for at, layer in enumerate(self._cache.layers):
            if type(layer) is DynamicLayer:
                layer.crop(min(0, length - layer.get_seq_length()))
            else:
                self._cache.layers[at] = copy.deepcopy(checkpoint[at])

    def clear(self) -> None:
        self._cache = DynamicCache(config=self._model.config)
