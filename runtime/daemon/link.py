"""Calling the daemon, and starting it if need be."""

import asyncio
import contextlib
import errno
import os
import socket
import subprocess
import sys
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inhouse.agent.workspace.locks import Locks
from inhouse.hardware import programs
from inhouse.hardware.errors import Problem
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.daemon import address, wire

START_SECONDS = 120
ANSWER_SECONDS = 60
HOW_TO_DISABLE = "To do without it: export INHOUSE_DAEMON=false"


@dataclass(frozen=True)
class Link:
    paths: Paths
    settings: Settings

    async def stream(self, name: str, *arguments: object) -> AsyncGenerator[Any]:
        """Make a call and yield its values. Closing the stream cancels the call."""
        connection = _connect(address.own_socket(self.paths)) or await asyncio.to_thread(self._start_daemon)
        reader, writer = await asyncio.open_unix_connection(sock=connection)
        try:
            with _explained(self.paths):
                writer.write(wire.framed((name, arguments)))
                while (value := await wire.receive(reader)) is not wire.END:
                    yield value
        finally:
            writer.close()

    def ask(self, name: str, *arguments: object) -> Any:
        """Make a call that has one answer. It may be made twice, since a daemon can be exiting just as it is called."""

        def once() -> Any:
            connection = _connect(address.own_socket(self.paths)) or self._start_daemon()
            return _call_once(self.paths, connection, name, arguments)

        try:
            return once()
        except wire.Lost:
            return once()

    def _start_daemon(self) -> socket.socket:
        own = address.own_socket(self.paths)
        log = self.paths.daemon_log
        ask_all(self.paths, "stop", None, but=own)
        with Locks(self.paths.locks).held("daemon"):
            if connection := _connect(own):
                return connection
            for place in address.sockets(self.paths):  # Those of daemons that were killed.
                with socket.socket(socket.AF_UNIX) as trial:
                    if trial.connect_ex(str(place)) == errno.ECONNREFUSED:
                        place.unlink(missing_ok=True)
            log.parent.mkdir(parents=True, exist_ok=True)
            given = (self.paths.config, self.paths.data, self.paths.cache, self.settings.idle_seconds, own.stem)
            command = [sys.executable, "-P", "-m", "inhouse.runtime.daemon", *map(str, given)]
            with log.open("wb") as errors, contextlib.suppress(subprocess.TimeoutExpired):
                subprocess.run(  # It closes its output once it listens.
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    cwd="/",
                    env={**os.environ, "PATH": programs.host_path()},
                    start_new_session=True,
                    timeout=START_SECONDS,
                )
            if connection := _connect(own):
                return connection
            last_line = "".join(log.read_text(errors="replace").splitlines()[-1:])
            raise Problem(f"The daemon did not start. {last_line[:300]}", f"Its log is {log}. {HOW_TO_DISABLE}")


def ask_all(paths: Paths, name: str, *arguments: object, but: Path | None = None) -> list[Any]:
    """Return the answers of all running daemons, whatever their version, without starting one."""
    answers = []
    for place in address.sockets(paths):
        if place != but and (connection := _connect(place)):
            with contextlib.suppress(wire.Lost):
                answers.append(_call_once(paths, connection, name, arguments))
    return answers


def _connect(place: Path) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    with contextlib.suppress(FileNotFoundError, ConnectionError):
        connection.connect(str(place))
        if address.is_trusted(connection):
            return connection
    connection.close()
    return None


def _call_once(paths: Paths, connection: socket.socket, name: str, arguments: tuple[object, ...]) -> Any:
    with connection, connection.makefile("rb") as stream, _explained(paths):
        connection.settimeout(ANSWER_SECONDS)
        connection.sendall(wire.framed((name, arguments)))
        try:
            return wire.read(stream)
        except TimeoutError:
            process = address.peer(connection)
            remedy = f"End it with: kill -9 {process[0]}" if process else "End its process."
            raise Problem(f"The daemon has not answered in {ANSWER_SECONDS} s.", remedy) from None


@contextlib.contextmanager
def _explained(paths: Paths) -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionError) as error:
        remedy = f"Run the command again. If it recurs, see {paths.daemon_log}. {HOW_TO_DISABLE}"
        raise wire.Lost("The daemon stopped answering.", remedy) from error
