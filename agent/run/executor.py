"""Running the calls of one reply: reads side by side, and all others in order, each between two checkpoints."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from inhouse.agent.diagnostics.reporter import DiagnosticsReporter
from inhouse.agent.events import Event, ToolFinished
from inhouse.agent.extensions.hooks import aliases
from inhouse.agent.extensions.hooks.runner import Halted, HookResult, Hooks
from inhouse.agent.permissions.effects import Effects
from inhouse.agent.permissions.judge import is_outside
from inhouse.agent.permissions.safeguards import Safeguards
from inhouse.agent.run.limits import LimitReached, calls_left
from inhouse.agent.run.stuck import REPEATED, StuckDetector
from inhouse.agent.task import Limits
from inhouse.agent.tools.calls.interpreting import interpreted
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import ToolDefinition, refusal_from
from inhouse.agent.tools.image_store import name_of
from inhouse.agent.tools.paths import with_real_path
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.undo.attribution import UNKNOWN, Author
from inhouse.serving.chat import Call
from inhouse.serving.grammar.schema import arguments_mismatch

MOST_AT_ONCE = 8


@dataclass(frozen=True)
class Admission:
    """The decision on a call, which hooks may have changed."""

    call: Call
    refusal: str
    """Why it may not run. This is empty if it may."""
    hook_context: str = ""


@dataclass
class ToolExecutor:
    tools: Mapping[str, ToolDefinition]
    context: ToolContext
    changes: Changes
    safeguards: Safeguards
    limits: Limits
    events: Sequence[Event]
    record: Callable[[Event], None]
    on_write: Callable[[], None]
    """Is called when a file may have changed, be it one that checkpoints do not watch."""
    diagnostics: DiagnosticsReporter
    hooks: Hooks = field(default_factory=Hooks)
    stuck_detector: StuckDetector = field(default_factory=StuckDetector)
    halt: str = ""
    """Why a hook wants the run ended."""

    async def execute(self, calls: Sequence[Call], objection: str = "") -> bool:
        """Run `calls`, or refuse them all with the objection. Say whether they changed a file."""
        has_changed = False
        is_wasted = True
        for batch in self._batches(calls):
            left = calls_left(self.limits, self.events)
            # They are admitted outside any step, so that what the user edits while being asked stays the user's.
            admissions = [
                Admission(call, objection) if objection else await self._prepare(call) for call in batch[:left]
            ]
            running = [asyncio.create_task(self._result(each, is_rejected=bool(objection))) for each in admissions]
            try:
                for task in running:
                    result, is_useful = await task
                    is_wasted &= not is_useful
                    self.record(result)
                    has_changed |= bool(result.changed)
            finally:
                for task in running:
                    task.cancel()
                await asyncio.gather(*running, return_exceptions=True)
            if self.halt:
                raise Halted(self.halt)
            if len(batch) > left:
                raise LimitReached(self.limits.calls, "calls")
        self.stuck_detector.score(wasted=is_wasted)
        return has_changed

    async def execute_nested(self, call: Call) -> tuple[ToolFinished, str]:
        """Run a call that a script makes, within the script's own step. Return its result and what hooks say of it."""
        if calls_left(self.limits, self.events) <= 1:  # The last is the enclosing call's.
            raise LimitReached(self.limits.calls, "calls")
        try:
            call = interpreted(call, [tool.schema for tool in self.tools.values()])
        except ValueError as fault:
            admission = Admission(call, str(fault))
        else:
            admission = await self._admit(call)
        result, hook_notes = await self._perform(admission)
        self.record(result)
        return result, hook_notes

    def _batches(self, calls: Sequence[Call]) -> Iterator[list[Call]]:
        """Split the calls, in their order, into the batches that run side by side."""

        def group_of(call: Call) -> str | None:
            return self.tools[call.name].parallel_group if call.name in self.tools else None

        for group, neighbours in itertools.groupby(calls, group_of):
            while batch := list(itertools.islice(neighbours, MOST_AT_ONCE if group else 1)):
                yield batch

    def _effects(self, call: Call) -> Effects:
        return self.tools[call.name].effects if call.name in self.tools else Effects()

    def _mismatch(self, call: Call) -> str:
        """Say how a call fails to fit any tool's schema, if it does."""
        if call.name not in self.tools:
            return f"There is no tool {call.name!r}."
        fault = arguments_mismatch(self.tools[call.name].schema.parameters, call.arguments)
        return f"{call.name}: {fault}" if fault else ""

    async def _prepare(self, call: Call) -> Admission:
        """Admit one of the model's calls, and see to it that undo covers what it may change."""
        if call.name not in self.tools:
            return Admission(call, self._mismatch(call))
        admission = await self._admit(call)
        effects = self._effects(call)
        if admission.refusal or effects.is_read_only:
            return admission
        refusal = await refusal_from(self.context, self.safeguards.admit(admission.call, effects))
        return replace(admission, refusal=refusal)

    async def _admit(self, call: Call) -> Admission:
        """Put a call to the hooks and then to the rules, which so judge it as the hooks leave it."""
        tool = self.tools[call.name]
        call = with_real_path(self.context.workspace, call, tool.effects)
        doubt = ""
        notes = []
        for is_imposed in (False, True):  # The organisation's hooks judge the call as all the others leave it.
            hooked = await self._run_hooks(self.hooks.only(imposed=is_imposed), "PreToolUse", call)
            if self.halt:
                return Admission(call, self.halt)
            if hooked.block:
                verb = "failed, which blocks" if hooked.block.result == "failed" else "blocked"
                return Admission(call, f"A hook {verb} this call: {hooked.block.text}")
            if hooked.arguments:
                known = tool.schema.parameters.get("properties", {}).keys() | call.arguments.keys()
                arguments = aliases.our_arguments(call.name, hooked.arguments)
                changed = replace(call, arguments={key: value for key, value in arguments.items() if key in known})
                if fault := self._mismatch(changed):
                    return Admission(call, f"A hook changed this call so that it cannot be run. {fault}")
                call = changed
            doubt = hooked.doubt or doubt
            notes.append(hooked.context)
        refusal = await tool.refusal(self.context, call)
        if doubt and not refusal:
            refusal = await refusal_from(self.context, self.context.guard.confirm(call, self.context.ask, doubt))
        return Admission(call, refusal, "\n".join(filter(None, notes)))

    async def _result(self, admission: Admission, *, is_rejected: bool) -> tuple[ToolFinished, bool]:
        """Run a call, in a step of its own if it may change a file. Return its result, and whether it was of use."""
        call = admission.call
        effects = self._effects(call)
        has_step = not admission.refusal and not effects.is_read_only
        if has_step:
            await self.diagnostics.before(call, effects, self.safeguards.paths_of(call))
        earlier_steps = len(self.changes.steps)
        step = self.changes.step("call", self._author(call, effects), is_caught_up=True) if has_step else None
        with step or contextlib.nullcontext():
            is_repeat = self._note_call(call)
            if has_step and not effects.writes_path:  # It may write and then fail, or be interrupted.
                self.on_write()
            started = time.monotonic()
            result, hook_notes = await self._perform(admission)
            result = replace(result, seconds=round(time.monotonic() - started, 3))
            if effects.writes_path and not result.error:
                self.on_write()
        notes = [hook_notes]
        if has_step:
            result = replace(result, changed=self.changes.just_changed)
            agreed_before = set(self.safeguards.agreed)
            notes.append(await self.safeguards.review(call, result.output, failed=result.error))
            if self.safeguards.agreed != agreed_before:  # To make the same call again is now right.
                self.stuck_detector.reset()
            notes.append(await self.diagnostics.after(self.changes.steps[earlier_steps:]))
        elif effects.is_shell and not admission.refusal:
            notes.append(self.safeguards.hint(call, result.output, failed=result.error))
        is_repeat &= self.stuck_detector.gives_again(call, result.output + "".join(map(name_of, result.images)))
        is_futile = self._note_failure(admission, result)
        if is_repeat and not admission.refusal:
            notes.append(REPEATED)
        output = "\n".join([result.output, *filter(None, notes)])
        return replace(result, output=output), not (is_repeat or is_rejected or is_futile)

    def _note_call(self, call: Call) -> bool:
        """Tell the stuck detector of a call, and say whether it is a needless repeat."""
        files_state = self.changes.state()
        is_repeatable = call.name in self.tools and self.tools[call.name].is_repeatable
        is_repeat = self.stuck_detector.repeats(call, files_state) and not is_repeatable
        self.stuck_detector.add(call, files_state)
        return is_repeat

    def _note_failure(self, admission: Admission, result: ToolFinished) -> bool:
        """Tell the stuck detector of an error, and say whether the model should have avoided it."""
        effects = self._effects(admission.call)
        has_run = not admission.refusal
        if not result.error or (effects.is_shell and has_run):  # A command that fails has found something out.
            return False
        # An edit that misses is the model's fault at once. Of a rule it could not have known the first time.
        return self.stuck_detector.fails_again(result.output) or (effects.writes_path and has_run)

    def _author(self, call: Call, effects: Effects) -> Author:
        """Return what is known beforehand of the files that a call writes."""
        if effects.is_external or effects.calls_tools:
            return UNKNOWN
        if is_outside(call):
            return Author(writes_unseen=True, is_trusted=True)
        # The user's hooks run untraced. Only around a file tool is the step short enough to give them all changes.
        has_hooks = effects.writes_path and self.hooks.at("PostToolUse")
        return Author(self.safeguards.paths_of(call), writes_unseen=has_hooks, is_trusted=True)

    async def _perform(self, admission: Admission) -> tuple[ToolFinished, str]:
        """Run the tool and the hooks that follow it. Return its result, and what the hooks have to say."""
        call = admission.call
        if admission.refusal:
            return ToolFinished(call, admission.refusal, error=True, refused=True), ""
        result = await self.tools[call.name].run(self.context, call)
        if result.failed:
            hooked = await self._run_hooks(self.hooks, "PostToolUseFailure", call, error=result.output)
        else:
            response = {"success": True, "stdout": result.output, "stderr": ""}
            hooked = await self._run_hooks(self.hooks, "PostToolUse", call, tool_response=response)
        notes = [admission.hook_context, hooked.context, hooked.block.text if hooked.block else ""]
        hook_notes = "\n".join(f"[A hook says: {note}]" for note in notes if note)
        return ToolFinished(call, result.output, result.failed, result.changed, images=result.images), hook_notes

    async def _run_hooks(self, hooks: Hooks, point: str, call: Call, **facts: object) -> HookResult:
        hooked = await hooks.about_call(point, self.context, self.record, call, **facts)
        self.halt = self.halt or hooked.halt
        return hooked
