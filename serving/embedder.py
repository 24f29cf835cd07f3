"""Sentence embeddings, from an ONNX model on the CPU."""

import functools
import os
import unicodedata
from collections import Counter
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Official builds report to Microsoft unless this is set before they load.

import numpy as np
import onnxruntime
from tokenizers import Tokenizer, Truncation

MAX_TOKENS = 256
FEWEST_TOKENS = 500
"""A model knows a script if its vocabulary has this many tokens in it.

With fewer, it reads that script as unknown tokens or letter by letter, and finds all texts in it alike. BERT's English
vocabulary has 488 tokens of Chinese, and XLM-R's multilingual one has 618 of katakana.
"""


class Embedder:
    def __init__(self, folder: Path) -> None:
        self._tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The cores belong to the engine.
        self._session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])

    def __call__(self, text: str) -> list[float]:
        """Return a unit vector for the start of `text`, or an empty one if the model cannot read most of it."""
        if not self._can_read(text):
            return []
        text = text.encode(errors="replace").decode()  # A task or a file's name may hold bytes that are not text.
        return self.embed(self._tokenizer.encode(text, padding=None, truncation=Truncation(MAX_TOKENS)).ids)

    def tokenize(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, padding=None, truncation=None).ids)

    def embed(self, tokens: list[int]) -> list[float]:
        ids = np.array([tokens], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = self._session.run(None, inputs)[0][0].mean(axis=0)
        return [float(value) for value in mean / np.linalg.norm(mean)]

    def _can_read(self, text: str) -> bool:
        """Say whether most of the text's letters are in known scripts, by bytes, since a wide letter says more."""
        letters = [letter for letter in text if letter.isalnum()]
        known = [letter for letter in letters if letter.isascii() or _script(letter) in self._known_scripts]
        return 2 * len("".join(known).encode()) > len("".join(letters).encode())

    @functools.cached_property
    def _known_scripts(self) -> set[str]:
        counts = Counter(_script(token[-1]) for token in self._tokenizer.get_vocab() if token)
        return {script for script, count in counts.items() if count >= FEWEST_TOKENS}


def _script(letter: str) -> str:
    """Return the first word of the letter's name in Unicode, such as LATIN or CJK."""
    return unicodedata.name(letter, "").partition(" ")[0]
