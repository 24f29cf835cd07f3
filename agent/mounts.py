"""What a sandboxed command sees of the file system. It starts empty, so no socket or secret is forgotten."""

import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from inhouse.agent.workspace import Workspace

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store", "/sys/devices/system/cpu")
TOOLCHAINS = (
    *(".pyenv", ".nvm", ".rbenv", ".asdf", ".volta", ".sdkman/candidates", ".rustup", ".local/lib"),
    *(".local/share/uv/python", ".local/share/uv/tools", ".local/share/pipx/venvs", ".local/share/mise/installs"),
)
"""Below home, and holding programs but no credentials. The shims and links on PATH lead into these."""


def mounts(workspace: Workspace, environment: Mapping[str, str]) -> list[str]:
    """bubblewrap's arguments, in the order in which they are laid over each other."""
    home, root = Path(environment["HOME"]).resolve(), workspace.root
    layers: list[tuple[str | Path, ...]] = [("--ro-bind-try", folder, folder) for folder in SYSTEM]
    layers += [_hide(path) for path in _private(Path("/etc"))]
    homes = (str(home), environment["HOME"]) if home.name else ()  # A container's unlisted user has / for a home.
    layers += [("--tmpfs", folder) for folder in dict.fromkeys(("/tmp", "/var/tmp", *homes))]
    outside = [*_toolchains(home, environment.get("PATH", "")), *_repository(root)]
    for folder in dict.fromkeys(outside):
        real = Path(os.path.realpath(folder))
        in_view = any(map(folder.is_relative_to, SYSTEM)) and not any(map(folder.is_relative_to, homes))
        opens_too_much = home.is_relative_to(real) or real == Path("/tmp")
        if real.is_dir() and not (in_view or opens_too_much or folder.is_relative_to(root)):
            layers.append(("--ro-bind", real, folder))
    layers.append(("--bind", root, root))
    layers += [("--ro-bind-try", e.path, e.path) for e in workspace.walk() if e.name == ".git" and not e.is_symlink()]
    layers += [_hide(folder) for folder in sorted(workspace.hidden, reverse=True) if folder.exists()]
    return [str(word) for layer in layers for word in layer]


def stand_in_mounts(workspace: Workspace) -> list[str]:
    """Makes the origin's path lead into the worktree, so that an editable install runs the worktree's code.

    They follow the worktree's files, and so are worked out for each command.
    """
    if not (stand_in := workspace.stand_in):
        return []
    worktree, origin = stand_in.worktree, stand_in.origin
    layers: list[tuple[str | Path, ...]] = [("--tmpfs", origin), ("--ro-bind-try", origin / ".git", origin / ".git")]
    layers += [("--symlink", entry, origin / entry.name) for entry in worktree.iterdir() if entry.name != ".git"]
    layers.append(("--remount-ro", origin))
    for name in stand_in.lent:
        if (place := worktree / name).is_dir() and place.resolve() == place:
            layers.append(("--ro-bind-try", origin / name, place))
    return [str(word) for layer in layers for word in layer]


def _hide(path: Path) -> tuple[str | Path, ...]:
    return ("--tmpfs", path) if path.is_dir() else ("--ro-bind", "/dev/null", path)


def _private(folder: Path) -> Iterator[Path]:
    """What this user can read there but others cannot: for root, password hashes and keys."""
    for path in folder.iterdir():
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode) or not os.access(path, os.R_OK):
            continue
        if not mode & stat.S_IROTH:
            yield path
        elif stat.S_ISDIR(mode) and os.access(path, os.X_OK):
            yield from _private(path)


def _toolchains(home: Path, search_path: str) -> Iterator[Path]:
    yield from (home / name for name in TOOLCHAINS)
    for folder in filter(Path.is_absolute, map(Path, search_path.split(os.pathsep))):
        prefix = folder.parent
        is_environment = any(os.path.exists(prefix / mark) for mark in ("pyvenv.cfg", "conda-meta"))
        yield prefix if is_environment else folder


def _repository(root: Path) -> Iterator[Path]:
    """The checkout around the workspace and, for a worktree or submodule, its repository: git needs to see both."""
    top = next((folder for folder in (root, *root.parents) if os.path.exists(folder / ".git")), None)
    if top is None:
        return
    yield top
    if (top / ".git").is_file():
        own = Path(os.path.realpath(top / (top / ".git").read_text(errors="replace").removeprefix("gitdir:").strip()))
        shared = own.parent.parent if (own / "commondir").exists() else own
        if (shared / "objects").is_dir():
            yield shared
