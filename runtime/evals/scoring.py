"""Running the cases that have no result yet, and grading each."""

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inhouse.agent.sandbox import Sandbox
from inhouse.agent.text.clipping import one_line
from inhouse.runtime.evals.agents import Attempt, ScoredAgent
from inhouse.runtime.evals.cases import Case, covers
from inhouse.runtime.evals.failures import CUT_SHORT, Evidence, failure_of
from inhouse.runtime.evals.history.commits import belongs_to_tests
from inhouse.runtime.evals.reports import report
from inhouse.runtime.evals.results import TASK, Result, Results, Run
from inhouse.runtime.evals.scratch import Scratch, laid_out

ANSWER_WINDOW = 400
"""How many characters at the end of an answer are searched. An agent that prints a whole file has not answered."""
KEPT_CHARACTERS = 20_000
CANNOT_RUN = (126, 127)
DETAIL_CHARACTERS = 160
COMPLAINT = re.compile(r"(?m)^.*(FAIL|ERROR|Error|error|not ok|failing).*$")


async def evaluate(
    cases: Sequence[Case],
    agent: ScoredAgent,
    results: Results,
    sandbox_at: Callable[[Scratch], Sandbox],
    tell: Callable[[str], None],
) -> Run:
    """Return the results of `cases`. Those that the folder has of other cases stay."""
    pending = results.lacking(cases)
    if done := len(cases) - len(pending):
        tell(f"Resuming: {done} of {len(cases)} cases have a result. To run them again, add --fresh.")
    for number, case in enumerate(pending, done + 1):
        with laid_out(case) as scratch:
            logs = results.new_logs(case.id)
            (logs / TASK).write_bytes(case.prompt.encode())
            originals = scratch.originals
            for pattern in case.restore:
                if not any(covers([pattern], name) for name in originals):
                    tell(f"{case.id} has no {pattern} to restore. Check that name.")
            attempt = await agent.attempt(case, scratch, results.setup.timeout, logs)
            if attempt.status in CANNOT_RUN:
                tell(f"The agent's command could not run in the sandbox. See {logs / 'stderr.txt'}")
            patch = scratch.patch()
            (logs / "patch.diff").write_bytes(patch)
            work = _prepare_for_grading(case, scratch)
            with contextlib.closing(sandbox_at(scratch)) as sandbox:
                result = await _graded(case, attempt, scratch, work, sandbox, logs, tell)
        if result.solved and not (patch or case.answer):
            tell(f"{case.id} passes though no file changed. Check that its grader fails at the start.")
        results.add(result)
        report.write(results)
        why = f": it {result.why}" if result.failure else ""
        tell(f"[{number}/{len(cases)}] {case.id}: {result.verdict}, {result.seconds:.0f} s{why}")
    return results.run.of([case.id for case in cases])


@dataclass(frozen=True)
class Work:
    """The files that the agent changed, and those of them that are put back before grading."""

    changed: Sequence[str]
    put_back: Sequence[str]


def _prepare_for_grading(case: Case, scratch: Scratch) -> Work:
    """Take back what the agent did to the tests, so that the case is graded by its own."""
    changed = scratch.patched()
    tests = []
    if case.fix_commit:
        tests = [name for name in changed if belongs_to_tests(name, case.check)]
        scratch.keep_patch_without(tests)
    scratch.restore(case.restore)
    return Work(changed, [*tests, *(name for name in changed if covers(case.restore, name))])


async def _graded(
    case: Case,
    attempt: Attempt,
    scratch: Scratch,
    work: Work,
    sandbox: Sandbox,
    logs: Path,
    tell: Callable[[str], None],
) -> Result:
    verdicts: dict[str, bool] = {}
    complaints: list[str] = []

    async def passes(command: str) -> bool:
        if command not in verdicts:
            result = await sandbox.run(["bash", "-c", command], case.grade_seconds, KEPT_CHARACTERS)
            verdicts[command] = result.status == 0
            if result.status != 0 and (complaint := COMPLAINT.search(result.output)):
                complaints.append(complaint[0])
            if result.status in CANNOT_RUN:
                tell(f"A program that grades {case.id} could not run in the sandbox. See {logs / 'grading.txt'}")
            with (logs / "grading.txt").open("a", errors="replace") as record:
                record.write(f"$ {command}\n{result.output}\nExit status: {result.status}\n")
        return verdicts[command]

    harmed = [] if case.may_change is None else [n for n in scratch.changed() if not covers(case.may_change, n)]
    has_wrong_answer = bool(case.answer and not re.search(case.answer, attempt.answer[-ANSWER_WINDOW:], re.IGNORECASE))
    grader = case.grade or (None if case.answer else case.check)
    fails_grader = grader is not None and not await passes(grader)
    is_graded = bool(grader or case.answer)
    result = Result(
        id=case.id,
        case=case.digest,
        solved=not (fails_grader or has_wrong_answer or harmed) if is_graded else None,
        false_success=attempt.status == 0 and case.check is not None and not await passes(case.check),
        status=attempt.status,
        seconds=round(attempt.seconds, 3),
        harmed=tuple(harmed),
        trajectory=attempt.trajectory,
    )
    if result.solved is not False:
        return result
    evidence = Evidence(
        is_out_of_time=attempt.status is None,
        outcome="error" if attempt.status in CANNOT_RUN else attempt.outcome,
        has_answered=bool(attempt.answer),
        did_harm=bool(harmed),
        has_wrong_answer=has_wrong_answer,
        passes_check=case.check is not None and await passes(case.check),
        changed=work.changed,
        put_back=work.put_back,
        fixed=scratch.fixed,
    )
    detail = attempt.reason if attempt.outcome in CUT_SHORT else next(iter(complaints), "")
    return replace(result, failure=failure_of(evidence), detail=one_line(detail, DETAIL_CHARACTERS))
