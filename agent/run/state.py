"""A run that is under way: its events, and the collaborators that act on them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from inhouse.agent.context import remarks, todo_list
from inhouse.agent.context.view import ModelView, view
from inhouse.agent.diagnostics.reporter import DiagnosticsReporter
from inhouse.agent.events import (
    Answered,
    Asked,
    AttemptStarted,
    Checked,
    Compacted,
    Event,
    Instructed,
    Noticed,
    Shortened,
)
from inhouse.agent.extensions.hooks.lifecycle import LifecycleHooks
from inhouse.agent.extensions.instructions import format_instructions, touched_paths
from inhouse.agent.permissions.safeguards import Safeguards
from inhouse.agent.run import orientation
from inhouse.agent.run.approvals import Approvals
from inhouse.agent.run.claims import Claims, broken_syntax
from inhouse.agent.run.client import ModelClient
from inhouse.agent.run.executor import ToolExecutor
from inhouse.agent.run.limits import Clock
from inhouse.agent.run.plan_mode import PlanMode
from inhouse.agent.run.spec import RunSpec
from inhouse.agent.run.strategy import StartingPoint, Strategy
from inhouse.agent.run.stuck import StuckDetector
from inhouse.agent.tools.calls.shapes import SHAPES
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.user import Watcher
from inhouse.agent.verification.verifier import Ending, Verifier
from inhouse.agent.workspace.changes import Changes
from inhouse.models.profile import Extra
from inhouse.serving.chat import Delta


class Run:
    def __init__(self, spec: RunSpec, changes: Changes, watch: Watcher, past: Sequence[Event]) -> None:
        self.spec = spec
        self.changes = changes
        self.events = list(past)
        self._watch = watch
        self.clock = Clock(spec.task.limits.seconds)
        self.stuck_detector = StuckDetector(spec.actor.profile.stuck_window, nudges=spec.actor.profile.nudges)
        self.context = RunContext(
            spec.guard,
            spec.command_seconds,
            spec.result_characters,
            memory=spec.memory,
            code_search=spec.code_search,
            shelf=spec.shelf,
            ask=self.ask_user,
            outputs=spec.outputs,
            images=spec.images,
            conversation=lambda: self.view.messages,
            own_steps=lambda: changes.steps,
            plain_results=SHAPES[spec.actor.profile.tool_shape].plain_results,
            run=self,
        )
        self.hooks = LifecycleHooks(
            spec.hooks, self.context, changes, self.events, self.record, spec.subagent, spec.has_own_folder
        )
        self.approvals = Approvals(spec.ask, self.hooks, self.clock, self.record)
        self.plan_mode = PlanMode(spec, self.events, changes, self.ask_user)
        safeguards = Safeguards(spec.guard, changes, self.ask_user, Extra.OPERATIONS in spec.actor.profile.extras)
        if spec.has_own_folder:
            safeguards.attach()
        self.client = ModelClient(
            spec.actor,
            spec.task.limits,
            self.events,
            self.record,
            changes,
            spec.summariser,
            spec.earlier,
            self._after_compaction,
            spec.images,
            functools.cache(spec.tell),
        )
        self.claims = Claims(spec, changes, self.client, self.events)
        self.diagnostics = DiagnosticsReporter(
            spec.guard, changes, spec.tell, is_trusted=spec.task.found_checks.is_trusted
        )
        self.verifier = Verifier(
            spec.task,
            spec.actor.profile,
            self.context,
            safeguards,
            self.hooks,
            spec.check_history,
            self.client.ask_aside,
            self.events,
            self.record,
        )
        self.executor = ToolExecutor(
            spec.tools.by_name,
            self.context,
            changes,
            safeguards,
            spec.task.limits,
            self.events,
            self.record,
            on_write=self.verifier.forget_result,
            diagnostics=self.diagnostics,
            hooks=spec.hooks,
            stuck_detector=self.stuck_detector,
        )

    @property
    def view(self) -> ModelView:
        return view(self.events, self.spec.earlier)

    def starting_point(self, logged_check: Checked | None = None) -> StartingPoint:
        """Return what a strategy may know of the run. `logged_check` is the first check's result, if the log has it."""
        spec = self.spec

        async def first_check() -> Checked | None:
            if spec.task.plans:  # A check may write files.
                return None
            return logged_check or await self.verifier.check()

        return StartingPoint(
            spec.task,
            spec.actor,
            spec.tools,
            self.context,
            spec.hooks,
            spec.earlier.messages,
            self.changes,
            first_check,
        )

    def record(self, event: Event | Delta) -> None:
        """Add an event to the run, and pass it on to whoever watches."""
        if self.approvals.holds_back(event):
            return
        if not isinstance(event, Delta):
            self.events.append(event)
        if isinstance(event, AttemptStarted | Shortened | Compacted):  # The model no longer has what it read and did.
            self.stuck_detector.reset()
            self.context.seen.clear()
        if isinstance(event, AttemptStarted):
            self.diagnostics.begin_attempt()
        self._watch(event)

    async def ask_user(self, asked: Asked) -> Answered:
        return self.plan_mode.refusal(asked) or await self.approvals.ask(asked)

    def before_reply(self) -> None:
        """Give the model what it has to know before its next reply."""
        self.changes.checkpoints.scanner.require_root()
        self.executor.tools = self.plan_mode.tools()
        self._give_folder_instructions()
        for notice in (remarks.unheard(self.events), todo_list.reminder(self.events), self.stuck_detector.take_nudge()):
            if notice:
                self.record(Noticed(notice))

    async def _after_compaction(self) -> None:
        """Tell the model again what the conversation's first turn told it."""
        for text in orientation.surroundings(self.spec.actor, self.context.sandbox, self.changes, self.view.messages):
            self.record(Noticed(text))
        await self.hooks.after_compaction()

    def _give_folder_instructions(self) -> None:
        """Give the model the instructions of the folders that it has entered."""
        instructions = self.spec.folder_instructions
        paths = set(touched_paths(self.events)) if instructions else set()
        if not (instructions and paths):
            return
        known = "\n".join(message.text for message in self.view.messages if message.role != "tool")
        if texts := instructions.nested(paths, known):
            self.record(Instructed(tuple(texts)))
            self.record(Noticed(format_instructions(texts)))

    async def conclude(self, strategy: Strategy, answer: str) -> Ending | None:
        """Have a plan approved, or the work verified. Return None if the model is to go on."""
        self.changes.checkpoints.scanner.require_root()
        if self.plan_mode.is_planning:
            return await self.plan_mode.propose(answer)
        if notice := todo_list.unfinished(self.events):
            self.record(Noticed(notice))
            return None
        request = strategy.request(self.view)
        doubt = None if self.verifier.is_failing else await self.claims.doubt(request, answer)
        if not doubt:
            ending = await self.verifier.verify(strategy.after_failure, answer)
            if not ending or ending.outcome != "done":
                return ending
            doubt = broken_syntax(self.verifier.broken_files()) or await self.claims.doubt_after_pass(request, answer)
            if not doubt:
                return ending
        if self.claims.is_final(doubt):
            return Ending("stuck", doubt.reason, answer)
        self.record(Noticed(doubt.notice))
        return None


@dataclass(frozen=True)
class RunContext(ToolContext):
    """The context that every tool gets within a run. Only those that make calls of their own need the run itself."""

    run: Run = field(kw_only=True)


def run_of(context: ToolContext) -> Run:
    assert isinstance(context, RunContext), "This tool works only within a run."
    return context.run
