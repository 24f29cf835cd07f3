"""Where inhouse keeps things: under INHOUSE_HOME, or else where the platform expects them."""

import contextlib
import os
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs

from inhouse.agent.workspace.locks import key_of
from inhouse.hardware.errors import UsageProblem
from inhouse.models import shipped

INHOUSE = (sys.executable, "-P", "-m", "inhouse.runtime")
"""This command starts this very installation, with no module from the working folder."""
ORGANISATION = shipped.ORGANISATION
FOLDERS = (
    "allowed",
    "cache",
    "checkpoints",
    "console",
    "evals",
    "locks",
    "mcp",
    "mcp-sign-ins",
    "memory",
    "models",
    "sessions",
    "trusted",
    "typed",
    "worktrees",
)
FILES = (
    "settings.toml",
    "models.toml",
    "permissions.toml",
    "permissions.d",
    "cluster.json",
    "mcp.json",
    "hooks.json",
    "manuals.json",
)


@dataclass(frozen=True)
class Paths:
    config: Path
    data: Path
    cache: Path

    @property
    def settings(self) -> Path:
        return self.config / "settings.toml"

    @property
    def own_models(self) -> Path:
        return self.config / "models.toml"

    @property
    def models(self) -> Path:
        return self.data / "models"

    @property
    def sessions(self) -> Path:
        return self.data / "sessions"

    @property
    def checkpoints(self) -> Path:
        return self.data / "checkpoints"

    @property
    def worktrees(self) -> Path:
        return self.data / "worktrees"

    @property
    def subagent_worktrees(self) -> Path:
        return self.worktrees / "sub-agents"

    @property
    def no_project(self) -> Path:
        """Return the empty folder that is the workspace of a run which starts in the home folder."""
        return self.cache / "no-project"

    @property
    def locks(self) -> Path:
        return self.data / "locks"

    @property
    def console(self) -> Path:
        return self.data / "console"

    @property
    def evals(self) -> Path:
        """Return the folder for the cases that are made from repositories' histories, and for their results."""
        return self.data / "evals"

    @property
    def histories(self) -> Path:
        """Return the folder for the copies of git objects that commands are shown, without what the rules deny."""
        return self.cache / "histories"

    @property
    def saved_prompts(self) -> Path:
        return self.cache / "prompts"

    @property
    def daemon_log(self) -> Path:
        return self.cache / "daemon.log"

    @property
    def memory(self) -> Path:
        return self.data / "memory"

    def code_index(self, workspace: Path) -> Path:
        return self.cache / "code" / name_for(workspace)

    def document_texts(self, workspace: Path) -> Path:
        return self.code_index(workspace) / "documents"


def name_for(folder: Path) -> str:
    """Return a name that is unique to the folder, and recognisable."""
    return "-".join([*re.findall("[A-Za-z0-9]+", folder.name[:40]), key_of(folder)])


def absolute(path: str | os.PathLike[str]) -> Path:
    """Return the absolute form of a path that a user wrote. Links stay, and so does a ~ that names nobody."""
    return Path(os.path.expanduser(path)).absolute()


def locate() -> Paths:
    """Return inhouse's folders, after making them and closing them to other users.

    So no file in them needs a mode of its own.
    """
    if named := _named("INHOUSE_HOME"):
        paths = Paths(named, named, named / "cache")
        own = _own_in(named)
    else:
        folders = platformdirs.PlatformDirs("inhouse")
        own = [path.resolve() for path in (folders.user_config_path, folders.user_data_path, folders.user_cache_path)]
        paths = Paths(*own)
    for folder in own:
        with contextlib.suppress(OSError):  # What has to write there will say what is wrong.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = folder.stat()
            if status.st_mode & 0o077 and status.st_uid == os.getuid():
                folder.chmod(status.st_mode & ~0o077)
    return replace(paths, config=_named("INHOUSE_CONFIG") or paths.config)


def _named(variable: str) -> Path | None:
    named = os.environ.get(variable, "")
    expanded = os.path.expanduser(named)
    if expanded.startswith("~"):
        raise UsageProblem(f"{variable} is {named}, but there is no such user.", "Give it a full path.")
    return Path(os.path.realpath(expanded)) if named else None


def _own_in(home: Path) -> list[Path]:
    """Return the folders to make private.

    A home that holds other things too, such as a disk's top or an installation for all users, keeps its mode.
    """
    with contextlib.suppress(OSError):
        if home.stat().st_mode & 0o077 and {path.name for path in home.iterdir()} - {*FOLDERS, *FILES}:
            return [home / name for name in FOLDERS]
    return [home]
