"""Trying one commit: its tests must fail on the code before it, and pass on its own."""

import contextlib
import math
import re
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from inhouse.agent.code.project_checks import checks_in
from inhouse.agent.sandbox import Result, Sandbox
from inhouse.agent.workspace.files import ToolError, Workspace
from inhouse.runtime.evals.cases import Case
from inhouse.runtime.evals.history import commands
from inhouse.runtime.evals.history.commits import Commit
from inhouse.runtime.evals.scratch import Scratch, laid_out

KEPT_CHARACTERS = 2000
LEAST_SECONDS = 120
SLOWER = 5
"""Grading may take this many times as long as the tests took with the real fix."""
NAMED_TESTS = 5

NO_COMMAND = "no test command is found"
INSTALLED_COPY = "the environment holds a copy of the code, which `pip install -e .` would replace with a link"
FAILS_AFTER = "the tests fail with the commit too"
PASSES_BEFORE = "the tests pass without the commit too"
TOO_SLOW = "the tests do not end in time"
FLAKY = "the tests are flaky"


class Unfit(Exception):
    """The commit makes no case."""

    def __init__(self, reason: str, output: str = "") -> None:
        self.reason = reason
        self.output = output


@dataclass(frozen=True)
class Trial:
    """How the commits of one repository are tried."""

    top: Path
    folder: str
    """The project's folder in the repository, with a slash at its end, or nothing for the top."""
    given: str | None
    """The user's test command, as it is typed in `folder`."""
    seconds: float
    sandbox_at: Callable[[Scratch], Sandbox]

    async def case_from(self, commit: Commit) -> Case:
        """Return the commit as a case, or raise Unfit. Each side is run twice, to catch flaky tests."""
        name = _name_of(commit)
        solved = Case(id=name, prompt=name, folder=self.top, commit=commit.id, fix_commit=commit.id)
        with laid_out(solved) as scratch, contextlib.closing(self.sandbox_at(scratch)) as after:
            if _has_installed_copy(scratch, commit.code(self.given)):
                raise Unfit(INSTALLED_COPY)
            tests = sorted(set(commit.tests) & set(scratch.originals))
            choices = self._commands(after.workspace, scratch.originals, tests)
            check, seconds = await _first_passing(after, choices, self.seconds)
            case = solved.model_copy(update={"commit": commit.parent, "check": check, "prompt": _task(check, tests)})
            with laid_out(case) as start, contextlib.closing(self.sandbox_at(start)) as before:
                await _require_failing(before, check, _allowance(seconds))

            # Where the whole suite passes soon enough, a solution must not break it.
            if check != choices[-1]:
                grade = commands.all_of([check, choices[-1]])
                result, more = await _run(after, grade, _allowance(seconds))
                if result.status == 0:
                    return case.model_copy(update={"grade": grade, "grade_seconds": _allowance(seconds + more)})
            result, _ = await _run(after, check, _allowance(seconds))
            if result.status != 0:
                raise Unfit(FLAKY)
            return case.model_copy(update={"grade_seconds": _allowance(seconds)})

    def _commands(self, workspace: Workspace, names: list[str], tests: list[str]) -> list[str]:
        """Return the commands to try, the quickest first. The last runs all tests."""

        def read(name: str) -> str:
            with contextlib.suppress(ToolError, OSError):
                return workspace.read(self.folder + name)
            return ""

        if self.given:
            return [commands.in_folder(self.folder, self.given)]
        checks = checks_in(self._inside(names), read)
        if not checks.tests:
            raise Unfit(NO_COMMAND)
        found = (commands.narrowed(checks, self._inside(tests)), commands.all_of(checks.tests))
        return [commands.in_folder(self.folder, command) for command in found if command]

    def _inside(self, names: list[str]) -> list[str]:
        return [name.removeprefix(self.folder) for name in names if name.startswith(self.folder)]


async def _first_passing(sandbox: Sandbox, choices: list[str], limit: float) -> tuple[str, float]:
    """Return the first of the commands that passes, and how many seconds it took."""
    outputs = []
    for command in choices:
        result, seconds = await _run(sandbox, command, limit)
        if result.status == 0:
            return command, seconds
        if result.status is None:
            raise Unfit(TOO_SLOW)
        outputs.append(f"$ {command}\n{result.output}")
    raise Unfit(FAILS_AFTER, outputs[0])


async def _require_failing(sandbox: Sandbox, check: str, limit: float) -> None:
    for reason in (PASSES_BEFORE, FLAKY):
        result, _ = await _run(sandbox, check, limit)
        if result.status == 0:
            raise Unfit(reason)
        if result.status is None:
            raise Unfit(TOO_SLOW)


async def _run(sandbox: Sandbox, command: str, limit: float) -> tuple[Result, float]:
    started = time.monotonic()
    result = await sandbox.run(["bash", "-c", command], limit, KEPT_CHARACTERS)
    return result, time.monotonic() - started


def _allowance(seconds: float) -> float:
    return float(max(LEAST_SECONDS, math.ceil(SLOWER * seconds)))


def _name_of(commit: Commit) -> str:
    words = re.findall("[a-z0-9]+", commit.subject.lower())
    return "-".join([commit.id[:8], *words])[:48].rstrip("-")


def _task(check: str, tests: list[str]) -> str:
    """Return the prompt. It has nothing of the commit's message, which often tells the fix."""
    place = f" See {', '.join(tests[:NAMED_TESTS])}." if tests else ""
    return f"`{check}` fails.{place} Change the code so that the tests pass. Do not change the tests."


def _has_installed_copy(scratch: Scratch, code: Collection[str]) -> bool:
    """Say whether a lent environment has its own copy of a file of the fix, which the agent could read."""
    assert scratch.stand_in
    lent = (scratch.stand_in.origin / name for name in scratch.stand_in.lent)
    places = [place for folder in lent for place in folder.glob("lib/python*/site-packages")]
    modules = [name.rpartition("src/")[2] for name in code if name.endswith(".py")]
    return any((place / module).is_file() for place in places for module in modules)
