"""Telling what is wrong with a call before it is run."""

import contextlib
import shlex
from dataclasses import dataclass

from inhouse.agent.aids import ground, harm
from inhouse.agent.aids.situation import Situation
from inhouse.agent.text.file_names import named
from inhouse.agent.tools.edit import edited
from inhouse.agent.tools.editing.matching import NoMatch, SeveralMatches
from inhouse.agent.tools.write import rewritten
from inhouse.agent.workspace.files import ToolError
from inhouse.models.profile import Aid
from inhouse.serving.chat import Call, Tool


@dataclass(frozen=True)
class Flaw:
    reason: str
    better: Tool | None = None
    """A narrower tool that cannot go wrong in this way."""


def flaw_of(call: Call, situation: Situation) -> Flaw | None:
    path = call.arguments.get("path", "")
    if situation.writes_path(call.name) and situation.guards(path):
        return Flaw(f"{path} is part of the check. Leave it as it is, and fix the code that it tests.")
    steers = Aid.STEER in situation.aids
    mix_up = _mix_up(call, situation) if steers else ""
    if mix_up:
        return Flaw(mix_up)
    flaw = _dry_run(call, path, situation)
    if flaw and flaw.better and Aid.GROUND in situation.aids:
        return flaw
    return Flaw(flaw.reason) if flaw and steers and situation.writes_path(call.name) else None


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


def _dry_run(call: Call, path: str, situation: Situation) -> Flaw | None:
    """Try a read, an edit or a write without writing anything, and return what would go wrong."""
    if call.name not in ("read", "edit", "write"):
        return None
    try:
        before = situation.workspace.read(path)
    except (ToolError, OSError, ValueError) as error:
        near = call.name == "read" and "not exist" in str(error)
        better = ground.read_of(path, situation.changes.originals) if near else None
        return None if call.name == "write" else Flaw(str(error), better)
    if call.name == "read":
        return None
    arguments = {key: value for key, value in call.arguments.items() if key != "path"}
    try:
        after = edited(before, **arguments) if call.name == "edit" else rewritten(before, **arguments)
    except (NoMatch, SeveralMatches) as error:
        return Flaw(str(error), ground.edit_of(path, before, call.arguments["old"]))
    except ToolError as error:
        return Flaw(str(error))
    if Aid.STEER not in situation.aids:
        return None
    if broken := harm.breakage(path, before, after):
        return Flaw(broken)
    if call.name == "write" and harm.loses_most(before, after):
        return Flaw(f"That would drop most of {path}. Use edit.", ground.narrowed("edit", path={"const": path}))
    return None
