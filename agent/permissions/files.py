"""Reading files of permissions."""

import functools
import tomllib
from pathlib import Path

from pydantic import ValidationError

from inhouse.agent.permissions.policy import Level, Source
from inhouse.agent.permissions.rules import Permissions
from inhouse.hardware.errors import UsageProblem

MAX_BYTES = 2**20
PROJECT_FOLDER = ".inhouse"
"""A project's settings. The agent can read them, but not change them."""
PROJECT_SERVERS = ".mcp.json"
PROJECT_FILES = (PROJECT_SERVERS,)
"""Settings that a project shares with other agents. They are trusted together with its folder."""


def built_in(name: str, top: Path) -> Source:
    return Source(Level.DEFAULT, f"the built-in {name}.toml", _built_in(name), top)


@functools.cache
def _built_in(name: str) -> Permissions:
    return read(Path(__file__).with_name(f"{name}.toml"))


def files_in(folder: Path) -> list[Path]:
    """Of one level. The main file comes last, and so beats the presets."""
    found = [*sorted((folder / "permissions.d").glob("*.toml")), folder / "permissions.toml"]
    return [file for file in found if file.is_symlink() or file.exists()]


def settings_text(file: Path) -> str:
    if not file.is_file() or file.stat().st_size > MAX_BYTES:
        raise ValueError("it is not a regular file of at most 1 MiB")
    return file.read_text(encoding="utf-8-sig")


def read(file: Path) -> Permissions:
    """A file that cannot be understood stops everything: going on without it could lift a denial."""
    try:
        return Permissions.model_validate(tomllib.loads(settings_text(file)))
    except ValidationError as error:
        first = error.errors()[0]
        place = " ".join(str(part + 1) if isinstance(part, int) else part for part in first["loc"])
        cause = "there is no such key" if first["type"] == "extra_forbidden" else first["msg"]
        fault = f"{place}: {cause.removeprefix('Value error, ')}"
    except (ValueError, RecursionError) as error:
        fault = str(error)
    raise UsageProblem(f"{file} cannot be used: {fault}.", "Mend it. docs/permissions.md describes the format.")
