"""The prefixes that the user has allowed for good in one project. They are kept with the user's own settings."""

import json
import tomllib
from collections.abc import Sequence
from pathlib import Path

from inhouse.agent.rules.files import MANUAL, is_present, read, reading, settings_text
from inhouse.agent.rules.policy import Level, Source
from inhouse.agent.rules.rule import Permissions
from inhouse.runtime.config.paths import Paths, name_for

HEADING = "# What you have allowed for good in one project. Delete a rule to be asked again.\n"


def sources(paths: Paths, project: Path) -> list[Source]:
    file = _file_of(paths, project)
    return [Source(Level.USER, str(file), read(file), project, only_answers=True)] if is_present(file) else []


def add(paths: Paths, project: Path, prefixes: Sequence[str], *, outside: bool) -> Path:
    """Append a rule, so that the rest of the file stays as it is. Return the file, or raise UsageProblem."""
    file = _file_of(paths, project)
    rule = f'\n[[rule]]\ndecision = "allow"\ncommand = {json.dumps(prefixes)}\n'
    if outside:
        rule += "outside = true\n"
    with reading(file, MANUAL):
        old = settings_text(file) if is_present(file) else ""
        new = rule if old else HEADING + rule
        Permissions.model_validate(tomllib.loads(old + new))
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with file.open("a", encoding="utf-8") as stream:
            stream.write(new)
    return file


def delete(paths: Paths, project: Path) -> None:
    _file_of(paths, project).unlink(missing_ok=True)


def _file_of(paths: Paths, project: Path) -> Path:
    return paths.config / "allowed" / f"{name_for(project)}.toml"
