"""A model's tokens as bytes."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from llguidance import LLTokenizer, TokenizerWrapper

SPECIAL = b"\xff"
"""How llguidance marks a token that no text matches."""


@dataclass(frozen=True)
class Vocabulary:
    pieces: list[bytes]
    ends: list[int]
    """The tokens that end a turn."""
    encode: Callable[[str], list[int]]

    @cached_property
    def for_grammars(self) -> LLTokenizer:
        """Return a tokenizer for llguidance in which added tokens count as their text, as in llama.cpp.

        Otherwise a grammar would forbid `</think>` as a token.
        """
        return LLTokenizer(TokenizerWrapper(_AsText(self)), eos_token=self.ends)


class _AsText:
    bos_token_id = None

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._encode = vocabulary.encode
        self.eos_token_id = vocabulary.ends[0]
        self.tokens = list(vocabulary.pieces)
        for end in vocabulary.ends:
            self.tokens[end] = SPECIAL + self.tokens[end]
        self._of_byte = {piece[0]: token for token, piece in enumerate(self.tokens) if len(piece) == 1}

    def __call__(self, data: bytes) -> list[int]:
        """Tokenise `data`, byte by byte if the tokenizer would change it, as some do by putting a space before it."""
        ids = self._encode(data.decode(errors="replace"))
        if b"".join(self.tokens[token] for token in ids) == data:
            return ids
        return [self._of_byte[byte] for byte in data if byte in self._of_byte]


def of_folder(folder: Path) -> Vocabulary:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    ends = [tokenizer.eos_token_id]
    for file in filter(Path.exists, (folder / "generation_config.json", folder / "config.json")):
        named = json.loads(file.read_bytes()).get("eos_token_id")
        ends += named if isinstance(named, list) else [named]
    ends = [end for end in dict.fromkeys(ends) if end is not None]
    plain = LLTokenizer(tokenizer.backend_tokenizer.to_str(), eos_token=ends[0], slices=[])
    pieces = [plain.decode_bytes([token]) for token in range(plain.vocab_size)]
    for text, token in tokenizer.get_added_vocab().items():
        pieces[token] = text.encode()
    return Vocabulary(pieces, ends, lambda text: tokenizer.encode(text, add_special_tokens=False))
