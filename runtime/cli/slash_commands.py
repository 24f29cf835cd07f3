"""The conversation's own commands. Each is a function, whose docstring gives its arguments and its line of help."""

import difflib
from collections.abc import Callable, Mapping
from datetime import datetime

from rich.text import Text

from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.cli.arguments import choices
from inhouse.runtime.cli.commands import undo as undo_command
from inhouse.runtime.display.screen.transcript import Transcript
from inhouse.runtime.display.terminal import styled
from inhouse.runtime.repl.repl import Repl
from inhouse.runtime.session import history, undoing
from inhouse.runtime.session.history import SessionRecord

LISTED = 10
KEYS = {
    "@file": "Name a file. Tab completes",
    "!command": "Run it yourself. The model sees the output, unless with !!",
    "Esc": "Interrupt the agent, and keep the conversation",
    "Ctrl-J": "A new line, as with Alt-Enter or a \\ before Enter",
    "Up, Ctrl-R": "Go back through what you typed, or search it",
    "Ctrl-O": "As /show",
    "Shift-Tab": "As /plan",
}
ARGUMENTS = {
    "undo": undoing.PAST_CONFLICTS,
    "check": ("off",),
    "memory": ("add", "search", "forget", "review"),
}


class Leave(Exception):
    pass


def plan(seat: Repl, task: str) -> None:
    """[TASK] Have a plan approved first: for this task, or on and off"""
    if task:
        seat.say(task, plan=True)
    else:
        seat.plans = not seat.plans


def check(seat: Repl, command: str) -> None:
    """[CMD|off] Set the command that must pass for a turn to be done"""
    seat.check = None if command == "off" else command or seat.check
    none = "There is no check. To set one, type for example: /check make test"
    seat.terminal.note(f"A turn is done only when this passes: {seat.check}" if seat.check else none)


def diff(seat: Repl, _: str) -> None:
    """Show the latest turn's changes"""
    if turn := undoing.last_change(seat.paths, seat.turns(), seat.terminal.note):
        undo_command.show_diff(seat.terminal, undoing.diff(seat.paths, turn, seat.terminal.note))
    else:
        seat.terminal.note(undoing.NO_CHANGES)


def undo(seat: Repl, how: str) -> None:
    """Take those back. Again, for the turn before"""
    undone = undoing.undo_last(seat.paths, seat.turns(), seat.terminal.note, how)
    undo_command.show_undone(seat.terminal, undone)
    if undone.way_back:
        seat.terminal.note(f"To have it back: !{undone.way_back}", "dim")


def show(seat: Repl, _: str) -> None:
    """Unfold the last turn: all its thinking and output"""
    if seat.talk.last:
        Transcript(seat.terminal, seat.paths.sessions, unfolded=True).replay(seat.talk.last.events())
    else:
        seat.terminal.note("There has been no turn yet.")


def compact(seat: Repl, _: str) -> None:
    """Free the context, and keep a summary"""
    seat.talk.compact()
    seat.gauge.used = 0
    seat.terminal.note("The next turn starts from a summary of the earlier ones.")


def model(seat: Repl, name: str) -> None:
    """[NAME] List the models, or go on with another"""
    if name:
        seat.change(model=name)
    elif not seat.talk.settings.endpoint:
        from inhouse.runtime.cli.commands.models import models

        models("list", None, as_json=False)
    seat.terminal.note(f"The model is {seat.gauge.model}.{' To change it, type: /model NAME' * (not name)}", "bold")


def memory(seat: Repl, words: str) -> None:
    """[ACTION] List what is remembered, or add, search, forget or review"""
    from inhouse.runtime.cli.commands import memory

    match words.split(maxsplit=1):
        case [] | ["list"]:
            memory.list_all(False, None)
        case ["add", text]:
            memory.add(text, "fact", None, [], "", None)
        case ["search", query]:
            memory.search(query, 5, False, None)
        case ["forget", name]:
            memory.forget(name, None)
        case ["review"]:
            memory.review([], [], None)
        case _:
            raise UsageProblem("That is not a use of /memory.", "It takes: add TEXT, search QUERY, forget ID or review")


def resume(seat: Repl, which: str) -> None:
    """[N|ID] List this folder's conversations, or go on with one"""
    earlier = conversations(seat)
    if which in earlier:
        seat.go_on_from(earlier[which])
    elif which.isdecimal() and len(which) <= len(str(LISTED)):  # It would pass for the end of an id.
        raise UsageProblem(f"There is no conversation {which}.", "/resume lists them.")
    elif which:
        if not (record := history.find(seat.paths, which)).belongs_to(seat.folder):
            raise UsageProblem(f"That conversation was held in {record.folder}.", "Start inhouse there.")
        seat.go_on_from(record)
    else:
        lines = (styled((f"{number:>2}  ", "bold"), (_about(record), "")) for number, record in earlier.items())
        seat.terminal.show(list(map(seat.terminal.cut, lines)))
        seat.terminal.note("To go on with one, type: /resume N" if earlier else "There is no other here.", "dim")


def new(seat: Repl, _: str) -> None:
    """Start a new conversation"""
    seat.go_on_from(None)
    seat.terminal.note("This is a new conversation. /resume has the last.")


def help(seat: Repl, _: str) -> None:
    """Show this"""
    rows = {f"/{name} {hint}": about for name, (hint, about) in described(seat).items()} | {"": ""} | KEYS
    lines = (styled((f"  {name:18} ", "cyan"), (about, "")) if name else Text() for name, about in rows.items())
    seat.terminal.show(list(map(seat.terminal.cut, lines)))


def exit(seat: Repl, _: str) -> None:
    """Leave, as Ctrl-D does"""
    raise Leave


Command = Callable[[Repl, str], None]
COMMANDS: dict[str, Command] = {
    each.__name__: each for each in (plan, check, diff, undo, show, compact, model, memory, resume, new, help, exit)
}
ALIASES = {"clear": "new", "quit": "exit"}


def described(seat: Repl) -> dict[str, tuple[str, str]]:
    """Each command's arguments, and what it does."""
    parts = {name: (command.__doc__ or "").rpartition("] ") for name, command in COMMANDS.items()}
    own = {name: (hint + end.strip(), about) for name, (hint, end, about) in parts.items()}
    return own | {each.name: (each.hint, " ".join(each.about.split())) for each in seat.added if each.name not in own}


def arguments(seat: Repl, name: str) -> Mapping[str, str]:
    if name == "resume":
        return {number: _about(record) for number, record in conversations(seat).items()}
    return dict.fromkeys(choices.models() if name == "model" else ARGUMENTS.get(name, ()), "")


def carry_out(seat: Repl, name: str, rest: str) -> None:
    """`name` may be cut short, as long as it is clear."""
    known = list(described(seat))
    name = ALIASES.get(name, name) if name not in known else name
    meant = [name] if name in known else [each for each in known if each.startswith(name)]
    if len(meant) != 1:
        near = " or ".join(f"/{each}" for each in meant[:3] or difflib.get_close_matches(name, known, n=1))
        raise UsageProblem(f"/{name} is not a command.", f"Did you mean {near}?" if near else "/help lists them.")
    if meant[0] in COMMANDS:
        COMMANDS[meant[0]](seat, rest)
    else:
        seat.say(f"/{meant[0]} {rest}".rstrip())


def conversations(seat: Repl) -> dict[str, SessionRecord]:
    """The first turn of each of the others, by its number. The latest is 1."""
    first: dict[str, SessionRecord] = {}
    for record in history.records(seat.paths):
        if record.belongs_to(seat.folder) and record.began <= first.get(record.conversation, record).began:
            first[record.conversation] = record
    first.pop(seat.talk.last.conversation if seat.talk.last else "", None)
    return {str(number): record for number, record in enumerate(list(first.values())[:LISTED], 1)}


def _about(record: SessionRecord) -> str:
    return f"{datetime.fromisoformat(record.start.time):%d %b %H:%M}  {' '.join(record.start.task[:200].split())}"
