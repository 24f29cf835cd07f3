"""Reading files of permissions, and the other files of settings that must not be skipped."""

import contextlib
import functools
import json
import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from inhouse.agent.rules.policy import Level, Source
from inhouse.agent.rules.rule import Permissions
from inhouse.hardware.errors import UsageProblem
from inhouse.models import shipped

MAX_BYTES = 2**20
PROJECT_FOLDER = ".inhouse"
"""This folder holds a project's settings. The agent can read them, but not change them."""
PROJECT_SERVERS = ".mcp.json"
PROJECT_FILES = (PROJECT_SERVERS,)
"""A project shares these settings with other agents. They are trusted together with its folder."""
MANUAL = f"{shipped.MANUAL}/permissions.md describes the format."


def built_in(name: str, top: Path) -> Source:
    """Return one of the files of rules that come with inhouse."""
    return Source(Level.DEFAULT, f"the built-in {name}.toml", _built_in(name), top)


@functools.cache
def _built_in(name: str) -> Permissions:
    return read(Path(__file__).with_name(f"{name}.toml"))


def files_in(folder: Path) -> list[Path]:
    """Return the files of one level. The main file comes last, and so beats the presets."""
    presets = folder / "permissions.d"
    main = folder / "permissions.toml"
    with reading(presets, MANUAL):
        found = sorted(presets.iterdir()) if is_present(presets) else []
    files = [file for file in found if file.suffix.strip().lower() == ".toml"]
    return [*files, main] if is_present(main) else files


def files_below(folder: Path, within: Path | None = None) -> list[Path]:
    """Return the files in a folder and its subfolders, following links. A folder outside `within` counts as a file."""
    files = list[Path]()
    seen = set[str]()
    for parent, inner, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        seen.add(real)
        if within and not Path(real).is_relative_to(os.path.realpath(within)):
            files.append(Path(parent))
            inner.clear()
        else:
            inner[:] = [name for name in inner if os.path.realpath(Path(parent, name)) not in seen]
            files += (Path(parent, name) for name in names)
    return sorted(files)


def is_present(file: Path) -> bool:
    """Say whether a file may be there. It may be, behind a folder that cannot be entered or a link that is broken."""
    try:
        file.lstat()
    except NotADirectoryError:
        return False
    except FileNotFoundError:
        return file.parent.is_symlink() and not os.path.exists(file.parent)
    except OSError:
        return True
    return True


def settings_text(file: Path) -> str:
    """Read a file of settings. Raise ValueError unless it is a small, regular file in UTF-8."""
    if file.stat().st_size > MAX_BYTES or not file.is_file():
        raise ValueError("it is not a regular file of at most 1 MiB")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8") from error


def json_object(file: Path) -> dict[str, Any]:
    """Read a file that holds a JSON object. An empty file is an empty object."""
    whole = json.loads(settings_text(file).strip() or "{}", object_pairs_hook=without_repeats)
    if not isinstance(whole, dict):
        raise ValueError("it is not a JSON object")
    return whole


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a JSON object, and raise ValueError where a second value for a key would replace the first."""
    table = dict[str, Any]()
    for key, value in pairs:
        if table.setdefault(key, value) != value:
            raise ValueError(f"it has the key {key!r} twice")
    return table


def read(file: Path) -> Permissions:
    with reading(file, MANUAL):
        return Permissions.model_validate(tomllib.loads(settings_text(file)))


@contextlib.contextmanager
def reading(file: Path, manual: str) -> Iterator[None]:
    """Turn any fault in reading the file into a UsageProblem, since going on without it could lift a denial."""
    remedy = f"Fix it. {manual}"
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        place = " ".join(str(part + 1) if isinstance(part, int) else part for part in first["loc"])
        cause = "there is no such key" if first["type"] == "extra_forbidden" else first["msg"]
        fault = f"{place}: {cause.removeprefix('Value error, ')}"
    except OSError as error:
        fault = f"it cannot be read ({error.strerror})"
        remedy = "Make it and the folders around it readable for you, or remove it."
    except (ValueError, RecursionError) as error:
        fault = str(error)
    else:
        return
    raise UsageProblem(f"{file} cannot be used: {fault}.", remedy)
