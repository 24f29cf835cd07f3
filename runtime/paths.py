"""Where inhouse keeps things: under INHOUSE_HOME, or else where the platform expects them."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from inhouse.hardware.errors import UsageProblem

ORGANISATION = Path("/etc/inhouse")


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
    def locks(self) -> Path:
        return self.data / "locks"

    @property
    def daemon_log(self) -> Path:
        return self.cache / "daemon.log"

    @property
    def memory(self) -> Path:
        return self.data / "memory"

    def memory_of(self, project: Path) -> Path:
        return self.memory / "projects" / name_for(project)


def digest_of(folder: Path) -> str:
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]


def name_for(folder: Path) -> str:
    """Unique to `folder`, and recognisable."""
    return "-".join([*re.findall("[A-Za-z0-9]+", folder.name[:40]), digest_of(folder)])


def locate() -> Paths:
    if named := os.environ.get("INHOUSE_HOME"):
        if (expanded := os.path.expanduser(named)).startswith("~"):
            raise UsageProblem(f"INHOUSE_HOME is {named}, but there is no such user.", "Give it a full path.")
        home = Path(os.path.realpath(expanded))
        return Paths(home, home, home / "cache")
    folders = platformdirs.PlatformDirs("inhouse")
    return Paths(
        folders.user_config_path.resolve(), folders.user_data_path.resolve(), folders.user_cache_path.resolve()
    )
