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

START_SECONDS, ANSWER_SECONDS = 120, 60
WITHOUT = "To do without it: export INHOUSE_DAEMON=false"


@dataclass(frozen=True)
class Link:
    paths: Paths
    settings: Settings

    async def stream(self, name: str, *arguments: object) -> AsyncGenerator[Any]:
        """Closing the stream cancels the call."""
        connection = _connected(address.own_socket(self.paths)) or await asyncio.to_thread(self._started)
        reader, writer = await asyncio.open_unix_connection(sock=connection)
        try:
            with _explained(self.paths):
                writer.write(wire.framed((name, arguments)))
                while (value := await wire.receive(reader)) is not wire.END:
                    yield value
        finally:
            writer.close()

    def ask(self, name: str, *arguments: object) -> Any:
        """For a call with one answer, which can be made twice: a daemon may be ending just as it is called."""

        def once() -> Any:
            connection = _connected(address.own_socket(self.paths)) or self._started()
            return _asked(self.paths, connection, name, arguments)

        try:
            return once()
        except wire.Lost:
            return once()

    def _started(self) -> socket.socket:
        own, log = address.own_socket(self.paths), self.paths.daemon_log
        ask_all(self.paths, "stop", None, but=own)
        with Locks(self.paths.locks).held("daemon"):
            if connection := _connected(own):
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
            if connection := _connected(own):
                return connection
            said = "".join(log.read_text(errors="replace").splitlines()[-1:])
            raise Problem(f"The daemon did not start. {said[:300]}", f"Its log is {log}. {WITHOUT}")


def ask_all(paths: Paths, name: str, *arguments: object, but: Path | None = None) -> list[Any]:
    """The answers of the daemons that are running, whatever their version. Starts none."""
    answers = []
    for place in address.sockets(paths):
        if place != but and (connection := _connected(place)):
            with contextlib.suppress(wire.Lost):
                answers.append(_asked(paths, connection, name, arguments))
    return answers


def _connected(place: Path) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    with contextlib.suppress(FileNotFoundError, ConnectionError):
        connection.connect(str(place))
        if address.is_trusted(connection):
            return connection
    connection.close()
    return None


def _asked(paths: Paths, connection: socket.socket, name: str, arguments: tuple[object, ...]) -> Any:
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
        remedy = f"Run the command again. If it recurs, see {paths.daemon_log}. {WITHOUT}"
        raise wire.Lost("The daemon stopped answering.", remedy) from error
