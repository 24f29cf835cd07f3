"""Whether bubblewrap can make namespaces on this host, and what else it can do.

Set-up runs this module to offer the AppArmor profile where one is needed.
"""

import functools
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from inhouse.hardware import apparmor, programs
from inhouse.hardware.errors import Problem

ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
KERNEL_FILES = ("--proc", "/proc", "--dev", "/dev")


class NoNamespaces(Problem):
    """bubblewrap is installed, but the host does not let it make namespaces."""


def program() -> str:
    return programs.outside_workspace("bwrap") or "/usr/bin/bwrap"


@functools.cache
def require() -> None:
    """Raise a Problem unless bubblewrap can make a sandbox here."""
    programs.require("bwrap", purpose="The sandbox")
    result = _trial()
    if result.returncode:
        raise NoNamespaces(f"bubblewrap cannot make a sandbox here: {result.stderr.strip()}", _remedy())


def _remedy() -> str:
    if not apparmor.restricts_namespaces():
        return (
            "Allow unprivileged user namespaces. In Docker, add: --security-opt seccomp=unconfined "
            "--security-opt apparmor=unconfined --security-opt systempaths=unconfined"
        )
    if not _is_the_systems():
        return f"AppArmor restricts namespaces here. Install {apparmor.BWRAP}, and take {program()} off your PATH."
    return f"Let bubblewrap alone make namespaces, with an AppArmor profile. Run: {apparmor.command()}"


def offer_profile() -> None:
    """Offer the AppArmor profile, if bubblewrap needs it here."""
    if not (apparmor.restricts_namespaces() and _is_the_systems()):
        return
    # The restriction spares root, who may be installing for others.
    is_needed = _trial().returncode or (os.geteuid() == 0 and not apparmor.existing_profile())
    if is_needed and apparmor.offer():
        print("The profile is loaded.", file=sys.stderr)


def _is_the_systems() -> bool:
    return apparmor.BWRAP.exists() and Path(program()).resolve() == apparmor.BWRAP


def has(option: str) -> bool:
    """Return whether this version of bubblewrap has the command-line option."""
    return option in _usage()


def works_with(layers: Sequence[str]) -> bool:
    """Return whether bubblewrap can make the mounts that these arguments name."""
    return not _trial(layers).returncode


def works_within(entry: Sequence[str]) -> bool:
    """Return whether bubblewrap works when it is started through the command `entry`."""
    try:
        return not _trial(["--share-net"], entry).returncode
    except OSError:
        return False


@functools.cache
def _usage() -> list[str]:
    return subprocess.run([program(), "--help"], capture_output=True, errors="replace").stdout.split()


def _trial(layers: Sequence[str] = (), entry: Sequence[str] = ()) -> subprocess.CompletedProcess[str]:
    """Run a command that does nothing in a sandbox, to see whether such a sandbox can be made."""
    command = [*entry, program(), *ISOLATION, "--ro-bind", "/", "/", *KERNEL_FILES, *layers, "/bin/sh", "-c", ":"]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")


if __name__ == "__main__":
    try:
        offer_profile()
    except KeyboardInterrupt:
        sys.exit(130)
