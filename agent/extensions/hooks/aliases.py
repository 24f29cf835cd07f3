"""The names that other agents give to our tools' arguments, as users' hooks have them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inhouse.serving.chat import Call

ARGUMENTS = {
    "read": {"path": "file_path"},
    "edit": {"path": "file_path", "old": "old_string", "new": "new_string"},
    "write": {"path": "file_path"},
    "bash": {"background": "run_in_background"},
    "skill": {"name": "skill"},
    "task": {"agent": "subagent_type"},
}


def usual_arguments(call: Call, root: Path) -> dict[str, Any]:
    """Return a call's arguments under the names that hooks know, with its path made absolute."""
    names = ARGUMENTS.get(call.name, {})
    usual = {names.get(key, key): value for key, value in call.arguments.items()}
    if "path" in names:
        usual["file_path"] = str(root / usual["file_path"])
    return usual


def our_arguments(tool: str, usual: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that a hook gives under our own names."""
    names = {theirs: ours for ours, theirs in ARGUMENTS.get(tool, {}).items()}
    return {names.get(key, key): value for key, value in usual.items()}
