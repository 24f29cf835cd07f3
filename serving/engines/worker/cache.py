"""Keeping a model's cache from one request to the next."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from inhouse.serving.engines.worker.vocabulary import Vocabulary

Logits = NDArray[np.float32]


class Backend(Protocol):
    vocabulary: Vocabulary

    def read(self, ids: Sequence[int]) -> Logits:
        """Adds `ids` to the cache, and scores the token that follows."""

    def checkpoint(self) -> Any:
        """A copy of what cannot be wound back, such as a recurrent state. None if the model has no such thing."""

    def rewind(self, length: int, checkpoint: Any) -> None:
        """Keeps the first `length` tokens, for which `checkpoint` was made if the model needs one."""

    def clear(self) -> None: ...


class Cache:
    def __init__(self, backend: Backend, batch: int) -> None:
        self._backend, self._batch = backend, batch
        self._ids: list[int] = []
        self._mark, self._checkpoint = 0, None
        self._rewinds = False
        """Freely, which is known once a checkpoint has been asked for."""

    def reuse(self, prompt: Sequence[int]) -> int:
        """Keeps as much as it can of `prompt` but for the last token, which has to be read to score the next."""
        shared = sum(takewhile(bool, map(int.__eq__, self._ids, prompt[:-1])))
        if shared < len(self._ids):
            if not self._rewinds:
                shared = self._mark * (self._mark <= shared)
            if shared:
                self._backend.rewind(shared, self._checkpoint)
                del self._ids[shared:]
            else:
                self.clear()
        return shared

    def read_up_to_last(self, prompt: Sequence[int]) -> Iterator[None]:
        """Pauses after each batch. The checkpoint at the end lets a reply be taken back."""
        while rest := prompt[len(self._ids) : -1][: self._batch]:
            self.read(rest)
            yield
        if self._ids:
            self._mark, self._checkpoint = len(self._ids), self._backend.checkpoint()
            self._rewinds = self._checkpoint is None

    def read(self, ids: Sequence[int]) -> Logits:
        logits = self._backend.read(ids)
        self._ids += ids
        return logits

    def clear(self) -> None:
        self._backend.clear()
        self._ids, self._mark, self._checkpoint = [], 0, None
