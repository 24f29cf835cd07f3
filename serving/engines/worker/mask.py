"""Holding a reply to a grammar with Outlines, from its first token or from where an opener appears."""

import llguidance
import numpy as np
from outlines.backends.llguidance import LLGuidanceLogitsProcessor

from inhouse.serving.engines.worker.cache import Logits
from inhouse.serving.engines.worker.vocabulary import Vocabulary

OVERRUN = "Unexpected empty grammar stack after the opener"
"""The error for a token that runs past the opener into forbidden text. The client knows it by llama-server's words."""


class Mask:
    """Rules out the tokens that a grammar forbids.

    It raises ValueError where Outlines would warn and go on unconstrained.
    """

    def __init__(self, vocabulary: Vocabulary, grammar: str, opener: str) -> None:
        self._vocabulary = vocabulary
        self._opener = opener.encode()
        self._free: bytes | None = b"" if opener else None
        """The end of the text so far, until the grammar holds."""
        self._tokenizer = vocabulary.for_grammars
        # Every back end's scores come as NumPy's, since Outlines' mask for MLX works only on Metal.
        self._outlines = LLGuidanceLogitsProcessor(llguidance.grammar_from("gbnf", grammar), self._tokenizer, "numpy")
        self._outlines._setup(1)
        self._matcher = self._outlines.ll_matchers[0]
        self._check()

    def apply(self, logits: Logits) -> None:
        if self._free is None:
            self._outlines._bias_logits(np.zeros((1, 1)), logits[None])
            self._check()

    def advance(self, token: int) -> None:
        if self._free is None:
            self._matcher.consume_token(token)
            self._check()
            return
        text = self._free + self._vocabulary.pieces[token]
        _, opened, rest = text.partition(self._opener)
        self._free = None if opened else text[-len(self._opener) :]
        if opened and not self._matcher.consume_tokens(self._tokenizer.tokenize_bytes(opened + rest)):
            raise ValueError(OVERRUN)

    def _check(self) -> None:
        if self._matcher.is_error():
            raise ValueError(f"The grammar failed: {self._matcher.get_error()[:300]}")
