"""Which manuals are on the shelf: inhouse's own, those that came in a bundle, and those that the user has added."""

import json
import os
import re
from pathlib import Path

from inhouse.agent.workspace.disk import replace_file
from inhouse.agent.workspace.locks import Locks
from inhouse.hardware.errors import UsageProblem
from inhouse.models import shipped
from inhouse.runtime.config.paths import Paths

FILE = "manuals.json"
OWN = "inhouse"
IN_BUNDLE = "manuals"
NAME = re.compile(r"\w[\w.+-]{0,59}")
GENERIC_NAMES = {"doc", "docs", "documentation", "html", "manual", "build", "_build", "en"}


def on_shelf(paths: Paths) -> dict[str, Path]:
    """Return each manual's path by its name. One that the user has added takes the place of a bundle's."""
    folder = shipped.find(IN_BUNDLE)
    bundled = {each.name: each for each in sorted(folder.iterdir())} if folder else {}
    return {OWN: shipped.MANUAL} | bundled | _added(paths)


def add(paths: Paths, name: str, path: Path) -> None:
    """Put a folder or a file on the shelf. Its path must have no link in it."""
    if not NAME.fullmatch(name):
        raise UsageProblem(f"{name!r} cannot name a manual.", "Give --name one word of letters, digits and hyphens.")
    for private in (Path.home(), paths.config, paths.data, paths.cache):
        if private.resolve().is_relative_to(path):
            raise UsageProblem(f"{path} holds {private}, which is not for the agent.", "Name a folder further in.")
    with Locks(paths.locks).held(FILE):
        added = {other: place for other, place in _added(paths).items() if place != path}
        if name == OWN or (name in added and os.path.exists(added[name])):
            raise UsageProblem(f"The name {name} belongs to {on_shelf(paths)[name]}.", "Give another with --name.")
        _write(paths, added | {name: path})


def remove(paths: Paths, name: str) -> None:
    """Take a manual off the shelf, by its name or its path."""
    with Locks(paths.locks).held(FILE):
        added = _added(paths)
        if name not in added:
            name = next((other for other, path in added.items() if str(path) == os.path.realpath(name)), name)
        if added.pop(name, None):
            _write(paths, added)
        elif name in on_shelf(paths):
            raise UsageProblem(f"The manual {name} came with inhouse.", "Only one that you added can be removed.")
        else:
            raise UsageProblem(f"No manual is named {name!r}.", "To see the names, run: inhouse docs list")


def default_name(path: Path) -> str:
    """Return the last part of the path that says what the manual is about, as in python3.11/html."""
    name = path.stem if path.is_file() else path.name
    parts = (part for part in (name, *reversed(path.parent.parts)) if part.lower() not in GENERIC_NAMES)
    return re.sub(r"[^\w.+]+", "-", next(parts))[:60].strip("-.+") or name


def _added(paths: Paths) -> dict[str, Path]:
    file = paths.config / FILE
    try:
        return {name: Path(path) for name, path in json.loads(file.read_bytes())["manuals"].items()}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UsageProblem(
            f"{file} cannot be read: {error}.", "Correct it, or delete it and add them again."
        ) from error


def _write(paths: Paths, manuals: dict[str, Path]) -> None:
    content = {"format": 1, "manuals": {name: str(path) for name, path in manuals.items()}}
    replace_file(paths.config / FILE, json.dumps(content, indent=2).encode())
