"""Telling what is wrong with a call before it is run."""

import contextlib
import shlex

from inhouse.agent.aids import harm
from inhouse.agent.aids.situation import Situation
from inhouse.agent.text.file_names import named
from inhouse.agent.tools.edit import edited
from inhouse.agent.tools.write import rewritten
from inhouse.agent.workspace.files import ToolError
from inhouse.serving.chat import Call


def flaw_of(call: Call, situation: Situation) -> str:
    """Return what is wrong with a call, or nothing."""
    return _mix_up(call, situation) or _dry_run(call, situation)


def _mix_up(call: Call, situation: Situation) -> str:
    """Say why the call would change another file than the one that the task means."""
    command = call.arguments.get("command", "")
    path = call.arguments.get("path", "")
    for name in situation.spaced:
        with contextlib.suppress(ValueError):  # The shell will say what is wrong with the quotes.
            if name.split()[-1] in command and not any(name in word for word in shlex.split(command)):
                return f"The file is {shlex.quote(name)}. Write its whole name, in quotes."
    others = situation.changes.originals
    if situation.missing and (situation.writes_path(call.name) or command) and named(f"{path} {command}", others):
        return f"The task is about {situation.missing}, which does not exist. Leave other files alone, and say so."
    return ""


def _dry_run(call: Call, situation: Situation) -> str:
    """Try an edit or a write without writing anything, and return what would go wrong."""
    if call.name not in ("edit", "write"):
        return ""
    arguments = dict(call.arguments)
    path = arguments.pop("path", "")
    try:
        before = situation.workspace.read(path)
    except (ToolError, OSError, ValueError) as error:
        return "" if call.name == "write" else str(error)
    try:
        after = edited(before, **arguments) if call.name == "edit" else rewritten(before, **arguments)
    except ToolError as error:
        return str(error)
    if broken := harm.breakage(path, before, after):
        return broken
    if call.name == "write" and harm.loses_most(before, after):
        return f"That would drop most of {path}. Use edit."
    return ""
