"""Where a home's daemon listens, and who may talk to it."""

import functools
import hashlib
import os
import socket
import stat
import struct
import sys
from pathlib import Path

from inhouse.agent.workspace.locks import key_of
from inhouse.hardware.errors import Problem
from inhouse.runtime.config.paths import Paths
from inhouse.serving.engines.process import SOCKETS

LAYERS = ("runtime", "agent", "serving", "models", "hardware")


@functools.cache
def version() -> str:
    """Of the code on disk, so that a pull into a checkout counts as well as an upgrade."""
    top = Path(__file__).parents[2]
    files = sorted((str(file), file.stat().st_mtime_ns) for layer in LAYERS for file in (top / layer).rglob("*.py"))
    return hashlib.sha256(repr([sys.prefix, files]).encode()).hexdigest()[:12]


def folder(paths: Paths) -> Path:
    """Named as an engine's is, which has the sandbox hide it. In /tmp, since a socket's path holds about 100 bytes."""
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
    """Each version has its own, so that a command keeps the daemon that understands it through an upgrade."""
    return folder(paths) / f"{version()}.sock"


def sockets(paths: Paths) -> list[Path]:
    return sorted(folder(paths).glob("*.sock"))


def is_trusted(connection: socket.socket) -> bool:
    """Whether the other end is this user, in no sandbox. One whose workspace is /tmp hides only the older folders."""
    if not (found := peer(connection)):
        return True
    try:
        return found[1] == os.getuid() and _depth(found[0]) == _depth("self")
    except OSError:
        return False


def peer(connection: socket.socket) -> tuple[int, int] | None:
    """The other end's process and user, where the system tells them."""
    if not hasattr(socket, "SO_PEERCRED"):
        return None
    pid, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, user


def _depth(pid: int | str) -> int:
    """How many process namespaces it is in."""
    lines = Path(f"/proc/{pid}/status").read_bytes().splitlines()
    return next((len(line.split()) - 1 for line in lines if line.startswith(b"NSpid:")), 1)
