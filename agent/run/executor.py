"""Running the calls of one reply: reads side by side, and all others in order, each between two checkpoints."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from inhouse.agent import tools
from inhouse.agent.events import Event, ToolFinished
from inhouse.agent.extensions.hooks import aliases
from inhouse.agent.extensions.hooks.runner import Halted, HookResult, Hooks
from inhouse.agent.permissions.judge import is_outside
from inhouse.agent.permissions.safeguards import Safeguards
from inhouse.agent.run.limits import REPEATED, LimitReached, Limits, StuckDetector, calls_left
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.undo.attribution import UNKNOWN, Author
from inhouse.serving.chat import Call, Tool
from inhouse.serving.grammar.schema import arguments_mismatch

AT_ONCE = 8


@dataclass(frozen=True)
class Admitted:
    call: Call
    refusal: str
    context: str = ""
    """From hooks."""


@dataclass
class ToolExecutor:
    bench: ToolContext
    changes: Changes
    safeguards: Safeguards
    limits: Limits
    events: Sequence[Event]
    record: Callable[[Event], None]
    on_write: Callable[[], None]
    """Called when a file may have changed, be it one that checkpoints do not watch."""
    offered: Mapping[str, Tool] = field(default_factory=dict)
    hooks: Hooks = field(default_factory=Hooks)
    nesters: Mapping[str, Callable[[Call], Awaitable[ToolFinished]]] = field(default_factory=dict)
    """The tools that make calls of their own."""
    circles: StuckDetector = field(default_factory=StuckDetector)
    halt: str = ""
    """Why a hook wants the run ended."""

    async def run(self, calls: Sequence[Call], objection: str) -> bool:
        """Run `calls` unless there is an objection, and say whether they changed a file."""
        changed = False
        for company, group in itertools.groupby(calls, self._company):
            while batch := list(itertools.islice(group, AT_ONCE if company else 1)):
                left = calls_left(self.limits, self.events)
                # Outside any step, so that what the user edits while being asked stays the user's.
                admitted = [
                    Admitted(call, objection) if objection else await self._prepare(call) for call in batch[:left]
                ]
                results = [asyncio.create_task(self._result(each, bool(objection))) for each in admitted]
                try:
                    for coming in results:
                        self.record(result := await coming)
                        changed |= bool(result.changed)
                finally:
                    for coming in results:
                        coming.cancel()
                    await asyncio.gather(*results, return_exceptions=True)
                if self.halt:
                    raise Halted(self.halt)
                if batch[left:]:
                    raise LimitReached(self.limits.calls, "calls")
        return changed

    async def run_one(self, call: Call) -> tuple[ToolFinished, str]:
        """For a call that no model has made, within a step. Also gives what hooks have to say of it."""
        if calls_left(self.limits, self.events) <= 1:  # The last is the enclosing call's.
            raise LimitReached(self.limits.calls, "calls")
        admitted = Admitted(call, fault) if (fault := self._mismatch(call)) else await self._admit(call)
        result, context = await self._perform(admitted)
        self.record(result)
        return result, context

    def _company(self, call: Call) -> str:
        """Neighbours with the same one run side by side."""
        is_task = call.name == tools.TASK and call.name in self.nesters
        return "tasks" if is_task else "reads" * tools.is_reader(self.bench, call.name)

    def _mismatch(self, call: Call) -> str:
        if call.name not in self.offered:
            return f"There is no tool {call.name!r}."
        fault = arguments_mismatch(self.offered[call.name].parameters, call.arguments)
        return fault and f"{call.name}: {fault}"

    def _acts(self, call: Call) -> bool:
        return not (tools.is_harmless(self.bench, call.name) or call.name == "replan")

    def _author(self, call: Call) -> Author:
        if call.name in self.bench.plugins or call.name in self.nesters:
            return UNKNOWN
        if is_outside(call):
            return Author(writes_unseen=True, is_trusted=True)
        # The user's hooks run untraced. Only around a file tool is the step short enough to give them all changes.
        has_hooks = call.name in tools.WRITERS and bool(self.hooks.at("PostToolUse"))
        return Author(self.safeguards.paths_of(call), writes_unseen=has_hooks, is_trusted=True)

    async def _prepare(self, call: Call) -> Admitted:
        """Admit a call that gets a step of its own."""
        admitted = await self._admit(call)
        if admitted.refusal or not self._acts(call):
            return admitted
        refusal, _ = await tools.outcome(self.bench, self.safeguards.admit(admitted.call))
        return replace(admitted, refusal=refusal)

    async def _admit(self, call: Call) -> Admitted:
        """The hooks come first, so that the rules judge the call as they leave it."""
        said = await self._hooked("PreToolUse", call)
        if self.halt or said.block:
            verb = "failed, which blocks" if said.block and said.block.result == "failed" else "blocked"
            return Admitted(call, self.halt or f"A hook {verb} this call: {said.block and said.block.text}")
        if said.arguments:
            known = self.offered[call.name].parameters.get("properties", {}).keys() | call.arguments.keys()
            arguments = aliases.our_arguments(call.name, said.arguments).items()
            changed = replace(call, arguments={key: value for key, value in arguments if key in known})
            if fault := self._mismatch(changed):
                return Admitted(call, f"A hook changed this call so that it cannot be run. {fault}")
            call = changed
        refusal = await tools.refusal(self.bench, call)
        if said.doubt and not refusal:
            refusal, _ = await tools.outcome(self.bench, self.bench.guard.confirm(call, self.bench.ask, said.doubt))
        return Admitted(call, refusal, said.context)

    async def _perform(self, admitted: Admitted) -> tuple[ToolFinished, str]:
        call = admitted.call
        if admitted.refusal:
            return ToolFinished(call, admitted.refusal, True), ""
        if call.name in self.nesters:
            result = await self.nesters[call.name](call)
        else:
            result = ToolFinished(call, *await tools.perform(self.bench, call))
        if result.error:
            said = await self._hooked("PostToolUseFailure", call, error=result.output)
        else:
            response = {"success": True, "stdout": result.output, "stderr": ""}
            said = await self._hooked("PostToolUse", call, tool_response=response)
        notes = (admitted.context, said.context, said.block and said.block.text)
        return result, "\n".join(f"[A hook says: {note}]" for note in notes if note)

    async def _hooked(self, point: str, call: Call, **facts: object) -> HookResult:
        said = await self.hooks.about_call(point, self.bench, self.record, call, **facts)
        self.halt = self.halt or said.halt
        return said

    async def _result(self, admitted: Admitted, is_flawed: bool) -> ToolFinished:
        call, refusal, circles = admitted.call, admitted.refusal, self.circles
        acts = not refusal and self._acts(call)
        with self.changes.step("call", self._author(call)) if acts else contextlib.nullcontext():
            state = self.changes.state()
            repeated = circles.repeats(call, state) and call.name not in tools.WAITERS
            circles.add(call, state)
            if acts and call.name not in tools.WRITERS:
                self.on_write()
            started = time.monotonic()
            result, context = await self._perform(admitted)
            output, failed, seconds = result.output, result.error, round(time.monotonic() - started, 3)
            if call.name in tools.WRITERS and not failed:
                self.on_write()
        changed = result.changed
        if acts:
            changed = self.changes.just_changed
            note = await self.safeguards.review(call, output, failed=failed)
            context = "\n".join(filter(None, (context, note)))
        if call.name in self.bench.plugins:
            repeated &= circles.gives_again(call, output)
        missed = call.name in tools.WRITERS and not refusal  # The model could not have known of a rule.
        in_vain = failed and (call.name != "bash" or bool(refusal)) and (circles.fails_again(output) or missed)
        circles.score(wasted=repeated or is_flawed or in_vain)
        notice = f"\n{REPEATED}" if repeated and not refusal else ""
        output += f"\n{context}" * bool(context) + notice
        return ToolFinished(call, output, failed, changed, seconds)
