"""How slow work reports on itself, without knowing who is watching."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

Advance = Callable[[float], None]
"""A function that is told the share of the work that is done, from 0 to 1."""


class Progress(Protocol):
    def note(self, text: str) -> None: ...

    def step(self, title: str) -> AbstractContextManager[Advance]: ...
