"""The slash commands that go back in a conversation, or branch off from it."""

from inhouse.runtime.cli.commands.undo import show_undone
from inhouse.runtime.display.terminal import styled
from inhouse.runtime.repl.repl import Repl
from inhouse.runtime.session import rewinding


def rewind(repl: Repl, words: str) -> None:
    """[N] List the turns, or go back to before one"""
    terminal = repl.terminal
    branch = repl.conversation.branch()
    if not words:
        rows = rewinding.numbered(branch.turns).items()
        terminal.show([terminal.cut(styled((f"{number:>2}  ", "bold"), (task, ""))) for number, task in rows])
        terminal.note(rewinding.USAGE if rows else rewinding.NO_TURN, "dim")
        return
    done = rewinding.rewind_as_typed(repl.paths, branch, terminal.note, words)
    show_undone(terminal, done.undone)
    if done.fork:
        repl.conversation.go_on_in(done.fork)
        repl.status_line.used = 0
        repl.box.draft = done.task
        terminal.note(f"{rewinding.position(done.fork)} /resume has the one that you left.")


def fork(repl: Repl, _: str) -> None:
    """Go on in a copy of this conversation"""
    repl.conversation.go_on_in(rewinding.fork(repl.conversation.branch()))
    repl.terminal.note(f"{rewinding.FORKED} /resume has the original.")
