"""Running git outside the sandbox. It is never asked to read or write a workspace's files: inhouse does that."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Self

from inhouse.hardware import programs
from inhouse.hardware.errors import Problem


def search_path(workspace: Path) -> str:
    """Return the PATH, less the folders in which the model could put a git of its own, such as .venv/bin."""
    path = os.pathsep.join(programs.beyond([workspace, *programs.WORKSPACES], os.get_exec_path()))
    if not shutil.which("git", path=path):
        raise Problem("Undo needs git, not found on PATH.", f"Run: {programs.install_command(['git'])}")
    return path


def as_variables(settings: Mapping[str, str]) -> dict[str, str]:
    """Return git settings as variables, which beat every file and reach the commands that git starts."""
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


@dataclass(frozen=True)
class Git:
    folder: Path
    environment: Mapping[str, str]
    remedy: str
    """What the user is told to do when git fails."""
    locks: tuple[int, ...] = ()
    """Descriptors that git keeps open, so that a lock lasts as long as a git that outlives inhouse."""

    def using(self, **variables: str) -> Self:
        return replace(self, environment={**self.environment, **variables})

    def __call__(self, *arguments: str, given: bytes | IO[bytes] = b"", fine: Collection[int] = (0,)) -> bytes:
        done = self.attempt(*arguments, given=given)
        if done.returncode not in fine:
            said = done.stderr.decode(errors="replace").strip()[:600] or f"exit status {done.returncode}"
            raise Problem(f"git {arguments[0]} failed in {self.folder}: {said}", self.remedy)
        return done.stdout

    def text(self, *arguments: str, given: bytes = b"", fine: Collection[int] = (0,)) -> str:
        return os.fsdecode(self(*arguments, given=given, fine=fine)).removesuffix("\n")

    def attempt(self, *arguments: str, given: bytes | IO[bytes] = b"") -> subprocess.CompletedProcess[bytes]:
        with self._start(arguments, subprocess.PIPE if isinstance(given, bytes) else given) as process:
            output = process.communicate(given if isinstance(given, bytes) else None)
        return subprocess.CompletedProcess(arguments, process.returncode, *output)

    def contents(self, objects: Iterable[str]) -> Iterator[bytes]:
        """Yield the objects' contents one at a time, so that any number fit in memory."""
        with tempfile.TemporaryFile() as wanted:
            names = list(objects)
            wanted.write("".join(f"{name}\n" for name in names).encode())
            wanted.seek(0)
            with self._start(["cat-file", "--batch"], wanted, subprocess.DEVNULL) as process:
                assert process.stdout
                for name in names:
                    size = process.stdout.readline().split()[2:]
                    data = process.stdout.read(int(size[0]) + 1) if size else b""
                    if not size or len(data) <= int(size[0]):
                        raise Problem(f"git cannot read the object {name} in {self.folder}.", self.remedy)
                    yield data[:-1]

    def _start(
        self, arguments: Iterable[str], stdin: int | IO[bytes], stderr: int = subprocess.PIPE
    ) -> subprocess.Popen[bytes]:
        # In a session of its own, git finishes what it began, and leaves no lock file, whatever ends inhouse.
        return subprocess.Popen(
            ["git", *arguments],
            cwd=self.folder,
            env=self.environment,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=stderr,
            pass_fds=self.locks,
            start_new_session=True,
        )
