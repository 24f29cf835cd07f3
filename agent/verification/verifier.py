"""Deciding whether the work is done, by the user's check and their stop hooks."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from inhouse.agent.events import Checked, Noticed, Outcome, Standing
from inhouse.agent.extensions.hooks.lifecycle import LifecycleHooks
from inhouse.agent.extensions.hooks.runner import Halted
from inhouse.agent.permissions.safeguards import Safeguards
from inhouse.agent.task import TaskSpec
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.outputs import KEPT_CHARACTERS
from inhouse.agent.user import Watcher
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.files import ToolError
from inhouse.agent.workspace.undo.attribution import CHECK
from inhouse.models.profile import Profile
from inhouse.serving.chat import Call


@dataclass(frozen=True)
class Ending:
    """How an attempt or a run has ended."""

    outcome: Outcome
    reason: str = ""
    answer: str = ""


class Verifier:
    def __init__(
        self,
        task: TaskSpec,
        profile: Profile,
        context: ToolContext,
        changes: Changes,
        safeguards: Safeguards,
        hooks: LifecycleHooks,
        record: Watcher,
    ) -> None:
        self._command = task.check
        self._seconds = task.check_seconds
        self._most_failures = profile.failed_checks
        self._context = context
        self._changes = changes
        self._safeguards = safeguards
        self._hooks = hooks
        self._record = record
        self._failures = 0
        """How often verification has failed in this attempt."""
        self._result: Checked | None = None
        """The check's result, for as long as nothing can have changed since."""

    @property
    def standing(self) -> Standing:
        if not self._command:
            return "unchecked"
        if self._result is None:
            return "not_run"
        return "passed" if self._result.passed else "failed"

    @property
    def is_failing(self) -> bool:
        return self.standing == "failed"

    def forget_result(self) -> None:
        self._result = None

    def begin_attempt(self, check_seconds: float) -> None:
        self._failures = 0
        self._seconds = check_seconds

    async def admit_check(self) -> None:
        """Raise Halted if the check needs the user's permission and does not get it."""
        if not self._command:
            return
        try:
            await self._safeguards.admit_check(self._command)
        except ToolError as refusal:
            raise Halted(str(refusal)) from refusal

    async def verify(self, after_failure: Callable[[Checked], str | None], answer: str) -> Ending | None:
        """Return how the attempt ends, or None once a failure has gone back to the model."""
        reason = "The model found no fix."
        failure = await self._failed_check()
        if not failure:
            with self._forgetting_on_change():
                failure = await self._hooks.objection(answer)
            if failure:
                reason = f"The hook `{failure.command}` still objects."
            else:
                failure = await self._failed_check()  # A hook may have changed a file.
        if not failure:
            return Ending("done", answer=answer)
        self._failures += 1
        notice = after_failure(failure) if self._failures < self._most_failures else None
        if not notice:
            return Ending("check_failed", reason)
        self._record(Noticed(notice))
        return None

    async def close(self, ending: Ending) -> None:
        """Bring the check's result up to date for the report, and tell the stop hooks of a run that failed."""
        if ending.outcome == "declined":
            return
        await self.check()
        if ending.outcome != "done" and not self._hooks.has_objected:
            with self._forgetting_on_change():
                await self._hooks.stopping(ending.answer, ending.outcome)

    async def check(self) -> Checked | None:
        """Return the check's result, and run it only if something may have changed. None means there is no check."""
        while self._command and self._result is None:
            agreed_before = set(self._safeguards.agreed)
            self._safeguards.detach_packages()
            with self._changes.step("check", CHECK, is_caught_up=True):
                result = await self._run_command(self._command)
            call = Call("bash", {"command": self._command}, "check")
            note = await self._safeguards.review(call, result.output, failed=not result.passed)
            # If the user has just allowed more, the check may have failed for lack of that, and runs again.
            if result.passed or agreed_before == self._safeguards.agreed:
                self._result = replace(result, output=f"{result.output}\n{note}".strip())
                self._record(self._result)
        return self._result

    async def _failed_check(self) -> Checked | None:
        result = await self.check()
        return result if result and not result.passed else None

    async def _run_command(self, command: str) -> Checked:
        workspace = self._context.workspace
        started = time.monotonic()
        words = ["bash", "-c", workspace.masks.restored(command)]
        result = await self._context.sandbox.run(words, self._seconds, KEPT_CHARACTERS)
        output = self._context.shown(result.output.replace(f"{workspace.root}/", "").strip())
        if result.status is None:
            output = f"{output}\nThe check was stopped after {self._seconds:g} seconds.".lstrip()
        return Checked(command, result.status == 0, result.status, output, round(time.monotonic() - started, 3))

    @contextlib.contextmanager
    def _forgetting_on_change(self) -> Iterator[None]:
        """Forget the check's result if a file changes within the block."""
        steps = len(self._changes.steps)
        try:
            yield
        finally:
            if len(self._changes.steps) != steps:
                self.forget_result()
