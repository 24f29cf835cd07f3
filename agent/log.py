"""Events as JSON Lines: the form of a session's file and of --json."""

import contextlib
import functools
import json
import os
import typing
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

from pydantic import TypeAdapter
from pydantic.alias_generators import to_snake

from inhouse.agent.events import FORMAT, Event, Nested, RunStarted, StepFinished, StepStarted
from inhouse.hardware.errors import Problem

KINDS = {to_snake(kind.__name__): kind for kind in typing.get_args(Event)}


def to_line(event: Event) -> str:
    return json.dumps(to_fields(event)) + "\n"


def to_fields(event: Event) -> dict[str, typing.Any]:
    inner = {"event": to_fields(event.event)} if isinstance(event, Nested) else {}
    return {"type": to_snake(type(event).__name__), **asdict(event), **inner}


def from_fields(fields: dict[str, typing.Any]) -> Event | None:
    """Return the event, or None if its type is of a later release."""
    kind = fields.pop("type")
    if kind == "nested":
        inner = from_fields(fields["event"])
        return Nested(str(fields["call"]), str(fields["name"]), inner, at=inner.at) if inner else None
    if kind not in KINDS:
        return None
    if "at" not in fields:
        raise ValueError("An event says when it happened.")
    return _adapter(kind).validate_python(fields)


@functools.cache
def _adapter(kind: str) -> TypeAdapter[Event]:
    return TypeAdapter(KINDS[kind])


def read(file: Path) -> Iterator[Event]:
    """Yield a log's events, without a last line that a kill cut short, and without the types of later releases."""
    with file.open("rb") as log:
        for number, line in enumerate(log, 1):
            if not line.endswith(b"\n"):
                return
            try:
                fields = json.loads(line)
                if fields.get("format", FORMAT) != FORMAT:
                    raise Problem(f"{file} has a format that this inhouse does not know.", "Upgrade inhouse.")
                if event := from_fields(fields):
                    yield event
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
                remedy = "Remove that line, or move the file away."
                raise Problem(f"Line {number} of {file} is not an event.", remedy) from error


@contextlib.contextmanager
def appending(file: Path) -> Iterator[Callable[[Event], None]]:
    """Yield a function that adds an event to `file`, whole or not at all. Only its owner can read the file."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(file, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
        written = file.read_bytes()
        if written and not written.endswith(b"\n"):  # A torn line was never an event.
            log.truncate(written.rfind(b"\n") + 1)

        def append(event: Event) -> None:
            start = log.seek(0, os.SEEK_END)
            rest = to_line(event).encode()
            try:
                while rest:
                    rest = rest[log.write(rest) :]
                if isinstance(event, RunStarted | StepStarted | StepFinished):  # Undo needs these after a power cut.
                    os.fsync(log.fileno())
            except OSError as error:
                log.truncate(start)
                raise OSError(error.errno, error.strerror, str(file)) from error

        yield append
