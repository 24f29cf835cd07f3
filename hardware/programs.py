"""The system programs that inhouse needs, and the one command that installs those that are missing.

Set-up runs this module to have them installed, or those that its arguments name.
"""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from inhouse.hardware.errors import Problem

INSTALLERS = {
    "apt-get": "apt-get install -y",
    "dnf": "dnf install -y",
    "zypper": "zypper install -y",
    "pacman": "pacman -S --needed --noconfirm",
    "apk": "apk add",
}
PACKAGES: dict[str, dict[str, str]] = {
    "bwrap": {"": "bubblewrap"},
    "rg": {"": "ripgrep"},
    "git": {},
    "cmake": {},
    "make": {},
    "c++": {"": "g++", "dnf": "gcc-c++", "zypper": "gcc-c++", "pacman": "gcc"},
}
"""Each program's package by installer, with "" for the others. By default it is named as the program is."""
OPTIONAL = {
    "ssh-keygen": {"": "openssh", "apt-get": "openssh-client"},
    "Python.h": {"": "python3-dev", "dnf": "python3-devel", "zypper": "python3-devel", "pacman": "python"},
}
"""The programs and files that set-up does not install, with their packages."""
WORKSPACES: set[Path] = set()
"""The workspaces that this process has worked in, besides the current folder."""


def host_path() -> str:
    """Return the PATH without the folders that are in a workspace, such as .venv/bin.

    The agent may have put programs there.
    """
    workspaces = [
        root for root in (Path.cwd().resolve(), *WORKSPACES) if not Path.home().resolve().is_relative_to(root)
    ]
    return os.pathsep.join(beyond(workspaces, os.get_exec_path()))


def beyond(writable: Collection[Path], folders: Iterable[str]) -> list[str]:
    """Return the folders of a search path that are absolute and lead through no `writable` folder."""
    return [name for name in folders if Path(name).is_absolute() and not leads_through(Path(name), writable)]


def leads_through(path: Path, writable: Collection[Path]) -> bool:
    """Return whether `path` or a parent of it is in a `writable` folder.

    A command could make such a path lead anywhere.
    """
    steps = [Path(os.path.realpath(step)) for step in (path, *path.parents)]
    return any(step.is_relative_to(folder) for folder in map(os.path.realpath, writable) for step in steps)


def outside_workspace(program: str) -> str | None:
    """Return the path of `program`, ignoring any copy that is in a workspace."""
    return shutil.which(program, path=host_path())


def missing(programs: Sequence[str]) -> list[str]:
    return [program for program in programs if not shutil.which(program)]


def install_command(programs: Sequence[str]) -> str:
    installer = next(filter(shutil.which, INSTALLERS), "apt-get")
    named = {name: (PACKAGES | OPTIONAL).get(name, {}) for name in programs}
    packages = [known.get(installer) or known.get("", name) for name, known in named.items()]
    sudo = "sudo " if os.geteuid() else ""
    refresh = f"{sudo}apt-get update && " if installer == "apt-get" else ""
    return f"{refresh}{sudo}{INSTALLERS[installer]} {shlex.join(packages)}"


def require(*programs: str, purpose: str) -> None:
    if absent := missing(programs):
        raise Problem(f"{purpose} needs {' and '.join(absent)}, not found on PATH.", f"Run: {install_command(absent)}")


def _install(*programs: str) -> None:
    absent = missing(programs or list(PACKAGES))
    if not absent:
        return
    is_root = os.geteuid() == 0
    can_install = is_root or subprocess.run("sudo -n true", shell=True, capture_output=True).returncode == 0
    if can_install:
        print(f"Installing {', '.join(absent)}", file=sys.stderr)
        subprocess.run(install_command(absent), shell=True, stdout=subprocess.DEVNULL)
    try:
        require(*absent, purpose="inhouse")
    except Problem as problem:
        sys.exit(str(problem))


if __name__ == "__main__":
    _install(*sys.argv[1:])
