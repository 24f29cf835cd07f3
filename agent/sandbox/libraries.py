"""The folders of installed libraries beyond the workspace that the file tools may read.

Only the user's own environment opens one. No link or setting in the project does, since a command can write those.
"""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from inhouse.agent.sandbox.view import SYSTEM, SandboxView, users_toolchains

LIBRARY = re.compile(
    r".*/(lib(64)?/python3[\d.]*t?|(site|dist)-packages|node_modules|share/nodejs|lib/rustlib/src|src/rustc-[\d.]+)"
    r"|/usr/include"
)
GO_LIBRARY = "builtin/builtin.go"
"""This file marks the folder of Go's standard library."""
CARGO_SOURCES = (".cargo/registry", "src")
GO_MODULES = ("go/pkg/mod", "")
CACHED_SOURCES = (CARGO_SOURCES, (".cargo/git", "checkouts"), GO_MODULES)
"""Each is the name of a package cache, and the folder in it with the packages' files."""
PROGRAMS = ("python3", "node", "go", "rustc")


def library_around(view: SandboxView, real: Path) -> Path | None:
    """Return the folder of installed libraries that a path without links is in, if the file tools may read it."""
    if view.workspace.root_of(real):
        return None
    stand_in = view.workspace.stand_in
    lent = [stand_in.origin / name for name in stand_in.lent] if stand_in else []
    caches = [_real(folder) for source in CACHED_SOURCES if (folder := cached_sources(view, source))]
    if whole := next(filter(real.is_relative_to, [*lent, *caches]), None):
        return whole
    closed = [_real(folder) for folder in (*view.workspace.private, view.home) if folder.name]
    system = () if any(map(real.is_relative_to, closed)) else map(Path, SYSTEM)
    bases = [view.top, *map(_real, [*system, *_installations(view)])]
    for folder in reversed((real, *real.parents)):
        is_library = LIBRARY.fullmatch(str(folder)) or os.path.exists(folder / GO_LIBRARY)
        if is_library and any(map(folder.is_relative_to, bases)):
            return folder
    return None


def cached_sources(view: SandboxView, source: tuple[str, str]) -> Path | None:
    cache, folder = source
    return view.caches[cache] / folder if cache in view.caches else None


def installation_of(view: SandboxView, program: str) -> Path | None:
    """Return the folder around the `bin` that has a program on the user's PATH."""
    found = shutil.which(program, path=view.host_environment.get("PATH", os.defpath))
    return _real(Path(found)).parent.parent if found else None


def _installations(view: SandboxView) -> Iterator[Path]:
    yield from (folder for folder in users_toolchains(view.home, view.host_environment) if folder in view.toolchains)
    for program in PROGRAMS:
        if installation := installation_of(view, program):
            yield from installation.glob("lib/*/")
            if os.path.exists(installation / "src" / GO_LIBRARY):
                yield installation / "src"


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
