"""The one thing that an engine does: continue tokens, under a constraint."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from inhouse.hardware.errors import Problem
from inhouse.models.profile import Sampling
from inhouse.serving.chat import Usage
from inhouse.serving.engines.image_tokens import Piece


@dataclass(frozen=True)
class Constraint:
    grammar: str
    """The grammar, in GBNF."""
    opener: str | None = None
    """The text at whose first character the grammar starts to apply.

    If it is None, the grammar applies to everything.
    """


@dataclass(frozen=True)
class Chunk:
    text: str
    ids: tuple[int, ...]
    usage: Usage = field(default_factory=Usage)
    """The usage so far, for a reader that stops here."""
    reading: tuple[int, int] | None = None
    """The progress in reading a long prompt, as in a Delta.

    Such a chunk comes before the first token, and has no text.
    """


@dataclass(frozen=True)
class End:
    usage: Usage
    cut_off: bool


class BrokeGrammar(Exception):
    """The token that completed the opener ran on into text that the grammar forbids."""


class Overloaded(Exception):
    """Requests that each fit the context have together outgrown it."""


class OutOfMemory(Problem):
    """The engine could not load its model for lack of memory."""


class UnsupportedBuild(Problem):
    """This build of the engine lacks an option that inhouse needs."""


class Engine(Protocol):
    @property
    def context(self) -> int: ...

    @property
    def sees(self) -> bool:
        """Whether the pieces that it tokenises may be images."""

    async def tokenize(self, pieces: Sequence[Piece]) -> list[int]:
        """Return the tokens of all `pieces`. An added token is recognised within a piece, never across two."""

    def generate(
        self,
        ids: Sequence[int],
        sampling: Sampling,
        max_tokens: int,
        constraint: Constraint | None = None,
        fixed: Sequence[int] = (),
    ) -> AsyncGenerator[Chunk | End]:
        """Continue `ids`, and yield Chunks and then one End. Closing the stream stops the engine.

        The token that ends the turn is left out.

        `fixed` has the lengths of the prompt's beginnings that other runs will send too, and so are worth saving.
        """
