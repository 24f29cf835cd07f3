"""Where a conversation stands between two turns, and forking it there."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.runtime.config.paths import Paths
from inhouse.runtime.session import history, session
from inhouse.runtime.session.history import SessionRecord


@dataclass(frozen=True)
class Branch:
    """A conversation's past. A fork is stored only with its first turn, so until then this is all there is of it."""

    name: str = field(default_factory=session.new_name)
    turns: Sequence[SessionRecord] = ()
    """The turns that the next one follows, the oldest first."""
    left: Sequence[SessionRecord] = ()
    """The turns that rewinding has left behind since the last one was taken."""

    @property
    def last(self) -> SessionRecord | None:
        return self.turns[-1] if self.turns else None

    @property
    def newest(self) -> SessionRecord | None:
        """The turn that was taken last, even if it has been left behind. It tells which folders are worked in."""
        return self.left[-1] if self.left else self.last

    @property
    def folder(self) -> Path | None:
        return self.newest.folder if self.newest else None

    @property
    def added(self) -> tuple[Path, ...]:
        """The folders that the user had added, as far as a turn tells."""
        return self.newest.added if self.newest else ()

    def with_left(self, paths: Paths) -> list[SessionRecord]:
        """Return the turns and all that rewinding has ever left behind, the oldest first.

        The latter still tell what became of the files: changes that were kept, undone or committed.
        """
        found = dict[str, SessionRecord]()
        waiting = [*self.turns, *self.left]
        while waiting:
            turn = waiting.pop()
            found[turn.start.session] = turn
            waiting += filter(None, (history.named(paths, name) for name in turn.start.left if name not in found))
        return sorted(found.values(), key=lambda turn: turn.began)

    def fork(self, count: int | None = None) -> "Branch":
        """Return a new conversation that has the first `count` turns of this one, or all of them."""
        kept = self.turns[:count]
        return Branch(turns=kept, left=[*self.turns[len(kept) :], *self.left])

    def refreshed(self, paths: Paths) -> "Branch":
        """Return the conversation with the turns that it has gained since."""
        turns = history.whole(paths, self.name)
        return Branch(self.name, turns) if turns else self
