"""Whether bubblewrap can make namespaces on this host, and what else it can do."""

import functools
import subprocess
from collections.abc import Sequence
from pathlib import Path

from inhouse.hardware import programs
from inhouse.hardware.errors import Problem

ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
KERNEL_FILES = ("--proc", "/proc", "--dev", "/dev")


class NoNamespaces(Problem):
    """It is installed, but the host will not let it work."""


def program() -> str:
    return programs.outside_workspace("bwrap") or "/usr/bin/bwrap"


@functools.cache
def require() -> None:
    programs.require("bwrap", purpose="The sandbox")
    if (result := _trial()).returncode:
        raise NoNamespaces(
            f"bubblewrap cannot make a sandbox here: {result.stderr.strip()}",
            "Allow unprivileged user namespaces. On Ubuntu 24.04, run: "
            "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0. In Docker, add: "
            "--security-opt seccomp=unconfined --security-opt apparmor=unconfined "
            "--security-opt systempaths=unconfined",
        )


def has(option: str) -> bool:
    return option in _usage()


@functools.cache
def can_overlay(folders: tuple[Path, ...]) -> bool:
    layers = [word for folder in folders for word in ("--overlay-src", str(folder), "--tmp-overlay", str(folder))]
    return not _trial(layers).returncode


def works_within(entry: Sequence[str]) -> bool:
    """When it is started through that command."""
    try:
        return not _trial(["--share-net"], entry).returncode
    except OSError:
        return False


@functools.cache
def _usage() -> list[str]:
    return subprocess.run([program(), "--help"], capture_output=True, errors="replace").stdout.split()


def _trial(layers: Sequence[str] = (), entry: Sequence[str] = ()) -> subprocess.CompletedProcess[str]:
    command = [*entry, program(), *ISOLATION, "--ro-bind", "/", "/", *KERNEL_FILES, *layers, "/bin/sh", "-c", ":"]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
