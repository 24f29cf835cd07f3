"""Verifying a run by the check that the user gave."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from inhouse.agent.events import RunStarted
from inhouse.agent.permissions.safeguards import Safeguards
from inhouse.agent.verification.audit import Audit
from inhouse.agent.verification.intent import IntentReader
from inhouse.agent.verification.runner import CheckRunner, patience
from inhouse.agent.verification.trial import Trial
from inhouse.agent.verification.verdict import Verdict, checked, counted_tests
from inhouse.agent.workspace.git.commit import left_out
from inhouse.serving.chat import Call

NARROWING_SECONDS = 60


@dataclass
class GivenCheck:
    command: str
    seconds: float
    runner: CheckRunner
    intent: IntentReader
    safeguards: Safeguards
    shown: Callable[[str], str]
    """Gives what the model would see of an output."""

    async def verdict(self) -> Verdict:
        now, note = await self._run()
        if not now.passed:
            return Verdict("failed", checked(now, note))
        summary = f"The check passed: {self.command} ({counted_tests(now.report.ran)})" if now.report.ran else ""
        if not self.runner.changes.has_effect:
            return Verdict("passed", checked(now, note), summary)
        finding = await Audit(self.runner, self.intent, now, patience(now, self.seconds)).finding()
        if finding.doubt:
            return Verdict("passed", checked(now)).doubted(finding)
        return Verdict("passed", checked(now, note), summary, changed_tests=finding.changed_tests)

    async def missing_from_commit(self, start: RunStarted) -> tuple[str, ...]:
        """Return the files that the check needs as they are here, but that the run's commit will not hold so."""
        runner = self.runner
        committed = left_out(start, runner.changes)
        if not committed:
            return ()
        alone = await runner.run_on(runner.tree_with(committed), self.command, self.seconds)
        if alone.passed:
            return ()
        if not (await runner.run_on(runner.tree(), self.command, self.seconds)).passed:  # No copy can tell.
            return tuple(name for name in committed if not runner.changes.checkpoints.coverage.ignored_entry(name))
        return await self._narrowed(committed)

    async def _narrowed(self, committed: dict[str, bytes | None]) -> tuple[str, ...]:
        """Return those of the files that the check cannot do without, by leaving out a group of them at a time."""
        needed = list(committed)
        groups = _halves(needed)
        deadline = time.monotonic() + NARROWING_SECONDS
        while groups and time.monotonic() < deadline:
            group = groups.pop()
            rest = set(needed).difference(group)
            tree = self.runner.tree_with({name: data for name, data in committed.items() if name not in rest})
            if (await self.runner.run_on(tree, self.command, self.seconds)).passed:
                needed = [name for name in needed if name in rest]
            else:
                groups += _halves(group)
        return tuple(needed)

    async def _run(self) -> tuple[Trial, str]:
        """Run the check, and return a note for the model about what the sandbox kept it from doing."""
        call = Call("bash", {"command": self.command}, "check")
        while True:
            agreed_before = set(self.safeguards.agreed)
            trial = await self.runner.run(self.command, self.seconds)
            note = await self.safeguards.review(call, self.shown(trial.output), failed=not trial.passed)
            # If the user has just allowed more, the check may have failed for lack of that, and runs again.
            if trial.passed or agreed_before == self.safeguards.agreed:
                return trial, note


def _halves(names: list[str]) -> list[list[str]]:
    middle = len(names) // 2
    return [names[:middle], names[middle:]] if middle else []
