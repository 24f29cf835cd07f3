"""The slash commands that go back in a conversation, or branch off from it."""

from inhouse.agent.text.clipping import one_line
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.cli.commands.undo import show_undone
from inhouse.runtime.display.terminal import styled
from inhouse.runtime.repl.repl import Repl
from inhouse.runtime.session import rewinding
from inhouse.runtime.session.undoing import PAST_CONFLICTS

PARTS = ("files", "conversation")
USAGE = "To go back to before a turn, type: /rewind N. Add files or conversation to take back only that."
NO_TURN = "There has been no turn yet."


def rewind(repl: Repl, words: str) -> None:
    """[N] List the turns, or go back to before one"""
    terminal = repl.terminal
    turns = repl.turns()
    if not (words and turns):
        rows = turns_by_number(repl).items()
        terminal.show([terminal.cut(styled((f"{number:>2}  ", "bold"), (task, ""))) for number, task in rows])
        terminal.note(USAGE if turns else NO_TURN, "dim")
        return
    number, *options = words.split()
    if number not in turns_by_number(repl):
        raise UsageProblem(f"There is no turn {number}.", "/rewind lists them.")
    if unknown := [word for word in options if word not in (*PARTS, *PAST_CONFLICTS)]:
        raise UsageProblem(f"/rewind does not take {unknown[0]!r}.", USAGE)
    parts = [word for word in options if word in PARTS] or list(PARTS)
    index = int(number) - 1

    if "files" in parts:
        on_conflict = next((word for word in options if word in PAST_CONFLICTS), "stop")
        undone = rewinding.undo_turns(repl.paths, turns[index:], terminal.note, on_conflict)
        show_undone(terminal, undone)
        if undone.verdict == "stopped":
            terminal.note(f"/rewind {words} skip undoes the rest, and /rewind {words} overwrite undoes these too.")
            return
    if "conversation" in parts:
        repl.conversation.fork(turns[index - 1] if index else None)
        repl.status_line.used = 0
        repl.box.draft = turns[index].start.task
        terminal.note(f"The conversation is as it was before turn {number}. /resume has the one that you left.")


def fork(repl: Repl, _: str) -> None:
    """Go on in a copy of this conversation"""
    if not repl.conversation.last:
        repl.terminal.note(NO_TURN)
        return
    repl.conversation.fork(repl.conversation.last)
    repl.terminal.note("This is now a copy of the conversation, in the same folder. /resume has the original.")


def turns_by_number(repl: Repl) -> dict[str, str]:
    return {str(number): one_line(turn.start.task, 200) for number, turn in enumerate(repl.turns(), 1)}
