"""Who is scored: inhouse itself, or any command in its sandbox."""

import asyncio
import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self

from inhouse.agent import log
from inhouse.agent.events import Finished, Outcome, RunStarted
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.workspace.checkpoints.store import Store
from inhouse.agent.workspace.locks import Locks
from inhouse.hardware.errors import Problem
from inhouse.runtime.config.paths import INHOUSE, Paths
from inhouse.runtime.config.rules import stand_in_variables
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.evals.cases import Case
from inhouse.runtime.evals.scratch import Scratch
from inhouse.runtime.evals.trajectory import Trajectory, scored
from inhouse.runtime.session import forgetting, history
from inhouse.runtime.session.history import SessionRecord

GRACE_SECONDS = 15
PLACES = ("model", "llama_server", "embedder")
KEPT_BYTES = 2**20


@dataclass(frozen=True)
class Attempt:
    status: int | None
    """The exit status is None if its time ran out."""
    seconds: float
    answer: str
    trajectory: Trajectory = field(default_factory=Trajectory)
    outcome: Outcome | None = None
    reason: str = ""
    """Why the run ended, in inhouse's words."""


class ScoredAgent(Protocol):
    async def attempt(self, case: Case, scratch: Scratch, seconds: float, logs: Path) -> Attempt:
        """Try the case in its scratch copy, and write the output into the folder `logs`."""


@dataclass(frozen=True)
class InhouseAgent:
    """Runs the real command, so that its start-up counts too."""

    paths: Paths
    variables: Mapping[str, str]

    @classmethod
    def given(cls, paths: Paths, settings: Settings, given: Mapping[str, str]) -> Self:
        """Return the agent with the `given` settings over the user's own.

        Paths are made absolute, to hold in another folder.
        """
        named = {"home": os.environ.get("INHOUSE_HOME"), **{key: getattr(settings, key) for key in PLACES}}
        places = {key: os.path.abspath(place) for key, place in named.items() if place and os.path.exists(place)}  # noqa: PTH100
        return cls(paths, {f"INHOUSE_{key.upper()}": value for key, value in {**given, **places}.items()})

    async def attempt(self, case: Case, scratch: Scratch, seconds: float, logs: Path) -> Attempt:
        check = [f"--check={case.check}"] if case.check else []
        command = [*INHOUSE, "run", "--json", "--yes", *check, "--", case.prompt]
        variables = {**os.environ, **self.variables}
        if scratch.stand_in:  # Memory may hold the fix, from the day on which it was made.
            variables |= {**stand_in_variables(scratch.stand_in), "INHOUSE_MEMORY": "false"}
        started = time.time()
        with (logs / "events.jsonl").open("wb") as out, (logs / "stderr.txt").open("wb") as errors:
            process = await asyncio.create_subprocess_exec(
                *command,
                cwd=scratch.root,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=errors,
                start_new_session=True,
            )
        try:
            status = await _status(process, seconds)
            taken = time.time() - started
        finally:
            await _end(process)
            events = list(log.read(logs / "events.jsonl"))
            self._forget(scratch.root, [event for event in events if isinstance(event, RunStarted)])
        if status is not None and not events:
            output = "\n".join((logs / "stderr.txt").read_text(errors="replace").splitlines()[-5:])
            raise Problem(f"The run for {case.id} did not start:\n{output}", "Then repeat this command, which resumes.")
        trajectory = scored(events, started, taken)
        if end := next((event for event in reversed(events) if isinstance(event, Finished)), None):
            return Attempt(status, taken, end.answer, trajectory, end.outcome, end.reason)
        return Attempt(status, taken, "", trajectory, "error")

    def _forget(self, root: Path, starts: list[RunStarted]) -> None:
        """Delete a scratch copy's sessions, notes and indexes, since it is no project of the user's."""
        paths = self.paths
        for start in starts:
            history.delete(paths, SessionRecord(history.log_of(paths, start.session), start))
            Store(paths.checkpoints, Locks(paths.locks), root).drop(start.session)
        forgetting.delete_folder_state(paths, root)


async def _status(process: asyncio.subprocess.Process, seconds: float) -> int | None:
    with contextlib.suppress(TimeoutError):
        return await asyncio.wait_for(process.wait(), seconds)
    return None


async def _end(process: asyncio.subprocess.Process) -> None:
    """End the process, first as Ctrl-C does, so that its log is whole."""
    for ending in (signal.SIGINT, signal.SIGKILL):
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.send_signal(ending)
            await _status(process, GRACE_SECONDS)


@dataclass(frozen=True)
class CommandAgent:
    """A shell command, which finds the request in $TASK and the check in $CHECK, and answers on standard output."""

    command: str
    sandbox_at: Callable[[Scratch], Sandbox]
    variables: Mapping[str, str] = field(default_factory=dict)

    async def attempt(self, case: Case, scratch: Scratch, seconds: float, logs: Path) -> Attempt:
        variables = {**self.variables, "TASK": case.prompt, "CHECK": case.check or ""}
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            with contextlib.closing(self.sandbox_at(scratch)) as sandbox:
                started = time.monotonic()
                words = ["bash", "-c", self.command]
                running = sandbox.start(
                    words, variables=variables, stdin=subprocess.DEVNULL, stdout=out, stderr=errors, activated=True
                )
                status = await asyncio.to_thread(running.wait, seconds)
                taken = time.monotonic() - started
            for name, stream in (("stderr.txt", errors), ("stdout.txt", out)):
                stream.seek(max(0, stream.seek(0, os.SEEK_END) - KEPT_BYTES))
                output = stream.read()
                (logs / name).write_bytes(output)
        return Attempt(status, taken, output.decode(errors="replace"))
