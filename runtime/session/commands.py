"""The slash commands that act on a conversation and answer in plain text, for an editor and for the console."""

from collections.abc import Sequence

from inhouse.runtime.config.paths import Paths
from inhouse.runtime.session import rewinding, undoing
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.history import SessionRecord

COMMANDS = {
    "undo": "Take back the last turn's changes",
    "redo": "Bring back the turn that was last undone",
    "compact": "Go on from a summary of the conversation",
}


def run(name: str, rest: str, paths: Paths, turns: Sequence[SessionRecord], conversation: Conversation | None) -> str:
    """Carry out one of COMMANDS, and return what to tell the user. This blocks."""
    if name in ("undo", "redo"):
        notes = list[str]()
        act = undoing.undo_last if name == "undo" else rewinding.redo_last
        done = act(paths, turns, notes.append, rest)
        return "\n".join([*notes, *done.files, done.summary, *done.remarks])
    if not turns:
        return "There is nothing to compact yet."
    if not conversation:
        return "Send a message first: the conversation is not loaded yet."
    conversation.compact()
    return "The next turn goes on from a summary."
