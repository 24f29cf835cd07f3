"""Telling a slash command from a task. The page has a few commands of its own, which only work its controls."""

from pathlib import Path

from inhouse.agent.extensions import slash
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.session.commands import COMMANDS
from inhouse.runtime.session.extensions import ExtensionLoader


def described(folder: Path, paths: Paths, settings: Settings) -> dict[str, str]:
    """Return what each command and each of the folder's skills does. This blocks."""
    skills = ExtensionLoader(folder, paths, settings, lambda _: None).commands()
    return COMMANDS | {skill.name: skill.about for skill in skills if skill.name not in COMMANDS}


def require_known(name: str, folder: Path, paths: Paths, settings: Settings) -> None:
    """Refuse a name that is no command. An MCP server's prompts have a colon, and are known only once it runs."""
    known = described(folder, paths, settings)
    if name not in known and ":" not in name:
        raise slash.unknown(name, known)
