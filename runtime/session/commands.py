"""The slash commands that act on a conversation and answer in plain text, for an editor and for the console."""

from collections.abc import Sequence
from typing import cast, get_args

from inhouse.hardware.errors import UsageProblem
from inhouse.models.profile import Effort
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import lock_refusal, locked
from inhouse.runtime.session import rewinding, undoing
from inhouse.runtime.session.context_use import LEGEND, NOT_COUNTED, context_use
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.history import SessionRecord
from inhouse.runtime.session.jobs import Jobs

COMMANDS = {
    "undo": "Take back the last turn's changes",
    "redo": "Bring back the turn that was last undone",
    "compact": "Go on from a summary of the conversation",
    "context": "Show what fills the context",
    "jobs": "List background jobs, or with open N or stop N, open one's port to your browser or stop it",
    "add-dir": "Let the agent work in another folder too",
}
WITHOUT_ARGUMENTS = ("compact", "context", "exit", "fork", "new", "show")
EFFORTS = get_args(Effort)


def run(name: str, rest: str, paths: Paths, turns: Sequence[SessionRecord], conversation: Conversation | None) -> str:
    """Carry out one of COMMANDS, and return what to tell the user. This blocks.

    The hosted conversation carries out add-dir, since it may have to be loaded for that.
    """
    if name == "jobs":
        return (conversation.jobs if conversation else Jobs(lambda _: None)).command(rest)
    if name in ("undo", "redo"):
        notes = list[str]()
        act = undoing.undo_last if name == "undo" else rewinding.redo_last
        done = act(paths, turns, notes.append, rest)
        return "\n".join([*notes, *done.lines])
    if name == "context":
        return _context(paths, turns, conversation.context if conversation else None)
    if not turns:
        return "There is nothing to compact yet."
    if not conversation:
        return "Send a message first: the conversation is not loaded yet."
    conversation.compact()
    return "The next turn goes on from a summary."


def think(typed: str, effort: Effort) -> tuple[Effort, str]:
    """Return the effort of thinking after /think, given what was typed after that, and what to tell the user."""
    if typed and typed not in EFFORTS:
        raise UsageProblem(f"/think does not take {typed!r}.", f"It takes: {', '.join(EFFORTS)}")
    if typed not in ("", effort) and "think" in locked():
        raise lock_refusal("think", "Go on with that effort")
    effort = cast(Effort, typed or effort)
    return effort, f"The effort of thinking is {effort}."


def refuse_unread(name: str, rest: str) -> None:
    """Refuse words after a command that would ignore them."""
    if rest and name in WITHOUT_ARGUMENTS:
        raise UsageProblem(f"/{name} takes nothing after it.", f"Type only: /{name}")


def during_a_turn(name: str) -> UsageProblem:
    """Return the error for a command that has to wait until the turn has ended."""
    return UsageProblem(f"/{name} cannot be used during a turn.", "Wait for it to end, or stop it.")


def _context(paths: Paths, turns: Sequence[SessionRecord], size: int | None) -> str:
    notes = list[str]()
    parts = context_use(paths, turns[-1] if turns else None, size, notes.append)
    rows = [f"{tokens:>7,}  {part}" for part, tokens in parts.items()]
    return "\n".join([*notes, *rows, LEGEND if parts else NOT_COUNTED])
