"""The user's package caches: usable by commands, and never changed by them."""

import contextlib
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from inhouse.agent.workspace.files import Workspace

CACHES = {
    ".cache/uv": "UV_CACHE_DIR",
    ".cache/pip": "PIP_CACHE_DIR",
    ".npm/_cacache": "",
    ".cache/pnpm": "",
    ".local/share/pnpm/store": "",
    ".cache/yarn": "YARN_CACHE_FOLDER",
    ".yarn/berry/cache": "",
    ".bun/install/cache": "",
    ".cargo/registry": "",
    ".cargo/git": "",
    "go/pkg/mod": "GOMODCACHE",
    ".m2/repository": "",
    ".gradle/wrapper": "",
    ".gradle/caches/modules-2": "",
    ".nuget/packages": "NUGET_PACKAGES",
}
"""Each one's usual place below home, and the variable that moves it. None of them holds its tool's credentials."""
MOVED_BY = {
    ".cache": "XDG_CACHE_HOME",
    ".config": "XDG_CONFIG_HOME",
    ".cargo": "CARGO_HOME",
    ".gradle": "GRADLE_USER_HOME",
    ".npm": "npm_config_cache",
    "go": "GOPATH",
}
"""The variables that move a whole folder of home."""
OFFLINE = {
    "UV_OFFLINE": "1",
    "PIP_RETRIES": "0",
    "npm_config_offline": "true",
    "CARGO_NET_OFFLINE": "true",
    "GOPROXY": "off",
    "MAVEN_ARGS": "--offline",
}
DEPTH = 2
BUILDERS = (
    *("setuptools", "setuptools_scm", "wheel", "uv_build", "flit_core", "poetry_core", "pdm_backend", "hatchling"),
    *("hatch_vcs", "editables", "packaging", "pathspec", "pluggy", "trove_classifiers"),
)
"""A project is built with these, but they are not in its lock."""


def place_below(home: Path, name: str, environment: Mapping[str, str]) -> Path:
    """Return where the user has what is usually at `name` below home."""
    first, _, rest = name.partition("/")
    moved = environment.get(MOVED_BY.get(first, ""), "").partition(os.pathsep)[0]
    return Path(moved, rest) if moved else home / name


def caches_in(home: Path, environment: Mapping[str, str]) -> dict[str, Path]:
    def place(name: str, variable: str) -> Path:
        return Path(environment.get(variable) or place_below(home, name, environment))

    return {name: found for name, variable in CACHES.items() if (found := place(name, variable)).is_absolute()}


def uv_variables(workspace: Workspace, top: Path) -> dict[str, str]:
    """Return variables that have uv make do with the folders that it can write to."""
    variables = {"UV_LINK_MODE": "copy"}
    for folder in (f for f in (workspace.root, *workspace.root.parents) if f.is_relative_to(top)):
        if os.path.exists(folder / "uv.lock"):
            stand_in = workspace.stand_in
            venv = folder / ".venv"
            is_lent = bool(stand_in and any(venv == stand_in.worktree / name for name in stand_in.lent))
            if is_lent or (folder != workspace.root and os.path.exists(venv)):
                return variables | {"UV_NO_SYNC": "1"}  # It is read-only.
            if folder != workspace.root:
                return variables | {"UV_PROJECT_ENVIRONMENT": str(workspace.root / ".venv")}
            break
    return variables


def mirror(cache: Path, seen_at: Path, copy: Path, locked: Collection[str], depth: int = DEPTH) -> None:
    """Copy a cache as writable folders with links to what it holds, for a host that cannot make an overlay."""
    copy.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(OSError):
        for entry in os.scandir(cache):
            if not entry.is_dir():
                if depth < DEPTH and entry.stat().st_size and not entry.name.startswith("."):  # Not a lock or a tag.
                    (copy / entry.name).symlink_to(seen_at / entry.name)
            elif depth > 1:
                if not entry.name.startswith(("interpreter-", "tmp", ".tmp", "builds-")):  # Cheap to make anew.
                    mirror(Path(entry.path), seen_at / entry.name, copy / entry.name, locked, depth - 1)
            elif locked and cache.name.startswith("archive-") and _holds(Path(entry.path), locked):
                _link_files(Path(entry.path), seen_at / entry.name, copy / entry.name)
            else:
                (copy / entry.name).symlink_to(seen_at / entry.name)


def locked_by_uv(root: Path, top: Path) -> set[str]:
    """Return the packages that uv may install here, each as the start of its dist-info folder's name."""
    for folder in (folder for folder in (root, *root.parents) if folder.is_relative_to(top)):
        if os.path.isfile(lock := folder / "uv.lock"):
            packages = re.findall(r'(?m)^name = "(.+)"\nversion = "(.+)"', lock.read_text(errors="replace"))
            return {*BUILDERS, *(f"{name.replace('-', '_')}-{version}" for name, version in packages)}
    return set()


def _holds(archive: Path, locked: Collection[str]) -> bool:
    names = (info.stem.lower() for info in archive.glob("*.dist-info"))
    return any(name in locked or name.partition("-")[0] in locked for name in names)


def _link_files(archive: Path, seen_at: Path, copy: Path) -> None:
    """Link each file of an archive.

    uv copies through a link to a file, but not through one to a folder. For a whole cache this would be slow.
    """
    for folder, _, names in os.walk(archive):
        (copy / (inner := Path(folder).relative_to(archive))).mkdir()
        for name in names:
            (copy / inner / name).symlink_to(seen_at / inner / name)
