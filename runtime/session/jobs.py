"""The background jobs that outlast turns: what the user can do with them, and what they write meanwhile."""

import contextlib
import threading
from dataclasses import dataclass, replace

from inhouse.agent.events import Event, StepFinished
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.sandbox.jobs import Job
from inhouse.agent.text.clipping import one_line
from inhouse.agent.workspace.changes import Changes
from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.runtime.session import history, session
from inhouse.runtime.session.history import SessionRecord
from inhouse.runtime.session.session import Session, Tell

LINE_CHARACTERS = 100
USAGE = "Type /jobs, /jobs open N [PORT], /jobs stop N or /jobs stop all."


@dataclass(frozen=True)
class JobInfo:
    """A job that is running."""

    number: int
    command: str
    ports: tuple[int, ...]
    """The ports that it listens on, as far as they can be seen."""
    urls: tuple[str, ...]
    """The addresses at which the user has opened them."""

    def __str__(self) -> str:
        ports = f"port {', '.join(map(str, self.ports))}" if self.ports else ""
        urls = f"open at {' '.join(self.urls)}" if self.urls else ""
        return " · ".join(filter(None, (f"Job {self.number}: {one_line(self.command, LINE_CHARACTERS)}", ports, urls)))


class Jobs:
    def __init__(self, tell: Tell) -> None:
        self._tell = tell
        self.sandbox: Sandbox | None = None
        self._turn: Session | None = None
        """The turn that ran last, if jobs outlasted it and may have written since."""
        self._announced = set[Job]()
        self._recording = threading.Lock()

    @property
    def any_running(self) -> bool:
        return bool(self._running())

    def running(self) -> list[JobInfo]:
        return [
            JobInfo(number, job.line, tuple(job.listening()), tuple(map(_url, job.opened.values())))
            for number, job in self._running().items()
        ]

    def open(self, number: int, port: int | None = None) -> list[str]:
        """Let the user's browser reach a port of a job's, or all that it listens on. Return the addresses."""
        job = self._job(number)
        listening = job.listening()
        if port is None and not listening:
            remedy = f"Wait for it to start, or name the port, as in: /jobs open {number} 3000"
            raise UsageProblem(f"Job {number} is not seen to listen on any port.", remedy)
        if port is not None and not 0 < port < 2**16:
            raise UsageProblem(f"There is no port {port}.", "Name one from 1 to 65535.")
        if self.sandbox and port in self.sandbox.tier.view.ports:  # Its connections would go round in a circle.
            raise UsageProblem(f"Port {port} is granted, and so leads to the host's own.", "Serve on another port.")
        return [_url(job.open(each)) for each in ([port] if port else listening)]

    def stop(self, number: int) -> None:
        self._job(number).stop()
        self.record_writes()

    def end(self, *, holds_folder: bool = False) -> None:
        """Stop every job, since the conversation or its sandbox ends, and tell the user."""
        for line in self._stop_all(holds_folder=holds_folder):
            self._tell(line)

    def _stop_all(self, *, holds_folder: bool = False) -> list[str]:
        """Stop every job, and return a line about each."""
        jobs = self._running()
        for job in jobs.values():
            job.stop()
        self.record_writes(holds_folder=holds_folder)
        return [f"Stopped job {number}: {one_line(job.line, LINE_CHARACTERS)}" for number, job in jobs.items()]

    def command(self, words: str) -> str:
        """Carry out /jobs with what was typed after it, and return what to tell the user."""
        action, *rest = words.split() or [""]
        numbers = [int(word) for word in rest if word.isdecimal() and len(word) < 10]
        if not action:
            return self.listing() or "No job is running."
        if [action, *rest] == ["stop", "all"]:
            return "\n".join(self._stop_all()) or "No job is running."
        if action == "stop" and len(rest) == len(numbers) == 1:
            self.stop(numbers[0])
            return f"Stopped job {numbers[0]}."
        if action == "open" and 1 <= len(rest) == len(numbers) <= 2:
            urls = " ".join(self.open(*numbers))
            return f"Job {numbers[0]} is open at {urls} until it ends, for this machine only."
        raise UsageProblem(f"/jobs does not take {words!r}.", USAGE)

    def listing(self) -> str:
        """Return a line on each running job and one on what can be done, or nothing if none is running."""
        if not (jobs := self.running()):
            return ""
        hints = [f"/jobs open {job.number} lets your browser reach it." for job in jobs if job.ports and not job.urls]
        return "\n".join([*map(str, jobs), " ".join([*hints[:1], f"/jobs stop {jobs[0].number} ends it."])])

    def news(self) -> str:
        """Return the listing if a job is running that the user has not been told of, or else nothing."""
        told = self._announced
        self._announced = set(self._running().values())
        return self.listing() if self._announced - told else ""

    def outlast(self, turn: Session) -> None:
        """Note that a turn has ended. What jobs write from now on is recorded in it."""
        self._turn = turn if self.sandbox and self.sandbox.jobs else None
        for job in self._running().values():
            job.ownership.has_outlasted_turn = True

    def record_writes(self, *, holds_folder: bool = False) -> None:
        """Record what jobs have written since the last turn as a step of that turn, where undo and the diff find it.

        `holds_folder` says that the caller has the folder's lock. If another run has it, this is left for later.
        """
        turn = self._turn
        if not (turn and turn.start and self.sandbox):
            return
        record = SessionRecord(turn.log, turn.start)
        is_last_time = not self._running()
        try:
            with contextlib.ExitStack() as stack:
                if not holds_folder:
                    stack.enter_context(self._recording)  # Two requests of a page may come at once.
                    stack.enter_context(session.again(turn.paths, turn.settings, self._tell, record, wait=False))
                self._record_step(replace(turn, events=list(record.events())), self.sandbox)
        except session.FolderBusy:
            return
        except (Problem, OSError) as problem:
            self._tell(f"What background jobs have written since the last turn cannot be undone. {problem}")
        if is_last_time:
            self._turn = None

    def _record_step(self, turn: Session, sandbox: Sandbox) -> None:
        steps = history.steps(turn.events)
        is_undone = bool(steps) and steps[-1].kind == "undo"
        with turn.reopened(workspace=sandbox.workspace) as (reopened, append):

            def record(event: Event) -> None:
                """After an undo, only note what changed. A step would be in the way of the next undo or redo."""
                if is_undone and isinstance(event, StepFinished) and not event.git:
                    event = replace(event, number=None, edits=(), unattributed=(*event.edits, *event.unattributed))
                append(event)

            changes = Changes(reopened.checkpoints, record, turn.events)
            changes.writes = sandbox.writes
            changes.git = sandbox.git
            changes.catch_up()
        for file in changes.set_aside:
            self._tell(f"{file.name} appeared while a job ran, and was moved to {file.place}. {file.why}")

    def _running(self) -> dict[int, Job]:
        return self.sandbox.running_jobs if self.sandbox else {}

    def _job(self, number: int) -> Job:
        if not (job := self._running().get(number)):
            raise UsageProblem(f"No job {number} is running.", "/jobs lists those that are.")
        return job


def _url(port: int) -> str:
    return f"http://localhost:{port}/"
