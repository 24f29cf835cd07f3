"""Files of hooks, in the JSON that other agents read too."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from inhouse.agent.extensions.aliases import is_named
from inhouse.agent.permissions.files import settings_text
from inhouse.agent.permissions.shell import parse
from inhouse.hardware.errors import UsageProblem
from inhouse.serving.chat import Call

POINTS = (
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "Notification"),
    *("PostToolUse", "PostToolUseFailure", "Stop", "SubagentStop"),
)
OWN = "hooks.json"
SHARED = (".claude/settings.json", ".claude/settings.local.json")
"""Files that hold another agent's settings too. Only their hooks count."""
SCRIPTS = ".claude/hooks"
IN_THE_PROJECT = re.compile(r"PROJECT_DIR\}?[\"']?/|\bcd\s+[\"']?\$\{?\w*PROJECT_DIR")


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    type: str = "command"
    command: Annotated[str, Field(pattern=r"^[^\x00]*$")] = ""
    args: tuple[Annotated[str, Field(pattern=r"^[^\x00]*$")], ...] | None = None
    timeout: Annotated[float, Field(gt=0, le=86400)] = 60
    sandbox: bool | None = None
    only_notifies: bool = Field(False, alias="async")
    condition: str = Field("", alias="if")


class Group(BaseModel):
    model_config = ConfigDict(defer_build=True)

    matcher: str | None = None
    hooks: list[Entry]


@dataclass(frozen=True)
class Hook:
    point: str
    matcher: re.Pattern[str]
    entry: Entry
    folder: Path | None
    """To start it in, on the host. None for one that runs in the sandbox."""
    project: Path | None = None
    """Whose hook it is, if not the user's."""

    def suits(self, call: Call) -> bool:
        """By a condition such as Bash(git push *). One that cannot be told is taken to hold."""
        tool, _, pattern = self.entry.condition.removesuffix(")").replace(":*", "*").partition("(")
        if not (pattern and is_named(call.name, tool)):
            return not tool or is_named(call.name, tool)
        if call.name != "bash":
            return fnmatchcase(f"/{call.arguments.get('path', pattern)}", f"*{pattern.lstrip('./')}")
        script = parse(call.arguments["command"])
        texts = (" ".join(word or "" for word in words) for words in script.commands)
        return not script.is_plain or any(
            fnmatchcase(f"{text} ", f"{pattern} ") or text == pattern[:-2] for text in texts
        )


def shared_in(project: Path) -> list[Path]:
    return [project / name for name in SHARED if has_hooks(project / name)]


def has_hooks(file: Path) -> bool:
    try:
        return bool(_table(file))
    except (OSError, ValueError, RecursionError):
        return os.path.exists(file)


def digest(file: Path) -> str:
    """Of its hooks alone, since the other agent often rewrites the rest."""
    try:
        return hashlib.sha256(json.dumps(_table(file)).encode()).hexdigest()
    except (OSError, ValueError, RecursionError):
        return "unreadable"


def read(file: Path, project: Path | None, warn: Callable[[str], None]) -> list[Hook]:
    """A file that cannot be understood stops everything: going on without it could lift a block."""
    try:
        return list(_hooks(file, project, warn)) if os.path.exists(file) else []
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{' '.join(str(p + 1) if isinstance(p, int) else p for p in first['loc'])}: {first['msg']}"
    except re.error as error:
        fault = f"the matcher {error.pattern!r} is no regular expression ({error})"
    except (OSError, ValueError, RecursionError) as error:
        fault = str(error)
    raise UsageProblem(f"{file} cannot be used: {fault}.", "Mend it. docs/extending.md describes hooks.")


def _table(file: Path) -> Any:
    if not isinstance(whole := json.loads(settings_text(file).strip() or "{}"), dict):
        raise ValueError("it is not a JSON object")
    if whole.get("format", 1) != 1:
        raise ValueError("it has a format that this inhouse does not know")
    if misplaced := whole.keys() & POINTS:
        raise ValueError(f'{min(misplaced)} belongs inside "hooks"')
    return None if whole.get("disableAllHooks") else whole.get("hooks")


def _hooks(file: Path, project: Path | None, warn: Callable[[str], None]) -> Iterator[Hook]:
    table, unknown = _table(file), set[str]()
    points = TypeAdapter(dict[str, list[Group]]).validate_python(table) if table else {}
    for point, matcher, entry in ((p, g.matcher, e) for p, groups in points.items() for g in groups for e in g.hooks):
        if point not in POINTS or entry.type != "command":
            unknown.add(f"of the type {entry.type}" if point in POINTS else f"at {point}")
            continue
        if not entry.command.strip():
            raise ValueError(f"a hook at {point} has no command")
        # What lies in the project may be the agent's own work.
        is_fenced = bool(project or IN_THE_PROJECT.search(" ".join([entry.command, *(entry.args or ())])))
        folder = None if (is_fenced if entry.sandbox is None else entry.sandbox) else file.parent
        yield Hook(point, re.compile(matcher if matcher and matcher != "*" else ".*"), entry, folder, project)
    if unknown:
        warn(f"Of the hooks in {file}, inhouse runs none {' or '.join(sorted(unknown))}.")
