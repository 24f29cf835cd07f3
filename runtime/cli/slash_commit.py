"""/commit at a terminal."""

import asyncio
import termios

from rich.text import Text

from inhouse.hardware.errors import Problem
from inhouse.runtime.display.screen import calls
from inhouse.runtime.display.screen.asking import edited
from inhouse.runtime.display.terminal import inert, styled
from inhouse.runtime.repl.repl import Repl
from inhouse.runtime.session import committing

QUESTION = "Commit? [y]es, [e]dit the message, see the [d]iff, or [n]o:"


def commit(repl: Repl, message: str) -> None:
    """[MESSAGE] Commit the conversation's changes, once you agree"""
    terminal = repl.terminal
    with terminal.live(lambda: [Text("Drafting the commit. Ctrl-C stops it.", "dim")]):
        draft = repl.runner.run(committing.draft(repl.conversation, message))
    branch = repl.conversation.branch()
    message = draft.message
    _show(repl, draft, message)
    while (answer := _answer(repl)) not in ("n", "no"):
        if answer in ("e", "edit"):
            message = edited(message, "COMMIT_EDITMSG") or message
            _show(repl, draft, message)
        elif answer in ("d", "diff"):
            terminal.show(calls.diff(inert(draft.patch).splitlines(), None))
        elif answer in ("y", "yes"):
            try:
                report = committing.commit(repl.paths, branch, draft.fingerprint, message, at_terminal=True)
            except committing.DraftOutdated:
                raise
            except Problem as problem:  # The message is kept for another try, as after a mistyped passphrase.
                terminal.problem(problem)
            else:
                terminal.note(report, "green")
                return
        else:
            terminal.note("That is none of those.")
    terminal.note(committing.REFUSED)


def _show(repl: Repl, draft: committing.CommitDraft, message: str) -> None:
    terminal = repl.terminal
    terminal.show(
        [
            styled((f"? Commit to {draft.branch}", "bold yellow")),
            *terminal.indent(calls.GUTTER, [Text(line, "bold") for line in inert(message).split("\n")]),
            *terminal.indent("  ", [styled((line, "")) for line in draft.files]),
            *terminal.indent("  ", [styled((note, "yellow")) for note in draft.notes]),
        ]
    )


def _answer(repl: Repl) -> str:
    """Return the answer in lower case. What was typed before the question is none."""
    termios.tcflush(0, termios.TCIFLUSH)
    try:
        line = repl.runner.run(repl.box.answer(QUESTION))
    except asyncio.CancelledError:
        return "no"
    return "no" if line is None else line.lower()
