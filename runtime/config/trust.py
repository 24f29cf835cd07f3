"""Which projects' settings the user has agreed to. Trust is in the settings as they were, and ends when they change."""

import json
from collections.abc import Callable
from pathlib import Path

from inhouse.agent.extensions.hooks import files as hook_files
from inhouse.agent.rules.files import PROJECT_FILES, PROJECT_FOLDER, files_below
from inhouse.agent.workspace.disk import replace_file
from inhouse.hardware.digests import file_sha256
from inhouse.runtime.config.paths import Paths, name_for

FORMAT = 1


def is_trusted(paths: Paths, project: Path) -> bool:
    """Say whether what is in the project's .inhouse may loosen rules, start programs and name endpoints."""
    return _holds(paths, project, _record)


def covers_hooks(paths: Paths, project: Path) -> bool:
    """Say whether the trust also covers the hooks that the project keeps for another agent.

    A change to those leaves the rest trusted.
    """
    return _holds(paths, project, _with_hooks)


def _holds(paths: Paths, project: Path, record: Callable[[Path], dict[str, object]]) -> bool:
    try:
        kept = json.loads(_record_of(paths, project).read_bytes())
        return isinstance(kept, dict) and all(kept.get(key, {}) == now for key, now in record(project).items())
    except (OSError, ValueError):
        return False


def trust(paths: Paths, project: Path, *, hooks: bool = True) -> None:
    """Trust the project's settings as they are now, and with `hooks` also those that it keeps for another agent."""
    record = _with_hooks(project) if hooks else _record(project)
    replace_file(_record_of(paths, project), json.dumps(record).encode())


def revoke(paths: Paths, project: Path) -> None:
    _record_of(paths, project).unlink(missing_ok=True)


def settings_files(project: Path) -> list[Path]:
    files = [*(project / name for name in PROJECT_FILES), *files_below(project / PROJECT_FOLDER)]
    return sorted(filter(Path.is_file, files))


def shared_hooks(project: Path) -> list[Path]:
    """Return the files of hooks that the project keeps for another agent, and then their scripts."""
    files = hook_files.shared_in(project)
    scripts = sorted((project / hook_files.SCRIPTS).rglob("*")) if files else []
    return files + [file for file in scripts if file.is_file() and "__pycache__" not in file.parts]


def _with_hooks(project: Path) -> dict[str, object]:
    def digest(file: Path) -> str:
        return hook_files.digest(file) if str(file.relative_to(project)) in hook_files.SHARED else file_sha256(file)

    return _record(project) | {
        "hooks": {str(file.relative_to(project)): digest(file) for file in shared_hooks(project)}
    }


def _record_of(paths: Paths, project: Path) -> Path:
    return paths.data / "trusted" / f"{name_for(project)}.json"


def _record(project: Path) -> dict[str, object]:
    digests = {str(file.relative_to(project)): file_sha256(file) for file in settings_files(project)}
    return {"format": FORMAT, "project": str(project), "files": digests}
