"""What every kind of sandbox does."""

import contextlib
import functools
import os
import signal
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from inhouse.agent.sandbox.activation import Activation
from inhouse.agent.sandbox.survey import ProtectedPaths
from inhouse.agent.sandbox.view import SandboxView
from inhouse.agent.sandbox.writes import Writes
from inhouse.hardware import scratch

SCRATCH = "inhouse-sandbox-"
THREADS_PER_PROCESS = 16


def _terminate(pid: int) -> None:
    os.kill(pid, signal.SIGTERM)
    os.kill(pid, signal.SIGCONT)


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    environment: Mapping[str, str]
    descriptors: Sequence[int] = ()
    """The descriptors that the process inherits. They are closed here once it has started."""
    lifeline: socket.socket | None = None
    """A socket that stays open while the process runs, by which it can tell that inhouse has died."""
    end: Callable[[int], None] = _terminate
    """Ends the process with that id, and all that it started."""
    after: Callable[[], None] = lambda: None
    folder: Path | None = None
    """The folder to start it in, if that is not the workspace."""
    is_limited: bool = True
    """Whether inhouse has to hold it to the limits on memory and processes."""
    writes: Writes = field(default_factory=Writes)
    traces_starter: bool = False
    """Whether its writes are to be traced through the thread that starts it."""


class Tier(ABC):
    name: ClassVar[str]
    gaps: ClassVar[str] = "a kernel exploit, a full disk, or harm done by the workspace's code when you run it yourself"
    """What it cannot stop, as the end of a sentence that begins "It cannot stop"."""
    protects_workspace: ClassVar[bool] = True
    has_host_programs: ClassVar[bool] = True
    has_mounts: ClassVar[bool] = True
    """Whether commands get mounts, processes and a network of their own."""
    scratch_places: ClassVar[str] = "/tmp and ~"
    """The folders of its own that a command can write to, as the model should name them."""

    def __init__(self, view: SandboxView) -> None:
        self.view = view
        self.stack = contextlib.ExitStack()
        self.neighbour: Tier | None = None
        """A sandbox of the same tier whose loopback this one shares. Containers cannot do that."""

    @property
    def own_tmp(self) -> Path | None:
        """The host's folder that commands see as /tmp, if they see one there."""
        return None

    @classmethod
    def cannot_stop(cls) -> str:
        return cls.gaps

    @abstractmethod
    def launch(
        self, command: Sequence[str], protected: ProtectedPaths, variables: Mapping[str, str], *, lasting: bool
    ) -> Launch:
        """Return how to start a command in this sandbox. `lasting` says that other commands may run beside it."""

    def network_entry(self) -> Sequence[str]:
        """Return the words that start a command in the network of the jobs, or none if that is the host's."""
        return ()

    def activated(self, command: Sequence[str], activation: Activation) -> tuple[Sequence[str], dict[str, str]]:
        """Return the command and the variables that run it in the project's environment."""
        return command, activation.variables(self.view.environment)

    @property
    def threads(self) -> int:
        """A limit of the kernel's, to catch a fork bomb between two looks. It may count all of the user's threads."""
        return THREADS_PER_PROCESS * max(self.view.settings.processes, 1024)

    def exposed_scratch(self) -> list[Path]:
        """Return where commands would see sandboxes' scratch folders, as they do if they can write to the host's /tmp.

        These must be hidden, since a link put in the place of a mount's source would show what it leads to.
        """
        if not any(map(self.scratch.is_relative_to, (self.view.top, *map(Path.resolve, self.view.writable)))):
            return []
        return [place for folder in scratch.folders(SCRATCH) for place in self.view.places_of(folder.resolve())]

    def write_mirror_settings(self, home: Path) -> None:
        """Fill a home folder that no command has used yet with the user's settings for package mirrors."""
        for name, text in self.view.mirrors.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text, encoding="utf-8")

    def close(self) -> None:
        self.stack.close()

    @functools.cached_property
    def scratch(self) -> Path:
        return self.stack.enter_context(scratch.watched_folder(SCRATCH)).resolve()


def lifeline() -> tuple[socket.socket, int]:
    ours, theirs = socket.socketpair()
    return ours, theirs.detach()
