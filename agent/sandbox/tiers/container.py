"""The Podman and Docker tiers: one container for a run, from an image that the user names."""

import contextlib
import csv
import io
import os
import resource
import shutil
import signal
import subprocess
import threading
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.agent.sandbox.activation import Activation
from inhouse.agent.sandbox.survey import ProtectedPaths
from inhouse.agent.sandbox.tiers import ports
from inhouse.agent.sandbox.tiers.base import Launch, Tier
from inhouse.agent.sandbox.view import SandboxView
from inhouse.hardware.errors import Problem

ISOLATION = ("--cap-drop=ALL", "--security-opt=no-new-privileges", "--security-opt=label=disable", "--pull=never")
FIRST = "trap '' CHLD; echo ready; exec cat >/dev/null"
"""The container ends when its input does, which is when inhouse dies at the latest. Orphans leave no zombies."""
SWEEP_ALL = "kill -9 -1"
SWEEP_MARKED = """
for round in 1 2 3; do
  for file in /proc/[0-9]*/environ; do
    while IFS= read -r -d '' entry; do
      [ "$entry" = "$1" ] && { pid=${file#/proc/}; kill -9 "${pid%/*}"; }
    done <"$file"
  done
done
"""
ACTIVATE = """
if [ -x "$1/bin/python" ]; then export VIRTUAL_ENV=$1; fi
PATH=${2:+$2:}$PATH; shift 2; exec "$@"
"""
"""Only the container knows its PATH, and whether the image has the Python that an environment was made from."""
CLIENT_SECONDS = 60


def require(engine: str, image: str, environment: Mapping[str, str]) -> None:
    if not shutil.which(engine, path=environment.get("PATH")):
        raise Problem(f"The image {image} needs {engine}, not found on PATH.", "Install it, or name no image.")
    if (found := _client([engine, "image", "inspect", image], environment)).returncode:
        raise Problem(
            f"{engine} cannot use the image {image}: {found.stderr.strip()}",
            f"inhouse pulls no image. See that {engine} works, and run: {engine} pull {image}",
        )


def ulimits() -> list[str]:
    kinds = (("nofile", resource.RLIMIT_NOFILE, 2**20), ("nproc", resource.RLIMIT_NPROC, 2**14))
    limits = {name: min(resource.getrlimit(kind)[1] % 2**63, enough) for name, kind, enough in kinds}
    return [f"--ulimit={name}={limit}:{limit}" for name, limit in limits.items()]


def _client(command: Sequence[str], environment: Mapping[str, str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=environment,
            timeout=CLIENT_SECONDS,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"no answer in {CLIENT_SECONDS} seconds")


@dataclass
class Container:
    name: str
    fenced: set[tuple[Path, bool, int]]
    stack: contextlib.ExitStack
    marks: set[str] = field(default_factory=set)
    """The marks of the commands that are running in it."""


class Podman(Tier):
    name = "podman"
    has_host_programs = False

    def __init__(self, view: SandboxView) -> None:
        super().__init__(view)
        self._boxes: dict[tuple[bool, bool], Container] = {}
        """The newest containers, by whether they are read-only and whether they are offline."""
        self._tmp = self.scratch / "tmp"
        """The containers' /tmp and home, which outlasts one that has to be replaced."""
        self._tmp.mkdir()
        self.write_mirror_settings(self._tmp)
        self._lock = threading.Lock()

    def launch(
        self, command: Sequence[str], protected: ProtectedPaths, variables: Mapping[str, str], *, lasting: bool
    ) -> Launch:
        view = self.view
        mark = f"INHOUSE_COMMAND={uuid.uuid4().hex}"
        self._follow_worktree()
        with self._lock:
            kind = (protected.is_read_only, protected.is_offline)
            box = self._boxes.get(kind)
            if not (box and box.fenced >= _fenced(protected)):  # Mounts cannot be added to one that runs.
                if box and not box.marks:
                    box.stack.close()
                box = self._boxes[kind] = self._start(protected)
            box.marks.add(mark)

        def sweep() -> None:
            """Kill the command's processes inside the container, which outlive the client."""
            with self._lock:
                script = SWEEP_ALL if box.marks == {mark} else SWEEP_MARKED
                _client([self.name, "exec", box.name, "bash", "-c", script, "bash", mark], view.host_environment)
                box.marks.remove(mark)

        own = {"HOME": "/tmp", "PYTHONDONTWRITEBYTECODE": "1"}
        passed = {**view.granted_variables, **variables}  # By name, or any user could read them in the command line.
        named = [mark, *(f"{name}={value}" for name, value in own.items()), *passed]
        words = [self.name, "exec", "--interactive", f"--workdir={view.root}", *(f"--env={each}" for each in named)]
        environment = {**view.host_environment, **passed}
        words += [box.name, *command]
        return Launch(words, environment, end=_kill, after=sweep, folder=self.scratch, is_limited=False)

    def activated(self, command: Sequence[str], activation: Activation) -> tuple[Sequence[str], dict[str, str]]:
        if not activation.programs:
            return command, {}
        programs = os.pathsep.join(map(str, activation.programs))
        return ["bash", "-c", ACTIVATE, "bash", str(activation.python or "/dev/null"), programs, *command], {}

    def _start(self, protected: ProtectedPaths) -> Container:
        view = self.view
        settings = self.view.settings_for(is_offline=protected.is_offline)
        name = f"inhouse-{uuid.uuid4().hex[:12]}"
        options = [f"--name={name}", f"--network={'host' if settings.network else 'none'}", *self._own_options()]
        options += [f"--memory={settings.memory_mib}m", f"--pids-limit={settings.processes}", "--entrypoint=bash"]
        mounts = [f"--mount={_row(*mount)}" for mount in self._mounts(protected)]
        command = [
            self.name,
            "run",
            "--rm",
            "--interactive",
            *ISOLATION,
            *options,
            *mounts,
            settings.image,
            "-c",
            FIRST,
        ]
        stack = self.stack.enter_context(contextlib.ExitStack())
        pipe = subprocess.PIPE
        client = subprocess.Popen(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.STDOUT,
            cwd=self.scratch,  # Podman leaves a file named oom there when memory runs out.
            env=view.host_environment,
            start_new_session=True,
        )
        stack.callback(client.communicate)
        assert client.stdout
        said = b""
        while (line := client.stdout.readline()) != b"ready\n":
            said += line
            if not line:
                cause = f"{self.name} cannot start {settings.image}: {said.decode(errors='replace').strip()}"
                raise Problem(cause, f"The image must have bash. Try: {self.name} run --rm {settings.image} bash -c :")
        if settings.ports and not settings.network:
            stack.enter_context(ports.relayed(self._entry_to(name), settings.ports))
        return Container(name, _fenced(protected), stack)

    def network_entry(self) -> Sequence[str]:
        return () if self.view.settings.network else self._entry_to(self._boxes[False, False].name)

    def _entry_to(self, container: str) -> list[str]:
        environment = self.view.host_environment
        pid = _client([self.name, "inspect", "--format={{.State.Pid}}", container], environment).stdout
        nsenter = shutil.which("nsenter", path=environment.get("PATH")) or "/usr/bin/nsenter"
        return ports.entry_to(int(pid or 0), nsenter)

    def _own_options(self) -> list[str]:
        """Return the options that only this engine needs.

        Podman's root is the user who runs it. Its own limits can be above what the host allows.
        """
        return ["--http-proxy=false", *ulimits()]

    def _mounts(self, protected: ProtectedPaths) -> list[tuple[Path, Path, bool]]:
        """Return each mount's source, its place, and whether it is writable."""
        view = self.view
        empty = self.scratch / "empty"
        empty.mkdir(exist_ok=True)
        mounts = {place: (place.resolve(), False) for place in view.readable}
        mounts |= {place: (place.resolve(), True) for place in (*view.writable, view.root, *protected.pinned)}
        mounts |= {place: (place, False) for place in protected.read_only}
        mounts |= {place: (copy, False) for place, copy in protected.replaced}
        mounts |= {place: (copy, True) for place, copy in protected.writable_copies}
        if stand_in := view.workspace.stand_in:
            mounts[stand_in.origin] = self.scratch / "origin", False
            mounts |= {stand_in.worktree / name: (stand_in.origin / name, False) for name in stand_in.lent}
        own = (f for f in view.covers_for(view.workspace.private) if not any(m.is_relative_to(f) for m in mounts))
        hidden = (*protected.hidden, *protected.sockets, *own, *self.exposed_scratch())
        covered = (place for place in hidden if not mounts.keys().isdisjoint(place.parents))
        mounts |= {place: (empty if place.is_dir() else Path("/dev/null"), False) for place in list(covered)}
        mounts |= {place: (dummy, False) for place, dummy in protected.dummies.items()}
        if protected.is_read_only:
            mounts = {place: (source, False) for place, (source, _) in mounts.items()}
        mounts.setdefault(Path("/tmp"), (self._tmp, True))
        return [(source, place, writable) for place, (source, writable) in sorted(mounts.items())]

    def _follow_worktree(self) -> None:
        """Make what is mounted at the origin's path lead into the worktree, for editable installs."""
        if stand_in := self.view.workspace.stand_in:
            (self.scratch / "origin/.git").mkdir(parents=True, exist_ok=True)
            for entry in stand_in.worktree.iterdir():
                with contextlib.suppress(FileExistsError):
                    (self.scratch / "origin" / entry.name).symlink_to(entry)


class Docker(Podman):
    name = "docker"

    def _own_options(self) -> list[str]:
        security = _client(["docker", "info", "--format={{.SecurityOptions}}"], self.view.host_environment).stdout
        return [] if "rootless" in security else [f"--user={os.getuid()}:{os.getgid()}"]


def _kill(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)


def _fenced(protected: ProtectedPaths) -> set[tuple[Path, bool, int]]:
    """Return the protected paths with their inodes, since a file that an editor replaces loses its mount."""
    paths = [
        (path, path in protected.read_only) for path in (*protected.read_only, *protected.hidden, *protected.sockets)
    ]
    paths += [(dummy, True) for dummy in protected.dummies.values()]
    paths += [(copy, True) for _, copy in (*protected.replaced, *protected.writable_copies)]
    return {(path, is_readable, path.lstat().st_ino) for path, is_readable in paths}


def _row(source: Path, place: Path, writable: bool) -> str:
    text = io.StringIO()
    fields = ["type=bind", f"source={source}", f"target={place}"]
    if not writable:
        fields.append("readonly")
    csv.writer(text).writerow(fields)
    return text.getvalue().removesuffix("\r\n")
