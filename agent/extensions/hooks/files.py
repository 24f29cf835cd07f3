"""Files of hooks, in the JSON that other agents read too."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from inhouse.agent.extensions.hooks import matchers
from inhouse.agent.extensions.hooks.matchers import Matcher
from inhouse.agent.permissions.judge import acts_of
from inhouse.agent.rules import claude, typos
from inhouse.agent.rules.files import is_present, json_object, reading
from inhouse.agent.text.durations import timeout_seconds
from inhouse.agent.workspace.files import Workspace
from inhouse.models import shipped
from inhouse.serving.chat import Call

POINTS = (
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "Notification"),
    *("PostToolUse", "PostToolUseFailure", "Stop", "SubagentStop"),
)
OWN = "hooks.json"
SHARED = claude.SETTINGS
"""These files hold another agent's settings too."""
POINT_SIMILARITY = 0.85
"""Claude Code has points of its own with names near ours, such as SubagentStart."""
ANYWHERE = ("/**",)
"""The path in a condition may start anywhere. A hook that runs once too often does no harm."""
SCRIPTS = ".claude/hooks"
IN_THE_PROJECT = re.compile(r"PROJECT_DIR\}?[\"']?/|\bcd\s+[\"']?\$\{?\w*PROJECT_DIR")


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    type: str = "command"
    command: Annotated[str, Field(pattern=r"^[^\x00]*$")] = ""
    args: tuple[Annotated[str, Field(pattern=r"^[^\x00]*$")], ...] | None = None
    timeout: Annotated[float, Field(gt=0, allow_inf_nan=False), AfterValidator(timeout_seconds)] = 60
    sandbox: bool | None = None
    only_notifies: bool = Field(False, alias="async")
    condition: str = Field("", alias="if")

    @model_validator(mode="before")
    @classmethod
    def _check_spelling(cls, given: Any) -> Any:
        if isinstance(given, dict):
            typos.check_spelling(given, [field.alias or name for name, field in cls.model_fields.items()])
        return given


class Group(BaseModel):
    model_config = ConfigDict(defer_build=True)

    matcher: str | None = None
    hooks: list[Entry]


@dataclass(frozen=True)
class Hook:
    point: str
    matcher: Matcher
    entry: Entry
    folder: Path | None
    """The hook starts in this folder on the host. If it is None, the hook runs in the sandbox."""
    project: Path | None = None
    """The hook belongs to this project, or to the user if it is None."""
    is_imposed: bool = False
    """The hook is the organisation's, so it judges a call last, and gets none of the user's variables."""

    def applies_to(self, call: Call, workspace: Workspace) -> bool:
        """Say whether the call meets its condition, such as Bash(git push *). One that cannot be told is met."""
        if not self.entry.condition.strip():
            return True
        rule = claude.translate(self.entry.condition, "ask", ANYWHERE)
        home = str(workspace.policy.home)
        return rule.matches_tool(call.name) and any(
            not act.is_plain or rule.matches(act, "/", home) or rule.may_match_words(act.words or ())
            for act in acts_of(workspace, call)
        )


def shared_in(project: Path) -> list[Path]:
    """Return the project's files of Claude Code's settings that have hooks."""
    return list(filter(has_hooks, claude.files_in(project)))


def has_hooks(file: Path) -> bool:
    """Say whether a file has hooks. One that cannot be read may have."""
    try:
        return bool(_table(file))
    except (OSError, ValueError, RecursionError):
        return is_present(file)


def digest(file: Path) -> str:
    """Return a hash of a file's hooks alone, since the other agent often rewrites the rest."""
    try:
        return hashlib.sha256(json.dumps(_table(file)).encode()).hexdigest()
    except (OSError, ValueError, RecursionError):
        return "unreadable"


def read(file: Path, project: Path | None, warn: Callable[[str], None]) -> list[Hook]:
    """Read a file's hooks. One that cannot be understood stops everything: going on could lift a block."""
    with reading(file, f"{shipped.MANUAL}/extending.md describes hooks."):
        return list(_hooks(file, project, warn)) if is_present(file) else []


def _table(file: Path) -> Any:
    """Return the value of a file's "hooks" key, or None if it has none or turns them off."""
    whole = json_object(file)
    if whole.get("format", 1) != 1:
        raise ValueError("it has a format that this inhouse does not know")
    if misplaced := [key for key in whole if _point(key) in POINTS]:
        raise ValueError(f'{misplaced[0]} belongs inside "hooks"')
    typos.check_spelling(whole, ["hooks"])
    return None if whole.get("disableAllHooks") is True else whole.get("hooks")


def _point(name: str) -> str:
    """Return the point that a name stands for in any case and with any separators, or else the name."""
    letters = "".join(filter(str.isalpha, name)).lower()
    return next((point for point in POINTS if point.lower() == letters), name)


def _hooks(file: Path, project: Path | None, warn: Callable[[str], None]) -> Iterator[Hook]:
    """Yield a file's hooks, and warn once of all the kinds that inhouse does not run."""
    table = _table(file)
    unknown: set[str] = set()
    points = TypeAdapter(dict[str, list[Group]]).validate_python(table) if table else {}
    typos.check_spelling(map(_point, points), POINTS, POINT_SIMILARITY)
    listed = ((_point(name), group, entry) for name in points for group in points[name] for entry in group.hooks)
    for point, group, entry in listed:
        kind = entry.type.strip().lower()
        typos.check_spelling([kind], ["command"])
        if point not in POINTS or kind != "command":
            unknown.add(f"of the type {kind}" if point in POINTS else f"at {point}")
            continue
        if not entry.command.strip():
            raise ValueError(f"a hook at {point} has no command")
        text = typos.check_visible(" ".join([entry.command, *(entry.args or ())]), allowed="\t\r\n")
        if entry.condition.strip():
            claude.translate(entry.condition, "ask", ANYWHERE)
        # What lies in the project may be the agent's own work.
        is_sandboxed = bool(project or IN_THE_PROJECT.search(text))
        if entry.sandbox is not None:
            is_sandboxed = entry.sandbox
        folder = None if is_sandboxed else file.parent
        yield Hook(point, matchers.parse(group.matcher or "", point), entry, folder, project)
    if unknown:
        warn(f"Of the hooks in {file}, inhouse runs none {' or '.join(sorted(unknown))}.")
