"""The names that other agents give to our tools and their arguments, as users' hooks and sub-agents have them."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from inhouse.serving.chat import Call

TOOLS = {
    "read": ("Read", "LS"),
    "search": ("Grep", "Glob"),
    "find": ("Grep",),
    "edit": ("Edit", "MultiEdit"),
    "write": ("Write",),
    "bash": ("Bash",),
    "poll": ("BashOutput",),
    "todo": ("TodoWrite",),
    "ask": ("AskUserQuestion",),
    "skill": ("Skill",),
    "task": ("Task", "Agent"),
}
ARGUMENTS = {
    "read": {"path": "file_path", "line": "offset"},
    "edit": {"path": "file_path", "old": "old_string", "new": "new_string"},
    "write": {"path": "file_path"},
    "bash": {"background": "run_in_background"},
    "skill": {"name": "skill"},
    "task": {"agent": "subagent_type"},
}


def names_of(tool: str) -> tuple[str, ...]:
    """The usual one comes first."""
    return (*TOOLS.get(tool, [f"mcp__{tool}"] * ("__" in tool)), tool)


def is_named(tool: str, pattern: str) -> bool:
    """By a name, a glob or its server's name."""
    return any(fnmatchcase(name, pattern) or name.startswith(f"{pattern}__") for name in names_of(tool))


def usual_arguments(call: Call, root: Path) -> dict[str, Any]:
    names = ARGUMENTS.get(call.name, {})
    usual = {names.get(key, key): value for key, value in call.arguments.items()}
    return usual | ({"file_path": str(root / usual["file_path"])} if "path" in names else {})


def our_arguments(tool: str, usual: Mapping[str, Any]) -> dict[str, Any]:
    names = {theirs: ours for ours, theirs in ARGUMENTS.get(tool, {}).items()}
    return {names.get(key, key): value for key, value in usual.items()}
