"""Relaying ports between the sandbox's loopback and the host's: granted ones outwards, and opened ones inwards."""

import contextlib
import errno
import functools
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from inhouse.hardware.errors import Problem

LISTEN = """
import socket, sys
listeners = [socket.create_server(("127.0.0.1", int(port))) for port in sys.argv[1:]]
socket.send_fds(socket.socket(fileno=0), [b"."], [listener.fileno() for listener in listeners])
"""
CONNECT = """
import socket, sys
connection = socket.create_connection(("localhost", int(sys.argv[1])))
socket.send_fds(socket.socket(fileno=0), [b"."], [connection.fileno()])
"""
REMEDY = "Install nsenter (util-linux), and use bubblewrap or Podman. Or do without ports, hosts and mirrors."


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
        try:
            listeners = _sockets_within(entry, LISTEN, sorted(set(ports))) if ports else []
        except OSError as error:
            raise Problem(f"The granted ports cannot be opened in the sandbox: {error}", REMEDY) from error
        for listener in listeners:
            connect = functools.partial(socket.create_connection, ("localhost", listener.getsockname()[1]))
            stack.enter_context(_serving(listener, connect))
        yield


@contextlib.contextmanager
def forwarded(entry: Sequence[str], port: int) -> Iterator[int]:
    """Lead a port of the host's loopback to `port` in the sandbox, and yield its number: the same, if that is free."""
    try:
        listener = socket.create_server(("127.0.0.1", 0 if _is_taken_on_ipv6(port) else port))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    with _serving(listener, lambda: _sockets_within(entry, CONNECT, [port])[0]):
        yield listener.getsockname()[1]


def _is_taken_on_ipv6(port: int) -> bool:
    """Say whether another server has the port at ::1, where a browser looks for localhost first."""
    try:
        socket.create_server(("::1", port), family=socket.AF_INET6).close()
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return False


def _sockets_within(entry: Sequence[str], script: str, ports: Sequence[int]) -> list[socket.socket]:
    """Return the socket that a script makes for each port in the sandbox's network, or raise OSError."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        command = [*entry, sys.executable, "-IS", "-c", script, *map(str, ports)]
        made = subprocess.run(command, stdin=theirs.fileno(), capture_output=True, errors="replace")
        if made.returncode:
            raise OSError(made.stderr.strip().rpartition("\n")[2])
        return [socket.socket(fileno=descriptor) for descriptor in socket.recv_fds(ours, 1, len(ports))[1]]


@contextlib.contextmanager
def _serving(listener: socket.socket, connect: Callable[[], socket.socket]) -> Iterator[None]:
    """Relay each of a listener's connections to one that `connect` makes, until the block ends."""
    threading.Thread(target=_accept, args=[listener, connect], daemon=True).start()
    try:
        yield
    finally:
        _shut(listener)


def _accept(listener: socket.socket, connect: Callable[[], socket.socket]) -> None:
    with listener, contextlib.suppress(OSError):
        while True:
            threading.Thread(target=_relay, args=[listener.accept()[0], connect], daemon=True).start()


def _relay(inner: socket.socket, connect: Callable[[], socket.socket]) -> None:
    with inner, contextlib.suppress(OSError), connect() as outer:
        splice(inner, outer)


def splice(inner: socket.socket, outer: socket.socket) -> None:
    """Copy between two connections, in both directions, until both have ended."""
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
