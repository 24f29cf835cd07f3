"""Where inhouse keeps things: under INHOUSE_HOME, or else where the platform expects them."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from inhouse.hardware.errors import UsageProblem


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
    def memory(self) -> Path:
        return self.data / "memory"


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
