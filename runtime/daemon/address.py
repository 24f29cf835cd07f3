"""Where the daemon for an inhouse home listens, and who may connect to it."""

import functools
import os
import socket
import stat
import struct
import sys
from pathlib import Path

from inhouse.agent.workspace.locks import key_of
from inhouse.hardware.digests import fingerprint
from inhouse.hardware.errors import Problem
from inhouse.runtime.config.paths import Paths
from inhouse.serving.engines.sockets import SOCKETS

LAYERS = ("runtime", "agent", "serving", "models", "hardware")


@functools.cache
def version() -> str:
    """Return a fingerprint of the code on disk, so that a pull into a checkout counts as well as an upgrade."""
    top = Path(__file__).parents[2]
    files = sorted((str(file), file.stat().st_mtime_ns) for layer in LAYERS for file in (top / layer).rglob("*.py"))
    return fingerprint([sys.prefix, files], 12)


def folder(paths: Paths) -> Path:
    """Return the private folder that holds the daemon's sockets.

    It is named like an engine's, so the sandbox hides it. It is in /tmp, since a socket's path holds about 100 bytes.
    """
    place = Path(f"/tmp/{SOCKETS}daemon-{os.getuid()}-{key_of(paths.data)}")
    try:
        status = place.lstat()
    except FileNotFoundError:
        return place
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise Problem(
            f"{place}, where the daemon listens, is not a folder that only you can enter.",
            "Have it deleted, or do without the daemon: export INHOUSE_DAEMON=false",
        )
    return place


def own_socket(paths: Paths) -> Path:
    """Return this version's socket.

    Each version has its own, so a running command keeps its daemon through an upgrade.
    """
    return folder(paths) / f"{version()}.sock"


def sockets(paths: Paths) -> list[Path]:
    return sorted(folder(paths).glob("*.sock"))


def is_trusted(connection: socket.socket) -> bool:
    """Say whether the other end is this user, outside any sandbox.

    A sandbox whose workspace is /tmp can see a socket folder that was made after it started.
    """
    if not (found := peer(connection)):
        return True
    pid, user = found
    try:
        return user == os.getuid() and _depth(pid) == _depth("self")
    except OSError:
        return False


def peer(connection: socket.socket) -> tuple[int, int] | None:
    """Return the other end's process id and user id, or None where the system does not tell them."""
    if not hasattr(socket, "SO_PEERCRED"):
        return None
    pid, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, user


def _depth(pid: int | str) -> int:
    """Return how many PID namespaces the process is in."""
    lines = Path(f"/proc/{pid}/status").read_bytes().splitlines()
    return next((len(line.split()) - 1 for line in lines if line.startswith(b"NSpid:")), 1)
