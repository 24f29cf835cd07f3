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
    "nsenter": {"": "util-linux"},
    "ssh-keygen": {"": "openssh", "apt-get": "openssh-client"},
    "libgomp.so.1": {"": "libgomp", "apt-get": "libgomp1", "zypper": "libgomp1", "pacman": "gcc-libs"},
    "Python.h": {"": "python3-dev", "dnf": "python3-devel", "zypper": "python3-devel", "pacman": "python"},
}
"""The programs and files that set-up does not install, with their packages."""
FROM_XCODE = ("git", "make", "c++", "gcc")
"""The programs that a Mac gets with Apple's command line tools."""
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


def needed() -> list[str]:
    """Return the programs that set-up installs. A Mac has a sandbox of its own, and a ready build of the engine."""
    return ["rg", "git"] if sys.platform == "darwin" else list(PACKAGES)


def install_command(programs: Sequence[str]) -> str:
    if sys.platform == "darwin":
        return _mac_command(programs)
    installer = next(filter(shutil.which, INSTALLERS), "apt-get")
    sudo = "sudo " if os.geteuid() else ""
    refresh = f"{sudo}apt-get update && " if installer == "apt-get" else ""
    return f"{refresh}{sudo}{INSTALLERS[installer]} {_packages(programs, installer)}"


def _mac_command(programs: Sequence[str]) -> str:
    commands = []
    if any(name in FROM_XCODE for name in programs):
        commands.append("xcode-select --install")
    if others := [name for name in programs if name not in FROM_XCODE]:
        commands.append(f"brew install {_packages(others, 'brew')}")
    return " && ".join(commands)


def _packages(programs: Sequence[str], installer: str) -> str:
    named = {name: (PACKAGES | OPTIONAL).get(name, {}) for name in programs}
    return shlex.join(known.get(installer) or known.get("", name) for name, known in named.items())


def require(*programs: str, purpose: str) -> None:
    if absent := missing(programs):
        raise Problem(f"{purpose} needs {' and '.join(absent)}, not found on PATH.", f"Run: {install_command(absent)}")


def _can_install() -> bool:
    """Say whether packages can be installed without a password. Homebrew needs none, and refuses root."""
    is_root = os.geteuid() == 0
    if sys.platform == "darwin":
        return bool(shutil.which("brew")) and not is_root
    return is_root or subprocess.run("sudo -n true", shell=True, capture_output=True).returncode == 0


def _install(*programs: str) -> None:
    absent = missing(programs or needed())
    if not absent:
        return
    if _can_install():
        print(f"Installing {', '.join(absent)}", file=sys.stderr)
        subprocess.run(install_command(absent), shell=True, stdout=subprocess.DEVNULL)
    try:
        require(*absent, purpose="inhouse")
    except Problem as problem:
        sys.exit(str(problem))


if __name__ == "__main__":
    _install(*sys.argv[1:])
