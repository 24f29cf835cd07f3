"""The folders that the owner has listed. The console shows nothing of any other."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.api.errors import Refusal
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import workspace_at
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.session.added_folders import is_intact


@dataclass(frozen=True)
class Folders:
    places: tuple[Path, ...]

    def named(self, name: str) -> Path:
        for place in self.places:
            if str(place) == name:
                return self.require_intact(place)
        raise Refusal(f"The folder {name!r} is not listed. To list it, serve with --folder.", 403)

    def holds(self, folder: Path) -> bool:
        return any(map(folder.is_relative_to, self.places))

    def require_held(self, folders: Iterable[Path]) -> None:
        for folder in folders:
            if not self.holds(folder):
                raise Refusal(f"The folder {folder} is in no listed one. To list it, serve with --folder.", 403)

    def require_intact(self, folder: Path) -> Path:
        """Return the folder if it is still one."""
        if not is_intact(folder):
            raise Refusal(f"{folder} is gone, or has become a link. Put the folder back.", 409)
        return folder


def listed(settings: Settings, paths: Paths) -> Folders:
    places = dict.fromkeys(Path(os.path.realpath(os.path.expanduser(name))) for name in settings.folders)
    for place in places:
        remedy = "Give --folder, or the setting folders, the folder of a project."
        if not place.is_dir():
            raise UsageProblem(f"{place} is not a folder.", remedy)
        try:
            workspace_at(place, paths)
        except UsageProblem as problem:
            raise UsageProblem(problem.cause, remedy) from problem
    return Folders(tuple(places))
