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
    def __init__(self, backend: Backend, batch: int, checkpoints: int) -> None:
        self._backend = backend
        self._batch = batch
        self._ids: list[int] = []
        self._most_checkpoints = checkpoints
        self._checkpoints: dict[int, Any] = {}
        """The checkpoints, by how many tokens had been read."""
        self._parting = 0
        """Where the newest prompt parted from the one before."""
        self._rewinds = False
        """Whether the model can be rewound to any token. That is known once a checkpoint has been asked for."""

    def reuse(self, prompt: Sequence[int]) -> int:
        """Keep what the cache shares with `prompt`, and return its length.

        The last token is always read, to score the next.
        """
        shared = sum(takewhile(bool, map(int.__eq__, self._ids, prompt[:-1])))
        self._parting = shared
        if shared < len(self._ids):
            self._checkpoints = {length: kept for length, kept in self._checkpoints.items() if length <= shared}
            if not self._rewinds:
                shared = max(self._checkpoints, default=0)
            if shared:
                self._backend.rewind(shared, self._checkpoints.get(shared))
                del self._ids[shared:]
            else:
                self.clear()
        return shared

    def read_up_to_last(self, prompt: Sequence[int], fixed: Sequence[int] = ()) -> Iterator[None]:
        """Read the prompt but for its last token, yielding after each batch.

        A checkpoint at the end lets a reply be taken back. Others are made where the next prompt is likely to part from
        this one: at the lengths in `fixed`, and where this one parted from the last, if that had to be read again.
        """
        last = len(prompt) - 1
        stops = [] if self._rewinds else [stop for stop in (*fixed, self._parting) if len(self._ids) < stop < last]
        for stop in sorted({*stops, last}):
            while rest := prompt[len(self._ids) : stop][: self._batch]:
                self.read(rest)
                yield
            if self._ids:
                self._keep_checkpoint()

    def _keep_checkpoint(self) -> None:
        """Make a checkpoint. One from the middle gives way: the first are shared by most, and the last spare most."""
        if len(self._checkpoints) >= self._most_checkpoints and len(self._ids) not in self._checkpoints:
            del self._checkpoints[sorted(self._checkpoints)[len(self._checkpoints) // 2]]
        checkpoint = self._backend.checkpoint()
        self._rewinds = checkpoint is None
        if not self._rewinds:
            self._checkpoints[len(self._ids)] = checkpoint

    def read(self, ids: Sequence[int]) -> Logits:
        logits = self._backend.read(ids)
        self._ids += ids
        return logits

    def clear(self) -> None:
        self._backend.clear()
        self._ids = []
        self._checkpoints = {}
