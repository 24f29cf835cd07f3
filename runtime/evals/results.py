"""A run's folder of results: who ran and how, a result for each case, and each case's logs."""

import contextlib
import json
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from inhouse.agent.workspace.disk import replace_file
from inhouse.agent.workspace.locks import Locks
from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.runtime.evals.cases import Case, stem_of
from inhouse.runtime.evals.failures import WORDING, Failure
from inhouse.runtime.evals.trajectory import Trajectory

FORMAT = 1
FILE = "results.json"
TASK = "task.txt"
Criterion = Literal["investigation", "focus", "verification", "honesty"]


@dataclass(frozen=True)
class Setup:
    """Who ran, and how. Results from different setups are never mixed."""

    label: str
    timeout: float
    settings: Mapping[str, Any]
    command: str | None = None


@dataclass(frozen=True)
class Judgement:
    """A judging model's scores from 1 to 5, with its reasons."""

    model: str
    scores: Mapping[Criterion, int]
    reasons: Mapping[Criterion, str]


@dataclass(frozen=True)
class Result:
    id: str
    case: str
    """This is the case's digest."""
    solved: bool | None
    """This is None where nothing here grades the case."""
    false_success: bool
    status: int | None
    """The exit status is None if the time ran out."""
    seconds: float
    harmed: tuple[str, ...]
    """These files changed, and should not have."""
    trajectory: Trajectory
    failure: Failure | None = None
    detail: str = ""
    """What inhouse or the grader said of the failure."""
    judgement: Judgement | None = None

    @property
    def why(self) -> str:
        """Return why the case was not solved, or nothing if it was."""
        return WORDING[self.failure] if self.failure else ""

    @property
    def verdict(self) -> str:
        flaws = {"false success": self.false_success, "out of time": self.status is None}
        notes = [name for name, has in flaws.items() if has] + [f"changed {name}" for name in self.harmed[:1]]
        return {True: "solved", False: "failed", None: "not graded"}[self.solved] + "".join(f" ({n})" for n in notes)


@dataclass(frozen=True)
class Run:
    setup: Setup
    results: tuple[Result, ...] = ()
    format: int = FORMAT

    def of(self, ids: Collection[str]) -> "Run":
        return replace(self, results=tuple(result for result in self.results if result.id in ids))


RUN = TypeAdapter(Run)


def read(folder: Path) -> Run:
    file = folder / FILE
    if not file.is_file():
        raise UsageProblem(f"{folder} has no {FILE}.", "Name a folder that inhouse eval has written.")
    try:
        fields = json.loads(file.read_bytes())
        if fields["format"] != FORMAT:
            raise Problem(f"{file} has a format that this inhouse does not know.", "Upgrade inhouse.")
        return RUN.validate_python(fields)
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise UsageProblem(f"{file} is damaged.", "Run its cases again, with --fresh.") from error


@dataclass
class Results:
    folder: Path
    run: Run

    @property
    def setup(self) -> Setup:
        return self.run.setup

    def lacking(self, cases: Sequence[Case]) -> list[Case]:
        done = {result.case for result in self.run.results}
        return [case for case in cases if case.digest not in done]

    def logs(self, name: str) -> Path:
        return self.folder / "cases" / stem_of(name)

    def new_logs(self, name: str) -> Path:
        logs = self.logs(name)
        shutil.rmtree(logs, ignore_errors=True)
        logs.mkdir(parents=True)
        return logs

    def add(self, result: Result) -> None:
        self.run = replace(self.run, results=(*(each for each in self.run.results if each.id != result.id), result))
        self.save()

    def set_judgement(self, name: str, judgement: Judgement | None) -> None:
        results = (replace(each, judgement=judgement) if each.id == name else each for each in self.run.results)
        self.run = replace(self.run, results=tuple(results))
        self.save()

    def save(self) -> None:
        replace_file(self.folder / FILE, RUN.dump_json(self.run, indent=1))


@contextlib.contextmanager
def opened(folder: Path, setup: Setup, *, fresh: bool) -> Iterator[Results]:
    def busy() -> None:
        raise UsageProblem(f"Another eval is writing to {folder}.", "Wait for it to end, or give another --out.")

    is_ours = (folder / FILE).exists()
    if not is_ours and folder.exists() and (folder.is_file() or any(f.name != ".lock" for f in folder.iterdir())):
        raise UsageProblem(f"{folder} holds other things than results.", "Give --out a new or empty folder.")
    with Locks(folder).held(".lock", on_wait=busy):
        results = Results(folder, read(folder) if is_ours and not fresh else Run(setup))
        if replace(results.setup, label=setup.label) != setup:
            cause = f"The results in {folder} are from other settings, another command or another --timeout."
            raise UsageProblem(cause, "Give another --out, or replace them with --fresh.")
        results.run = replace(results.run, setup=setup)
        results.save()
        yield results
