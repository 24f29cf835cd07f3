"""Granted ports: each is listened on within the sandbox's network, and relayed to the host's loopback."""

import contextlib
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from inhouse.hardware.errors import Problem

LISTEN = """
import socket, sys
listeners = [socket.create_server(("127.0.0.1", int(port))) for port in sys.argv[1:]]
socket.send_fds(socket.socket(fileno=0), [b"."], [listener.fileno() for listener in listeners])
"""
REMEDY = "Install nsenter (util-linux), and use bubblewrap or Podman. Or take ports out of permissions.toml."


def entry_to(pid: int, nsenter: str) -> list[str]:
    """Return what to put before a command to run it in that process's network."""
    try:
        has_own_users = not Path(f"/proc/{pid}/ns/user").samefile("/proc/self/ns/user")
    except OSError as error:
        raise Problem(f"The sandbox's network cannot be entered: {error.strerror}.", REMEDY) from error
    user_options = ["--user", "--preserve-credentials"] if has_own_users else []
    return [nsenter, f"--target={pid}", "--net", *user_options, "--"]


@contextlib.contextmanager
def relayed(entry: Sequence[str], ports: Sequence[int]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for listener in _listeners(entry, sorted(set(ports))) if ports else ():
            stack.callback(_shut, listener)
            threading.Thread(target=_accept, args=[listener], daemon=True).start()
        yield


def _listeners(entry: Sequence[str], ports: Sequence[int]) -> list[socket.socket]:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        command = [*entry, sys.executable, "-IS", "-c", LISTEN, *map(str, ports)]
        try:
            made = subprocess.run(command, stdin=theirs.fileno(), capture_output=True, errors="replace")
            fault = made.returncode and made.stderr.strip().rpartition("\n")[2]
        except OSError as error:
            fault = str(error)
        if fault != 0:
            raise Problem(f"The granted ports cannot be opened in the sandbox: {fault}", REMEDY)
        return [socket.socket(fileno=descriptor) for descriptor in socket.recv_fds(ours, 1, len(ports))[1]]


def _accept(listener: socket.socket) -> None:
    with listener, contextlib.suppress(OSError):
        port = listener.getsockname()[1]
        while True:
            threading.Thread(target=_relay, args=[listener.accept()[0], port], daemon=True).start()


def _relay(inner: socket.socket, port: int) -> None:
    with inner, contextlib.suppress(OSError), socket.create_connection(("localhost", port)) as outer:
        back = threading.Thread(target=_copy, args=[outer, inner], daemon=True)
        back.start()
        _copy(inner, outer)
        back.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
    _shut(sink, socket.SHUT_WR)


def _shut(connection: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(how)
