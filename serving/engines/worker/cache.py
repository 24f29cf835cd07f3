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
        """Add `ids` to the cache, and return the scores for the token that follows."""

    def checkpoint(self) -> Any:
        """Return a copy of what cannot be rewound, such as a recurrent state, or None if there is nothing."""

    def rewind(self, length: int, checkpoint: Any) -> None:
        """Keep only the first `length` tokens, for which `checkpoint` was made if the model needs one."""

    def clear(self) -> None: ...


class Cache:
    def __init__(self, backend: Backend, batch: int) -> None:
        self._backend = backend
        self._batch = batch
        self._ids: list[int] = []
        self._checkpoint_length = 0
        self._checkpoint = None
        self._rewinds = False
        """Whether the model can be rewound to any token. That is known once a checkpoint has been asked for."""

    def reuse(self, prompt: Sequence[int]) -> int:
        """Keep what the cache shares with `prompt`, and return its length.

        The last token is always read, to score the next.
        """
        shared = sum(takewhile(bool, map(int.__eq__, self._ids, prompt[:-1])))
        if shared < len(self._ids):
            if not self._rewinds:
                shared = self._checkpoint_length if self._checkpoint_length <= shared else 0
            if shared:
                self._backend.rewind(shared, self._checkpoint)
                del self._ids[shared:]
            else:
                self.clear()
        return shared

    def read_up_to_last(self, prompt: Sequence[int]) -> Iterator[None]:
        """Read the prompt but for its last token, yielding after each batch.

        The checkpoint at the end lets a reply be taken back.
        """
        while rest := prompt[len(self._ids) : -1][: self._batch]:
            self.read(rest)
            yield
        if self._ids:
            self._checkpoint_length = len(self._ids)
            self._checkpoint = self._backend.checkpoint()
            self._rewinds = self._checkpoint is None

    def read(self, ids: Sequence[int]) -> Logits:
        logits = self._backend.read(ids)
        self._ids += ids
        return logits

    def clear(self) -> None:
        self._backend.clear()
        self._ids = []
        self._checkpoint_length = 0
        self._checkpoint = None
