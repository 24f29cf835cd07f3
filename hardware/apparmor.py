"""The AppArmor profile that lets bubblewrap alone make user namespaces where Ubuntu restricts them."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
PROFILES = Path("/etc/apparmor.d")
PARSER = Path("/usr/sbin/apparmor_parser")
BWRAP = Path("/usr/bin/bwrap")
"""The only copy of bubblewrap that gets a profile.

One that a user can replace would let any program make namespaces.
"""
OWN_PROFILE = Path(__file__).with_name("bwrap-apparmor.txt")
INSTALLED_NAME = "bwrap-userns-restrict"
FOR_BWRAP = re.compile(r"(?m)^\s*(profile\s+bwrap\s|(profile\s+(\S+\s+)?)?\"?[/@]\S*/bwrap\"?\s[^#\n]*\{\s*(#.*)?$)")
EXPLANATION = "AppArmor keeps bubblewrap from making a sandbox here. A profile lifts that for bubblewrap alone."


def restricts_namespaces() -> bool:
    """Say whether the restriction is on, and can be eased from here. In a container, only the host can do that."""
    with contextlib.suppress(OSError):
        return RESTRICTION.read_text().strip() == "1" and PARSER.exists()
    return False


def existing_profile() -> Path | None:
    """Return the file that has a profile for bubblewrap. Of two profiles for one program, AppArmor uses neither."""
    for file in sorted(PROFILES.glob("*")):
        is_leftover = re.search(r"^\.|~$|\.(dpkg-\w+|orig|rej)$", file.name)
        with contextlib.suppress(OSError):
            if not is_leftover and FOR_BWRAP.search(file.read_text(errors="replace")):
                return file
    return None


def command() -> str:
    """Return the shell command that loads the system's profile for bubblewrap, or else installs and loads ours."""
    steps: list[list[str | Path]] = []
    file = existing_profile()
    if not file:
        file = PROFILES / INSTALLED_NAME
        steps.append(["install", "-m", "644", OWN_PROFILE, file])
    disabling_link = PROFILES / "disable" / file.name
    if disabling_link.is_symlink():
        steps.append(["rm", disabling_link])
    steps.append([PARSER, "--replace", file])
    sudo = "sudo " if os.geteuid() else ""
    return " && ".join(sudo + shlex.join(map(str, step)) for step in steps)


def offer() -> bool:
    """Show the command, and run it if the user agrees at a terminal. Return whether it ran and succeeded."""
    step = command()
    print(f"{EXPLANATION} To set it up, run:\n  {step}", file=sys.stderr)
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    print("Run that now? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        return False
    # The PATH of an activated environment leads into a workspace, where the agent may have put a sudo.
    return subprocess.run(step, shell=True, env=os.environ | {"PATH": os.defpath}).returncode == 0
