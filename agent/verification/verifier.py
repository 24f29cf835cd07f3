"""Deciding whether the work is done: by the user's check or else the project's tests, and by the stop hooks."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from inhouse.agent.code.check_files import is_test, is_vendored
from inhouse.agent.context import progress, prompts
from inhouse.agent.diagnostics.syntax import breaks
from inhouse.agent.events import Asked, AttemptStarted, Checked, Event, Noticed, Outcome, RunStarted, Standing
from inhouse.agent.extensions.hooks.lifecycle import LifecycleHooks
from inhouse.agent.extensions.hooks.runner import Halted
from inhouse.agent.permissions.safeguards import Safeguards
from inhouse.agent.task import TaskSpec
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.user import Watcher
from inhouse.agent.verification.audit import Finding
from inhouse.agent.verification.flakiness import circumstances
from inhouse.agent.verification.found import CheckHistory, ProjectTests
from inhouse.agent.verification.given import GivenCheck
from inhouse.agent.verification.intent import AskAside, IntentReader
from inhouse.agent.verification.runner import CheckRunner
from inhouse.agent.verification.verdict import Verdict
from inhouse.agent.workspace.files import ToolError
from inhouse.models.profile import Profile

IDLE_CHANCES = 2
"""How often a model that answers a failure with words alone is made to call a tool."""
MOST_REPEATS = 4
REPEAT_SECONDS = 5
"""A pass that may be luck is repeated once, and further within this time."""
FLAKY = "is flaky, not fixed: it has failed and passed with no change in between"
FIND_THE_CAUSE = "Find out what makes it vary, and fix that."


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
        safeguards: Safeguards,
        hooks: LifecycleHooks,
        history: CheckHistory,
        ask_aside: AskAside,
        events: Sequence[Event],
        record: Watcher,
    ) -> None:
        self._most_failures = profile.failed_checks
        self._check_seconds = task.check_seconds
        self._context = context
        self._changes = safeguards.changes
        self._safeguards = safeguards
        self._hooks = hooks
        self._events = events
        self._record = record
        self._runner = CheckRunner(safeguards, history.trials, is_given=bool(task.check))
        # A model that needs aids cannot be relied on to say what a task permits.
        intent = IntentReader(task.text, None if profile.aids else ask_aside)
        for message in progress.user_messages(events):
            intent.add(message)
        self._intent = intent
        self._given: GivenCheck | None = None
        self._found: ProjectTests | None = None
        if task.check:
            self._given = GivenCheck(task.check, task.check_seconds, self._runner, intent, safeguards, context.shown)
        elif task.found_checks.seconds:
            self._found = ProjectTests(
                context.guard, self._runner, intent, task.found_checks, history, task.check_seconds
            )
        self._failures = 0
        """How often verification has failed in this attempt."""
        self._idle_endings = 0
        """How often in a row the model has finished without having acted on a failure."""
        self._presses = not profile.aids
        self._failed_in: set[int] = set()
        """The circumstances in which the check itself has failed."""
        self._is_flaky = False
        self._answers: dict[str, bool] = {}
        """Whether the user has accepted each doubt that they were asked about."""
        self._verdict: Verdict | None = None
        """The verdict, for as long as nothing can have changed since."""
        self.missing_from_commit: tuple[str, ...] = ()

    @property
    def verdict(self) -> Verdict:
        """The verdict as it stands, without running anything."""
        return self._verdict or Verdict("not_run" if self._given else "unchecked")

    @property
    def standing(self) -> Standing:
        return self.verdict.standing

    @property
    def is_failing(self) -> bool:
        return self.standing == "failed"

    def forget_result(self) -> None:
        self._verdict = None

    def add_to_task(self, message: str) -> None:
        """Judge the work by this message of the user's too. The model gets its chances afresh."""
        self._intent.add(message)
        self._failures = self._idle_endings = 0

    def begin_attempt(self, check_seconds: float) -> None:
        self._failures = self._idle_endings = 0
        if self._given:
            self._given.seconds = check_seconds

    def remove_copy(self) -> None:
        """Remove the scratch copy of the workspace, if one was needed."""
        self._runner.close()

    async def admit_check(self) -> None:
        """Raise Halted if the check needs the user's permission and does not get it."""
        if not self._given:
            return
        try:
            await self._safeguards.admit_check(self._given.command)
        except ToolError as refusal:
            raise Halted(str(refusal)) from refusal

    async def verify(self, after_failure: Callable[[Checked], str | None], answer: str) -> Ending | None:
        """Return how the attempt ends, or None once a failure has gone back to the model."""
        reason = "The model found no fix."
        self._idle_endings = self._idle_endings + 1 if self.is_failing else 0
        failure = await self._failure()
        if not failure:
            with self._forgetting_on_change():
                failure = await self._hooks.objection(answer)
            if failure:
                reason = f"The hook `{failure.command}` still objects."
            else:
                failure = await self._failure()  # A hook may have changed a file.
        if not failure:
            return Ending("done", answer=answer)
        self._failures += 1
        notice = after_failure(failure) if self._failures < self._most_failures else None
        if notice and self._idle_endings and self._presses:
            # A model that has been told of a doubt may leave things as they are, and say why.
            is_final = self._idle_endings > IDLE_CHANCES or self.verdict.is_doubt
            notice = None if is_final else prompts.STILL_FAILS
        if not notice:
            return Ending("check_failed", reason)
        self._record(Noticed(notice))
        return None

    def broken_files(self) -> list[str]:
        """Return the files that the run has made unparsable. A test's files may be meant to be."""
        changes = self._runner.text_changes() if self._changes.has_effect else []
        own = (each for each in changes if not (is_test(each.path) or is_vendored(each.path)))
        return [each.path for each in own if each.after and breaks(each.path, each.before, each.after)]

    async def close(self, ending: Ending) -> None:
        """Bring the check's result up to date for the report, and tell the stop hooks of a run that failed."""
        if ending.outcome == "declined":
            return
        if self._given:
            await self.check()
        start = self._events[0] if self._events else None
        if self._given and ending.outcome == "done" and isinstance(start, RunStarted):
            self.missing_from_commit = await self._given.missing_from_commit(start)
        if ending.outcome != "done" and not self._hooks.has_objected:
            with self._forgetting_on_change():
                await self._hooks.stopping(ending.answer, ending.outcome)

    async def check(self) -> Checked | None:
        """Return the result of the check that the task is to pass, or None if it has none.

        The check runs only if something may have changed.
        """
        if not (self._given or (self._found and self._found.are_the_task)):
            return None
        verdict = await self._current()
        return None if verdict.standing == "unchecked" else verdict.result

    async def _failure(self) -> Checked | None:
        """Return what stands in the way of being done. The user is asked about a doubt, and can overrule it."""
        verdict = await self._current()
        if verdict.is_doubt and verdict.summary not in self._answers:
            answer = await self._context.ask(Asked("doubt", verdict.summary))
            self._answers[verdict.summary] = answer.agrees
            if verdict.result and answer.text and not answer.agrees:
                return replace(verdict.result, output=f"{verdict.result.output}\nThe user says: {answer.text}")
        if verdict.is_doubt and self._answers[verdict.summary]:
            self._verdict = verdict = verdict.accepted()
        return verdict.result if verdict.standing == "failed" else None

    async def _current(self) -> Verdict:
        if self._verdict is None:
            verdict = await self._new_verdict()
            masked = self._context.guard.masked
            result = verdict.result and replace(verdict.result, output=self._context.shown(verdict.result.output))
            self._verdict = replace(verdict, result=result, summary=masked(verdict.summary))
            if result:
                self._record(result)
        return self._verdict

    async def _new_verdict(self) -> Verdict:
        source = self._given or self._found
        if not source:
            return Verdict("unchecked")
        verdict = await source.verdict()
        result = verdict.result
        if not result or verdict.is_doubt or result.status is None:
            return verdict
        now = hash((circumstances(self._changes, self._events), len(self._safeguards.agreed), result.command))
        if verdict.standing == "failed":
            self._failed_in.add(now)
        elif result.passed and (now in self._failed_in or (self._may_be_luck() and await self._fails_again(result))):
            self._failed_in.add(now)
            self._is_flaky = True
            return verdict.doubted(Finding(FLAKY), FIND_THE_CAUSE)
        return verdict

    def _may_be_luck(self) -> bool:
        """Return whether the run has had so many tries that one may have passed by chance."""
        is_retry = any(isinstance(event, AttemptStarted) and event.number > 1 for event in self._events)
        return self._is_flaky or is_retry or len(self._failed_in) > 1

    async def _fails_again(self, result: Checked) -> bool:
        deadline = time.monotonic() + REPEAT_SECONDS
        for _ in range(MOST_REPEATS):
            if not (await self._runner.run(result.command, self._check_seconds)).passed:
                return True
            if time.monotonic() + result.seconds > deadline:
                break
        return False

    @contextlib.contextmanager
    def _forgetting_on_change(self) -> Iterator[None]:
        """Forget the check's result if a file changes within the block."""
        steps = len(self._changes.steps)
        try:
            yield
        finally:
            if len(self._changes.steps) != steps:
                self.forget_result()
