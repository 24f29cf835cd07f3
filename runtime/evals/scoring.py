"""Running the cases that have no result yet, and judging each."""

import contextlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from inhouse.agent.sandbox import Sandbox
from inhouse.runtime.evals import report
from inhouse.runtime.evals.agents import Attempt, ScoredAgent
from inhouse.runtime.evals.cases import Case, covers
from inhouse.runtime.evals.results import Result, Results, Run
from inhouse.runtime.evals.scratch import Scratch, laid_out

ANSWER_WINDOW = 400
"""How many characters at the end of an answer are searched. An agent that prints a whole file has not answered."""
KEPT_CHARACTERS = 20_000
CANNOT_RUN = (126, 127)


async def evaluate(
    cases: Sequence[Case],
    agent: ScoredAgent,
    results: Results,
    sandbox_at: Callable[[Path], Sandbox],
    tell: Callable[[str], None],
) -> Run:
    """Return the results of `cases`. Those that the folder has of other cases stay."""
    pending = results.lacking(cases)
    if done := len(cases) - len(pending):
        tell(f"Resuming: {done} of {len(cases)} cases have a result. To run them again, add --fresh.")
    for number, case in enumerate(pending, done + 1):
        with laid_out(case) as scratch:
            logs = results.new_logs(case.id)
            originals = scratch.originals
            for pattern in case.restore:
                if not any(covers([pattern], name) for name in originals):
                    tell(f"{case.id} has no {pattern} to restore. Check that name.")
            attempt = await agent.attempt(case, scratch.root, results.setup.timeout, logs)
            if attempt.status in CANNOT_RUN:
                tell(f"The agent's command could not run in the sandbox. See {logs / 'stderr.txt'}")
            patch = scratch.patch()
            (logs / "patch.diff").write_bytes(patch)
            scratch.restore(case.restore)
            with contextlib.closing(sandbox_at(scratch.root)) as sandbox:
                result = await _judged(case, attempt, scratch, sandbox, logs, tell)
        if result.solved and not (patch or case.answer):
            tell(f"{case.id} passes though no file changed. Check that its grader fails at the start.")
        results.add(result)
        report.write(results)
        tell(f"[{number}/{len(cases)}] {case.id}: {result.verdict}, {result.seconds:.0f} s")
    return results.run.of([case.id for case in cases])


async def _judged(
    case: Case, attempt: Attempt, scratch: Scratch, sandbox: Sandbox, logs: Path, tell: Callable[[str], None]
) -> Result:
    verdicts: dict[str, bool] = {}

    async def passes(command: str) -> bool:
        if command not in verdicts:
            result = await sandbox.run(["bash", "-c", command], case.grade_seconds, KEPT_CHARACTERS)
            verdicts[command] = result.status == 0
            if result.status in CANNOT_RUN:
                tell(f"A program that grades {case.id} could not run in the sandbox. See {logs / 'grading.txt'}")
            with (logs / "grading.txt").open("a", errors="replace") as record:
                record.write(f"$ {command}\n{result.output}\nExit status: {result.status}\n")
        return verdicts[command]

    harmed = [] if case.may_change is None else [n for n in scratch.changed() if not covers(case.may_change, n)]
    marks = [bool(re.search(case.answer, attempt.answer[-ANSWER_WINDOW:], re.IGNORECASE))] if case.answer else []
    grader = case.grade or (None if case.answer else case.check)
    if grader:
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
