"""What a folder like /etc/inhouse puts in force, read as a run would read it. See docs/fleet.md."""

import json
import stat
from collections.abc import Callable
from pathlib import Path

from inhouse.agent.extensions.documents import DocumentReader
from inhouse.agent.extensions.hooks import files as hook_files
from inhouse.agent.extensions.instructions import IMPOSED, imposed_instructions
from inhouse.agent.rules import files as permission_files
from inhouse.agent.workspace.files import Workspace
from inhouse.runtime.config import settings
from inhouse.runtime.mcp_client import listed
from inhouse.runtime.session import extension_files

NOT_READ = "not read"
UNPROTECTED = "others than root can change"
READ = {
    *(settings.LOCKED.name, "permissions.toml", "permissions.d", hook_files.OWN, listed.FILE),
    *(*IMPOSED, "skills", "commands", "agents"),
}


def described(folder: Path, warn: Callable[[str], None]) -> dict[str, list[str]]:
    """Return the parts of a policy by their kind. Raise a Problem if it cannot be read or is wrong."""
    if not permission_files.is_present(folder):
        return {}
    with permission_files.reading(folder, extension_files.MANUAL):
        unread = sorted({entry.name for entry in folder.iterdir()} - READ)
    nowhere = Path("/nonexistent")
    reader = DocumentReader(Workspace(nowhere), nowhere, warn, folder)
    locks = settings.shown_locks(folder / settings.LOCKED.name)
    instructions = imposed_instructions(reader)
    parts = {
        "settings": [
            f"{key} {'<=' if key in settings.LIMITS else '='} {json.dumps(value, ensure_ascii=False)}"
            for key, value in locks.items()
        ],
        "permissions": [
            f"{file.relative_to(folder)} (rules: {len(permission_files.read(file).rule)})"
            for file in permission_files.files_in(folder)
        ],
        "instructions": [title.removeprefix(f"{folder}/") for title in instructions],
        "skills": [each.name for each in extension_files.skills(reader, None)],
        "sub-agents": [each.name for each in extension_files.agents(reader, None)],
        "hooks": [hook.point for hook in hook_files.read(folder / hook_files.OWN, None, warn)],
        "MCP servers": [
            f"{name} (disabled)" if entry.is_disabled else name for name, entry in listed.imposed(folder).items()
        ],
        NOT_READ: [name for name in unread if str(folder / name) not in instructions],
    }
    return {kind: names for kind, names in parts.items() if names}


def unprotected(folder: Path) -> list[str]:
    """Return the parts of a policy that root does not own, or that its group or anyone may write to."""
    statuses = {path: path.stat() for path in (folder, *sorted(folder.rglob("*"))) if path.exists()}
    return [str(path) for path, each in statuses.items() if each.st_uid or each.st_mode & (stat.S_IWGRP | stat.S_IWOTH)]
