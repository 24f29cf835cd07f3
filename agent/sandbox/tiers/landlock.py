"""The Landlock tier, for hosts that allow no user namespaces."""

import contextlib
import functools
import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from inhouse.agent.sandbox import writes
from inhouse.agent.sandbox.survey import ProtectedPaths
from inhouse.agent.sandbox.tiers import confine
from inhouse.agent.sandbox.tiers.base import Launch
from inhouse.agent.sandbox.tiers.on_host import WithPrivateHome, program, supervised
from inhouse.agent.sandbox.view import SYSTEM, SandboxView, private
from inhouse.agent.workspace.files import SHARED_MEMORY
from inhouse.hardware.errors import Problem, UsageProblem

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
OLDEST = 3
"""The oldest version of Landlock that will do. Earlier ones let any file be truncated."""


def require() -> None:
    if confine.version() < OLDEST:
        raise Problem(
            "This kernel has no Landlock, or too old a one.",
            "It takes Linux 6.2 on x86-64 or Arm, with landlock in the kernel's lsm= list.",
        )


class Landlock(WithPrivateHome):
    name = "landlock"
    gaps = (
        "a command from reading secret files within the workspace, from changing .git and .inhouse by a trick, "
        "from changing the modes and times of your other files, or from using /dev/shm"
    )

    def __init__(self, view: SandboxView) -> None:
        super().__init__(view)
        for folder in filter(Path.exists, view.workspace.hidden):
            if folder.name != SHARED_MEMORY:
                raise UsageProblem(f"Landlock cannot hide {folder} within the workspace.", "Work in another folder.")

    @classmethod
    def cannot_stop(cls) -> str:
        if confine.version() < confine.FIRST_WITH_SCOPES:
            return f"{cls.gaps}, nor on this kernel from signalling your processes"
        return cls.gaps

    def launch(
        self, command: Sequence[str], protected: ProtectedPaths, variables: Mapping[str, str], *, lasting: bool
    ) -> Launch:
        (listeners := (self.neighbour or self).scratch / "listeners").mkdir(exist_ok=True)
        # Within the workspace nothing can be hidden from a command that writes, and one that only reads sees the same.
        elsewhere = (path for path in protected.hidden if not self.view.workspace.root_of(path))
        hidden = {*self._private, *elsewhere, *map(Path.resolve, self.covers)}
        settings = self.view.settings
        system = [*SYSTEM, "/proc"]
        has_network = settings.network and not protected.is_offline
        writable = [self.own] if protected.is_read_only else self.writable
        if has_network:
            system.append("/etc/resolv.conf")
        readable = dict.fromkeys(
            [
                *(Path(folder).resolve() for folder in system),
                *self.readable,
                *(place for place in self.writable if place not in writable),
            ]
        )
        files = [rule for folder in readable for rule in _around(folder, hidden)]
        files += [*(("write", str(place)) for place in (*writable, *DEVICES)), ("share", "/dev/shm")]
        written = writes.Writes({str(path) for path in (*protected.read_only, *protected.hidden)})
        if protected.is_read_only:  # Landlock itself lets a command change a file's mode.
            written.protected = {str(place) for place in self.writable if place not in writable}
        tracer = writes.relayed(written)
        plan = {
            "tracer": tracer,
            "traced": writes.instructions(),
            "files": files,
            "environment": {**self.environment, **variables},
            "network": has_network,
            "threads": self.threads,
            "ports": () if protected.is_offline else self.view.ports,
            "listeners": listeners,
            "sockets": writable,
            "host_sockets": list(_inodes(protected.sockets)),
        }
        descriptor = os.memfd_create("plan")
        os.pwrite(descriptor, json.dumps(plan, default=str).encode(), 0)
        libraries = {name: value for name, value in self.view.host_environment.items() if name == "LD_LIBRARY_PATH"}
        launch = supervised([*program("confine"), str(descriptor), *command], libraries)
        return replace(launch, descriptors=[*launch.descriptors, descriptor, tracer], writes=written)

    @functools.cached_property
    def _private(self) -> list[Path]:
        return list(private(Path("/etc")))


def _around(path: Path, hidden: Collection[Path]) -> Iterator[tuple[str, str | Path]]:
    """Yield the rules that let a command read `path` but for what is hidden.

    Landlock can only allow. So a folder with something hidden in it is allowed piece by piece.
    """
    if not (within := [each for each in hidden if each.is_relative_to(path)]):
        yield "read", path
    elif path not in within:
        yield "list", path
        with contextlib.suppress(OSError):
            yield from (rule for entry in path.iterdir() if not entry.is_symlink() for rule in _around(entry, within))


def _inodes(files: Sequence[Path]) -> Iterator[int]:
    for file in files:
        with contextlib.suppress(OSError):
            yield file.stat().st_ino
