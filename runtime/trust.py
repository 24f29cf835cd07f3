"""Which projects' settings the user has agreed to. Trust is in the settings as they were, and ends when they change."""

import hashlib
import json
import os
from pathlib import Path

from inhouse.agent.disk import replace_file
from inhouse.agent.permissions.files import PROJECT_FILES, PROJECT_FOLDER
from inhouse.runtime.paths import Paths, name_for

FORMAT = 1


def is_trusted(paths: Paths, project: Path) -> bool:
    """Whether what is in the project's .inhouse may loosen rules, start programs and name endpoints."""
    try:
        return bool(json.loads(_record_of(paths, project).read_bytes()) == _record(project))
    except (OSError, ValueError):
        return False


def trust(paths: Paths, project: Path) -> None:
    replace_file(_record_of(paths, project), json.dumps(_record(project)).encode())


def revoke(paths: Paths, project: Path) -> None:
    _record_of(paths, project).unlink(missing_ok=True)


def settings_files(project: Path) -> list[Path]:
    files, seen = [project / name for name in PROJECT_FILES], set[str]()
    for folder, inner, names in os.walk(project / PROJECT_FOLDER, followlinks=True):
        seen.add(os.path.realpath(folder))
        inner[:] = [name for name in inner if os.path.realpath(Path(folder, name)) not in seen]
        files += (Path(folder, name) for name in names)
    return sorted(filter(Path.is_file, files))


def _record_of(paths: Paths, project: Path) -> Path:
    return paths.data / "trusted" / f"{name_for(project)}.json"


def _record(project: Path) -> dict[str, object]:
    digests = {}
    for file in settings_files(project):
        with file.open("rb") as stream:
            digests[str(file.relative_to(project))] = hashlib.file_digest(stream, "sha256").hexdigest()
    return {"format": FORMAT, "project": str(project), "files": digests}
