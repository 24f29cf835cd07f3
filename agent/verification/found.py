"""Verifying a run that has no check of the user's, by the project's own tests."""

import contextlib
from dataclasses import dataclass, field, replace

from inhouse.agent.code.project_checks import ProjectChecks, checks_in, find_checks
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.task import FoundChecks
from inhouse.agent.text.listing import listed
from inhouse.agent.verification.audit import Audit, Finding
from inhouse.agent.verification.intent import IntentReader
from inhouse.agent.verification.nearest import nearest_command
from inhouse.agent.verification.regressions import failures_to_fix, named_in, new_failures
from inhouse.agent.verification.runner import CheckRunner, KnownTrials, patience
from inhouse.agent.verification.trial import Trial
from inhouse.agent.verification.verdict import Verdict, checked, counted_tests
from inhouse.agent.workspace.files import ToolError


@dataclass
class CheckHistory:
    """What the turns of a conversation learn about its checks."""

    trials: KnownTrials = field(default_factory=dict)
    too_slow: set[str] = field(default_factory=set)
    """The commands that did not finish within the budget."""


@dataclass
class ProjectTests:
    guard: Guard
    runner: CheckRunner
    intent: IntentReader
    allowed: FoundChecks
    history: CheckHistory
    check_seconds: float

    @property
    def are_the_task(self) -> bool:
        """Whether the task's wording makes the tests its check, even if nothing has changed."""
        return self.intent.worded.fixes_tests or self.intent.worded.hunts_fault

    async def verdict(self) -> Verdict:
        if not (self.runner.changes.has_effect or self.are_the_task):
            return Verdict("unchecked")
        checks = self._find()
        if not checks.tests:
            return Verdict("unchecked")
        verdicts = [await self._verdict_of(command, checks) for command in checks.tests]
        if checks.declared and checks.suites and not verdicts[0].result:  # It may need a tool that is not here.
            direct = replace(checks, declared="")
            if direct.tests != checks.tests and checks.declared not in self.history.too_slow:
                verdicts = [await self._verdict_of(command, direct) for command in direct.tests]
        if failed := next((verdict for verdict in verdicts if verdict.standing == "failed"), None):
            return failed
        return Verdict(
            "passed" if all(verdict.standing == "passed" for verdict in verdicts) else "unchecked",
            next((verdict.result for verdict in verdicts if verdict.result), None),
            " ".join(dict.fromkeys(verdict.summary for verdict in verdicts)),
            changed_tests=tuple(sorted({name for verdict in verdicts for name in verdict.changed_tests})),
        )

    def _find(self) -> ProjectChecks:
        """Return the checks as they were before the run, or else those that it has added."""
        changes = self.runner.changes
        at_start = checks_in(changes.originals, self.runner.text_at_start)
        if at_start.tests:
            return at_start
        return find_checks(self.guard.sandbox.workspace, {*changes.originals, *changes.touched})

    async def _verdict_of(self, command: str, checks: ProjectChecks) -> Verdict:
        if refusal := self._refusal(command):
            return _not_run(command, refusal)
        budget = self.check_seconds if self.intent.worded.fixes_tests else self.allowed.seconds
        now = None
        if self.intent.worded.fixes_tests or command not in self.history.too_slow:
            now = await self.runner.run(command, budget)
            if now.status is not None:
                return await self._verdict_on(now)
            before = self.runner.known_baseline(command)
            if self.intent.worded.fixes_tests or (before and before.seconds < budget / 2):
                return _hangs(now)
        verdict = await self._verdict_of_nearest(command, checks, now)
        if verdict.standing != "failed":
            self.history.too_slow.add(command)
        return verdict

    async def _verdict_of_nearest(self, command: str, checks: ProjectChecks, stopped: Trial | None) -> Verdict:
        """Judge by the tests nearest to the change. `stopped` is the run of all tests that has just timed out."""
        budget = self.allowed.seconds
        changes = self.runner.changes
        names = [name for name in changes.originals if name in changes.checkpoints.last.stamps]
        suites = [suite for suite in checks.suites if command in (checks.declared, suite.from_root())]
        commands = (nearest_command(suite, changes.touched, names, self._read) for suite in suites)
        nearest = next(filter(None, commands), "")
        if nearest and not self._refusal(nearest):
            stopped = await self.runner.run(nearest, budget)
            if stopped.status is not None:
                verdict = await self._verdict_on(stopped)
                rest = (
                    f"Only the tests nearest to the change were run, since `{command}` takes over {budget:g} seconds."
                )
                return replace(verdict, summary=f"{verdict.summary} {rest}")
        if stopped and (await self.runner.baseline(stopped.command, budget / 2)).passed:
            return _hangs(stopped)
        return _not_run(command, f"it takes over {budget:g} seconds. To wait longer, set INHOUSE_TEST_BUDGET")

    async def _verdict_on(self, now: Trial) -> Verdict:
        seconds = patience(now, self.check_seconds)
        audit = Audit(self.runner, self.intent, now, seconds)
        summary = f"The project's tests pass: {now.command}"
        if now.report.ran:
            summary = f"{summary} ({counted_tests(now.report.ran)})."
        if not now.passed:
            before = await self.runner.baseline(now.command, seconds)
            if now.lacks_program and before.lacks_program:
                return _not_run(now.command, "a program that it needs is not in the sandbox")
            if before.status is None or not await self._is_comparable(before, now, seconds):
                summary = f"`{now.command}` fails, and whether it did before the run could not be found out."
                return await self._failures_left(now, now, audit) or Verdict("unchecked", checked(now), summary)
            if verdict := await self._regression(before, now, audit) or await self._failures_left(before, now, audit):
                return verdict
            if not now.report.ran:
                return _not_run(now.command, "it fails before any test runs, as it did before the run")
            summary = _with_old_failures(now)
        finding = await audit.finding()
        if finding.doubt:
            return Verdict("passed", checked(now)).doubted(finding)
        return Verdict("passed" if now.passed else "unchecked", checked(now), summary, False, finding.changed_tests)

    async def _is_comparable(self, before: Trial, now: Trial, seconds: float) -> bool:
        """Return whether the earlier result can be believed, if it comes from a copy in which no test ran."""
        if before.passed or before.report.ran or not now.report.ran or self.runner.known_baseline(now.command):
            return True
        return await self.runner.works_in_copy(now, seconds)

    async def _regression(self, before: Trial, now: Trial, audit: Audit) -> Verdict | None:
        renames = audit.work.renames(audit.own_evidence)
        broken = new_failures(before, now, renames, has_new_tests=bool(audit.evidence))
        if broken and not audit.work.changes and (await self.intent.read()).leaves_failing:
            return Verdict("unchecked", checked(now), f"As the task asks, new tests fail: {listed(broken)}.")
        if broken:
            again = await self.runner.run(now.command, patience(now, self.check_seconds))
            if again.status is not None and not new_failures(before, again, renames, has_new_tests=True):
                verdict = await self._verdict_on(again)
                flaky = f"Flaky, since they failed and then passed with no change: {listed(broken)}."
                return replace(verdict, summary=f"{verdict.summary} {flaky}")
            note = f"These did not fail before your changes: {listed(broken)}"
            return _failed(now, note, f"`{now.command}` has failures that it did not have before: {listed(broken)}.")
        borrowed = "installed packages" if self.runner.has_changed_packages else listed(self.runner.changed_in_added)
        if now.report.failed and borrowed and not self.runner.known_baseline(now.command):
            doubt = f"fails, and may have passed before the run changed {borrowed}"
            return Verdict("failed", checked(now)).doubted(
                Finding(doubt, now.output), "Fix that, or say why it is not your doing."
            )
        return None

    async def _failures_left(self, before: Trial, now: Trial, audit: Audit) -> Verdict | None:
        """Return a failure if the task is about tests that failed before the run and still do."""
        task = self.intent.task
        intent = self.intent.worded if self.intent.worded.fixes_tests else await self.intent.read()
        left = failures_to_fix(now, intent, audit.work)
        if named := named_in(task, before.report.failed):
            left = [test for test in left if test in named]
        if not left:
            return None
        return _failed(
            now, "The task is to make these pass.", f"The task is about failing tests, and these fail: {listed(left)}."
        )

    def _refusal(self, command: str) -> str:
        return self.guard.refusal_of_found(command, is_trusted=self.allowed.is_trusted)

    def _read(self, name: str) -> str:
        with contextlib.suppress(ToolError, OSError):
            return self.guard.sandbox.workspace.read(name)
        return ""


def _not_run(command: str, why: str) -> Verdict:
    return Verdict("unchecked", summary=f"The result is unchecked: `{command}` ran no test, since {why}.")


def _failed(now: Trial, note: str, summary: str) -> Verdict:
    return Verdict("failed", checked(now, note), summary)


def _hangs(now: Trial) -> Verdict:
    return _failed(now, "Look for a loop or a wait that never ends.", f"`{now.command}` does not finish.")


def _with_old_failures(now: Trial) -> str:
    old = sorted(now.report.failed)
    still = f"Failing, as before the run: {listed(old)}." if old else "It fails, as it did before the run."
    return f"No test fails that passed before: {now.command} ({counted_tests(now.report.ran)}). {still}"
