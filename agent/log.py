"""Events as JSON Lines: the form of a session's file and of --json."""

import contextlib
import json
import os
import typing
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter
from pydantic.alias_generators import to_snake

from inhouse.agent.events import Event

KINDS = {to_snake(kind.__name__): kind for kind in typing.get_args(Event)}


def to_line(event: Event) -> str:
    return json.dumps({"type": to_snake(type(event).__name__), **asdict(event)}) + "\n"


def from_line(line: str) -> Event:
    fields = json.loads(line)
    event: Event = TypeAdapter(KINDS[fields.pop("type")]).validate_python(fields)
    return event


@contextlib.contextmanager
def appending(file: Path) -> Iterator[Callable[[Event], None]]:
    """Yield a function that adds an event to `file`, whole or not at all. Only its owner can read the file."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(file, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)) as log:

        def append(event: Event) -> None:
            start, rest = log.seek(0, os.SEEK_END), to_line(event).encode()
            try:
                while rest:
                    rest = rest[log.write(rest) :]
            except OSError as error:
                log.truncate(start)
                raise OSError(error.errno, error.strerror, str(file)) from error

        yield append
