"""The REPL's slash commands. Each is a function, whose docstring gives its arguments and its line of help."""

from collections.abc import Callable, Mapping
from datetime import datetime

from rich.text import Text

from inhouse.agent.extensions import slash
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.cli.arguments import choices
from inhouse.runtime.cli.commands import undo as undo_command
from inhouse.runtime.cli.slash_commit import commit
from inhouse.runtime.cli.slash_rewind import fork, rewind
from inhouse.runtime.display.screen.transcript import Transcript
from inhouse.runtime.display.terminal import styled
from inhouse.runtime.repl.repl import Repl
from inhouse.runtime.session import commands, history, rewinding, undoing
from inhouse.runtime.session.context_use import LEGEND, NOT_COUNTED, context_use
from inhouse.runtime.session.history import SessionRecord

LISTED = 10
NAME_COLUMNS = 24
KEYS = {
    "@file": "Name a file. Tab completes",
    "!command": "Run it yourself. The model sees the output, unless with !!",
    "Esc": "Interrupt the agent, and keep the conversation",
    "Ctrl-J": "A new line, as with Alt-Enter or a \\ before Enter",
    "Up, Ctrl-R": "Go back through what you typed, or search it",
    "Ctrl-O": "As /show",
    "Ctrl-V": "Paste an image",
    "Shift-Tab": "As /plan",
}
ARGUMENTS = {
    "undo": undoing.PAST_CONFLICTS,
    "redo": undoing.PAST_CONFLICTS,
    "diff": ("all",),
    "think": commands.EFFORTS,
    "check": ("off",),
    "jobs": ("open", "stop"),
    "memory": ("add", "search", "forget", "review"),
}


class ExitRepl(Exception):
    """The user has asked to end the conversation."""


def plan(repl: Repl, task: str) -> None:
    """[TASK] Have a plan approved first: for this task, or on and off"""
    if task:
        repl.say(task, plan=True)
    else:
        repl.plans = not repl.plans


def check(repl: Repl, command: str) -> None:
    """[CMD|off] Set the command that must pass for a turn to be done"""
    if command == "off":
        repl.check = None
    elif command:
        repl.check = command
    none = "There is no check. To set one, type for example: /check make test"
    repl.terminal.note(f"A turn is done only when this passes: {repl.check}" if repl.check else none)


def diff(repl: Repl, which: str) -> None:
    """[all] Show the latest turn's changes, or those of all turns"""
    note = repl.terminal.note
    found = undoing.asked_diff(repl.paths, repl.conversation.branch(), note, which)
    if found:
        undo_command.show_diff(repl.terminal, found)
    else:
        note(undoing.NO_CHANGES)


def undo(repl: Repl, how: str) -> None:
    """Take back the latest turn's changes. Again, for those before"""
    undone = undoing.undo_last(repl.paths, repl.turns(), repl.terminal.note, how)
    undo_command.show_undone(repl.terminal, undone)
    if undone.way_back:
        repl.terminal.note("/redo brings it back.", "dim")


def redo(repl: Repl, how: str) -> None:
    """Bring back the turn that was undone last"""
    undo_command.show_undone(repl.terminal, rewinding.redo_last(repl.paths, repl.turns(), repl.terminal.note, how))


def show(repl: Repl, _: str) -> None:
    """Unfold the last turn: all its thinking and output"""
    if repl.conversation.last:
        Transcript(repl.terminal, repl.paths.sessions, unfolded=True).replay(repl.conversation.last.events())
    else:
        repl.terminal.note("There has been no turn yet.")


def compact(repl: Repl, _: str) -> None:
    """Free the context, and keep a summary"""
    repl.conversation.compact()
    repl.status_line.used = 0
    repl.terminal.note("The next turn starts from a summary and the newest messages.")


def context(repl: Repl, _: str) -> None:
    """Show what fills the context"""
    parts = context_use(repl.paths, repl.conversation.last, repl.status_line.context, repl.terminal.note)
    repl.terminal.show([styled((f"{tokens:>9,}  ", "bold"), (name, "")) for name, tokens in parts.items()])
    repl.terminal.note(LEGEND if parts else NOT_COUNTED, "dim")


def think(repl: Repl, effort: str) -> None:
    """[EFFORT] Show or set how long the model may think"""
    repl.effort, said = commands.think(effort, repl.effort)
    repl.terminal.note(said)


def model(repl: Repl, name: str) -> None:
    """[NAME] List the models, or go on with another"""
    if name:
        repl.change(model=name)
    elif not repl.conversation.settings.endpoint:
        from inhouse.runtime.cli.commands.models import models

        models("list", None, as_json=False)
    hint = "" if name else " To change it, type: /model NAME"
    repl.terminal.note(f"The model is {repl.status_line.model}.{hint}", "bold")


def memory(repl: Repl, words: str) -> None:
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


def jobs(repl: Repl, words: str) -> None:
    """[open|stop N] List background jobs, open one's port to your browser, or stop it"""
    repl.terminal.note(repl.conversation.jobs.command(words))


def add_dir(repl: Repl, name: str) -> None:
    """[FOLDER] Let the agent work in another folder too"""
    repl.terminal.note(repl.conversation.add_folder(name))


def resume(repl: Repl, which: str) -> None:
    """[N|ID] List this folder's conversations, or go on with one"""
    earlier = conversations(repl)
    if which in earlier:
        repl.go_on_from(earlier[which])
    elif which.isdecimal() and len(which) <= len(str(LISTED)):  # It would pass for the end of an id.
        raise UsageProblem(f"There is no conversation {which}.", "/resume lists them.")
    elif which:
        record = history.find(repl.paths, which)
        if not record.belongs_to(repl.folder):
            raise UsageProblem(f"That conversation was held in {record.folder}.", "Start inhouse there.")
        repl.go_on_from(record)
    else:
        lines = (styled((f"{number:>2}  ", "bold"), (_about(record), "")) for number, record in earlier.items())
        repl.terminal.show(list(map(repl.terminal.cut, lines)))
        repl.terminal.note("To go on with one, type: /resume N" if earlier else "There is no other here.", "dim")


def new(repl: Repl, _: str) -> None:
    """Start a new conversation"""
    repl.go_on_from(None)
    repl.terminal.note("This is a new conversation. /resume has the last.")


def help(repl: Repl, _: str) -> None:
    """Show this"""
    rows = {f"/{name} {hint}": about for name, (hint, about) in described(repl).items()} | {"": ""} | KEYS
    width = min(max(map(len, rows)), NAME_COLUMNS)
    lines = (styled((f"  {name:{width}} ", "cyan"), (about, "")) if name else Text() for name, about in rows.items())
    repl.terminal.show(list(map(repl.terminal.cut, lines)))


def exit(repl: Repl, _: str) -> None:
    """Leave, as Ctrl-D does"""
    raise ExitRepl


SlashHandler = Callable[[Repl, str], None]
COMMANDS: dict[str, SlashHandler] = {
    each.__name__.replace("_", "-"): each
    for each in (
        *(plan, check, diff, commit, undo, redo, rewind, fork, show),
        *(compact, context, think, model, memory, jobs, add_dir, resume, new, help, exit),
    )
}
ALIASES = {"clear": "new", "quit": "exit"}


def described(repl: Repl) -> dict[str, tuple[str, str]]:
    """Return each command's arguments, and what it does."""
    parts = {name: (command.__doc__ or "").rpartition("] ") for name, command in COMMANDS.items()}
    own = {name: (hint + end.strip(), about) for name, (hint, end, about) in parts.items()}
    return own | {each.name: (each.hint, " ".join(each.about.split())) for each in repl.added if each.name not in own}


def arguments(repl: Repl, name: str) -> Mapping[str, str]:
    if name == "rewind":
        return rewinding.numbered(repl.turns())
    if name == "resume":
        return {number: _about(record) for number, record in conversations(repl).items()}
    return dict.fromkeys(choices.models() if name == "model" else ARGUMENTS.get(name, ()), "")


def run_command(repl: Repl, name: str, rest: str) -> None:
    """Run a slash command. Its name may be cut short, as long as only one command begins so."""
    known = list(described(repl))
    name = ALIASES.get(name, name) if name not in known else name
    meant = [name] if name in known else [each for each in known if each.startswith(name)]
    if len(meant) != 1:
        raise slash.unknown(name, known, meant[:3])
    if meant[0] in COMMANDS:
        commands.refuse_unread(meant[0], rest)
        COMMANDS[meant[0]](repl, rest)
    else:
        repl.say(f"/{meant[0]} {rest}".rstrip())


def conversations(repl: Repl) -> dict[str, SessionRecord]:
    """Return the first turn of each other conversation in this folder, by number. The latest is 1."""
    first: dict[str, SessionRecord] = {}
    for record in history.records(repl.paths):
        if record.belongs_to(repl.folder) and record.began <= first.get(record.conversation, record).began:
            first[record.conversation] = record
    present = repl.conversation
    first.pop(present.name or (present.last.conversation if present.last else ""), None)
    return {str(number): record for number, record in enumerate(list(first.values())[:LISTED], 1)}


def _about(record: SessionRecord) -> str:
    fork = "(fork) " if record.start.forked_from else ""
    task = " ".join(record.start.task[:200].split())
    return f"{datetime.fromisoformat(record.start.time):%d %b %H:%M}  {fork}{task}"
