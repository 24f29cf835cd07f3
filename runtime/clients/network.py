"""A network in which a client reaches nothing but the server."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from urllib.parse import urlsplit

from inhouse.agent.sandbox.tiers import ports
from inhouse.hardware import bubblewrap, programs
from inhouse.hardware.errors import UsageProblem

NAMESPACES = ("--unshare-user", "--unshare-net", "--dev-bind", "/", "/")


def require() -> None:
    """Raise a Problem unless such a network can be made here."""
    if sys.platform != "linux":
        raise UsageProblem("--no-network works only on Linux.", "Leave it out, or run the client in a container.")
    programs.require("bwrap", "nsenter", purpose="--no-network")
    bubblewrap.require()


@contextlib.contextmanager
def only_to(url: str) -> Iterator[list[str]]:
    """Yield the words that start a command in a network of its own, where only the server's port leads out.

    An idle process holds the network. If bubblewrap ran the client itself, it would die of a Ctrl-C for the client.
    """
    server = urlsplit(url)
    if server.hostname not in ("127.0.0.1", "localhost") or not server.port:
        raise UsageProblem(
            f"--no-network needs a server at a port of 127.0.0.1, not at {url}.",
            "Bring it here with ssh -L 8765:127.0.0.1:8765 HOST, and leave out --url and --host.",
        )
    command = [bubblewrap.program(), *NAMESPACES, "/bin/sh", "-c", "echo $$; read _"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as holder:
        assert holder.stdout
        entry = ports.entry_to(int(holder.stdout.readline() or 0), programs.outside_workspace("nsenter") or "nsenter")
        with ports.relayed(entry, [server.port]):
            yield entry
