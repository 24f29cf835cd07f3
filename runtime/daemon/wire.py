"""What goes over the daemon's socket: one call to a connection, answered by any number of values and then an end.

Values are pickled, since both ends are one user's and run the same code. Only `status` and `stop` cross versions, so
they and their answers hold nothing but built-in types, and this framing never changes.
"""

import asyncio
import pickle
from dataclasses import dataclass
from typing import IO, Any

from inhouse.hardware.errors import Problem

END = None
HEADER_BYTES = 4


class Lost(Problem):
    """The daemon went away in mid-call."""


@dataclass(frozen=True)
class Failure:
    """An exception taken apart for sending. Pickle would call its class with the wrong arguments."""

    kind: type[Exception]
    args: tuple[Any, ...]
    fields: dict[str, Any]

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        return cls(type(error), error.args, vars(error))

    def error(self) -> Exception:
        error = self.kind.__new__(self.kind)
        error.args = self.args
        vars(error).update(self.fields)
        return error


def framed(value: object) -> bytes:
    data = pickle.dumps(value, protocol=5)
    return len(data).to_bytes(HEADER_BYTES) + data


async def receive(reader: asyncio.StreamReader) -> Any:
    """Return the next value. Raise EOFError if the other end has gone."""
    return _unpickle(await reader.readexactly(int.from_bytes(await reader.readexactly(HEADER_BYTES))))


def read(stream: IO[bytes]) -> Any:
    size = int.from_bytes(stream.read(HEADER_BYTES))
    data = stream.read(size)
    if not size or len(data) < size:
        raise EOFError
    return _unpickle(data)


def _unpickle(data: bytes) -> Any:
    if isinstance(value := pickle.loads(data), Failure):
        raise value.error()
    return value
