"""Sentence embeddings, from an ONNX model on the CPU."""

import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Official builds report to Microsoft unless this is set before they load.

import numpy as np
import onnxruntime
from tokenizers import Tokenizer, Truncation

MAX_TOKENS = 256


class Embedder:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The cores belong to the engine.
        self._session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])

    def __call__(self, text: str) -> list[float]:
        """Return a unit vector for the start of `text`."""
        text = text.encode(errors="replace").decode()  # A task or a file's name may hold bytes that are not text.
        return self.embed(self._tokenizer.encode(text, padding=None, truncation=Truncation(MAX_TOKENS)).ids)

    def tokenize(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, padding=None, truncation=None).ids)

    def embed(self, tokens: list[int]) -> list[float]:
        ids = np.array([tokens], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = self._session.run(None, inputs)[0][0].mean(axis=0)
        return [float(value) for value in mean / np.linalg.norm(mean)]
