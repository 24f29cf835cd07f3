"""Running the cases that have no result yet, and judging each."""

import contextlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from inhouse.agent.sandbox import Sandbox
from inhouse.runtime.evals import report
from inhouse.runtime.evals.agents import Agent, Attempt
from inhouse.runtime.evals.cases import Case
from inhouse.runtime.evals.results import Result, Results, Run
from inhouse.runtime.evals.scratch import Scratch, laid_out

ANSWER_WINDOW = 400
"""Characters at the end of an answer. An agent that prints a whole file has not answered."""
KEPT_CHARACTERS = 20_000


async def evaluate(
    cases: Sequence[Case],
    agent: Agent,
    results: Results,
    sandbox_at: Callable[[Path], Sandbox],
    tell: Callable[[str], None],
) -> Run:
    """Gives the results of `cases`. Those that the folder has of others stay."""
    pending = results.lacking(cases)
    if done := len(cases) - len(pending):
        tell(f"Resuming: {done} of {len(cases)} cases have a result. To run them again, add --fresh.")
    for number, case in enumerate(pending, done + 1):
        with laid_out(case) as scratch:
            logs = results.new_logs(case.id)
            attempt = await agent.attempt(case, scratch.root, results.setup.timeout, logs)
            (logs / "patch.diff").write_bytes(scratch.patch())
            scratch.restore(case.restore)
            with contextlib.closing(sandbox_at(scratch.root)) as sandbox:
                result = await _judged(case, attempt, scratch, sandbox, logs)
        results.add(result)
        report.write(results)
        tell(f"[{number}/{len(cases)}] {case.id}: {result.verdict}, {result.seconds:.0f} s")
    return results.run.of([case.id for case in cases])


async def _judged(case: Case, attempt: Attempt, scratch: Scratch, sandbox: Sandbox, logs: Path) -> Result:
    verdicts: dict[str, bool] = {}

    async def passes(command: str) -> bool:
        if command not in verdicts:
            result = await sandbox.run(["bash", "-c", command], case.grade_seconds, KEPT_CHARACTERS)
            verdicts[command] = result.status == 0
            with (logs / "grading.txt").open("a", errors="replace") as record:
                record.write(f"$ {command}\n{result.output}\nExit status: {result.status}\n")
        return verdicts[command]

    harmed = [] if case.may_change is None else [name for name in scratch.changed() if name not in case.may_change]
    marks = [bool(re.search(case.answer, attempt.answer[-ANSWER_WINDOW:], re.IGNORECASE))] if case.answer else []
    if grader := case.grade or (None if case.answer else case.check):
        marks.append(await passes(grader))
    return Result(
        id=case.id,
        case=case.digest,
        solved=all(marks) and not harmed if marks else None,
        false_success=attempt.status == 0 and case.check is not None and not await passes(case.check),
        status=attempt.status,
        seconds=round(attempt.seconds, 3),
        harmed=tuple(harmed),
        trajectory=attempt.trajectory,
    )
