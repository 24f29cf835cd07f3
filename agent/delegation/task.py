"""Running sub-agents. Each is a loop of its own, whose events are nested in its parent's."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from inhouse.agent import tools
from inhouse.agent.delegation import subagents
from inhouse.agent.delegation.worktrees import Merged, SubagentWorktree, SubagentWorktrees
from inhouse.agent.events import (
    Answered,
    Asked,
    Event,
    Finished,
    Nested,
    Replied,
    StepFinished,
    StepStarted,
    ToolFinished,
)
from inhouse.agent.extensions.documents import Definition
from inhouse.agent.extensions.loaded import ParentRun
from inhouse.agent.extensions.skills import listing
from inhouse.agent.loop import Loop
from inhouse.agent.model import Actor
from inhouse.agent.run.resumption import listed
from inhouse.agent.tools import deferred
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import Plugin
from inhouse.agent.tools.search import source_files
from inhouse.agent.workspace.changes import Changes
from inhouse.hardware.errors import Problem
from inhouse.serving.chat import Call, Delta

ENDINGS = {"limit": "It used up its share of the budget", "stuck": "It got stuck"}


@dataclass
class Team:
    definitions: Sequence[Definition]
    actor_for: Callable[[Definition], Actor]
    nursery: SubagentWorktrees
    tool_tokens: int
    most: int
    depth: int
    """Of the sub-agents that may still be started, one inside the other."""
    started: list[str] = field(default_factory=list)
    """In the whole run, at any depth."""

    def __post_init__(self) -> None:
        self._slots: dict[int, asyncio.Semaphore] = {}
        self._workspace = asyncio.Lock()
        """Steps in the parent's workspace must not overlap."""

    async def __call__(self, outer: ParentRun, call: Call) -> ToolFinished:
        bench, name = outer.caller.bench, call.arguments["agent"].strip().lower()
        if not (definition := next((each for each in self.definitions if each.name.lower() == name), None)):
            known = listing(self.definitions, bench.result_characters)
            return ToolFinished(call, bench.shown(f"There is no such sub-agent. {known}"), True)
        if not call.arguments["prompt"].strip():
            return ToolFinished(call, "The prompt is empty. Say what the sub-agent is to do.", True)
        if len(self.started) >= self.most:
            return ToolFinished(call, f"A run may start only {self.most} sub-agents. Do the rest yourself.", True)
        self.started.append(call.id)
        actor = self.actor_for(definition)
        names = subagents.names_for(definition, outer, may_delegate=self.depth > 1)
        reply = next(event for event in reversed(outer.caller.events) if isinstance(event, Replied))
        peers = sum(each.name == call.name for each in reply.message.calls)
        job = subagents.job_for(definition, outer, call.arguments["prompt"], actor.profile, names, peers)
        writes = not all(tools.is_harmless(bench, name) for name in names)

        def record(event: Event | Delta) -> None:
            if not isinstance(event, Delta | Asked | Answered | StepStarted | StepFinished):
                outer.caller.record(Nested(call.id, definition.name, event))

        async with (
            self._slots.setdefault(id(actor.model), asyncio.Semaphore(actor.slots())),
            contextlib.AsyncExitStack() as stack,
        ):
            try:
                offshoot = await stack.enter_async_context(self._offshoot(outer)) if writes else None
            except (Problem, OSError) as problem:
                return ToolFinished(call, bench.shown(f"The sub-agent could get no worktree: {problem}"), True)
            own = self._bench(outer, names, actor, offshoot)
            stack.callback(own.guard.close if offshoot else lambda: None)
            job, own = deferred.offer(job, own, self.tool_tokens, constrained=actor.model.constrained)
            nesters = {name: nester for name, nester in outer.kit.nesters.items() if name in names}
            nesters |= {call.name: replace(self, depth=self.depth - 1)} if call.name in nesters else {}
            facts = {**outer.kit.hooks.facts, "agent_id": call.id, "agent_type": definition.name}
            hooks = replace(outer.kit.hooks, facts=facts)
            kit = replace(outer.kit, hooks=hooks, nesters=nesters, agent=definition.name, has_own_folder=writes)
            changes = offshoot.changes if offshoot else Changes(outer.caller.changes.checkpoints, record)
            try:
                end = await Loop(job, actor.model, own, changes, record, kit=kit).run()
            except BaseException:
                if offshoot and offshoot.changes.steps:
                    self._rescue(outer, offshoot)
                raise
            return await self._report(outer, call, end, offshoot)

    def _rescue(self, outer: ParentRun, offshoot: SubagentWorktree) -> None:
        """Merge an interrupted sub-agent's work, as a step that can be undone, or else keep its worktree."""
        offshoot.is_kept = True
        if not self._workspace.locked():
            with contextlib.suppress(Problem, OSError):
                outer.caller.on_write()
                offshoot.is_kept = bool(offshoot.merge().conflicts)

    @contextlib.asynccontextmanager
    async def _offshoot(self, outer: ParentRun) -> AsyncIterator[SubagentWorktree]:
        bench, changes = outer.caller.bench, outer.caller.changes
        with contextlib.ExitStack() as stack:
            async with self._workspace:
                sources = await source_files(bench.sandbox)
                offshoot = stack.enter_context(self.nursery.offshoot(bench.workspace, changes, sources))
            yield offshoot

    def _bench(
        self, outer: ParentRun, names: Sequence[str], actor: Actor, offshoot: SubagentWorktree | None
    ) -> ToolContext:
        bench = outer.caller.bench
        return replace(
            bench,
            guard=bench.guard.moved_to(offshoot.workspace) if offshoot else bench.guard,
            result_characters=min(bench.result_characters, actor.result_characters),
            plugins={name: self._lent(outer, plugin) for name, plugin in bench.plugins.items() if name in names},
            seen={},
        )

    def _lent(self, outer: ParentRun, plugin: Plugin) -> Plugin:
        """A plugin knows nothing of worktrees, so what it changes is a step of the parent's."""

        async def run(bench: ToolContext, arguments: Mapping[str, Any]) -> str:
            async with self._workspace:
                with outer.caller.changes.step("call"):
                    outer.caller.on_write()
                    return await plugin.run(bench, arguments)

        return plugin if plugin.reads_only else replace(plugin, run=run)

    async def _report(
        self, outer: ParentRun, call: Call, end: Finished, offshoot: SubagentWorktree | None
    ) -> ToolFinished:
        caller, merged, lines = outer.caller, Merged(), [end.answer]
        if end.outcome != "done":
            lines.append(f"The sub-agent did not finish. {ENDINGS.get(end.outcome, end.reason.rstrip('.'))}.")
        if end.outcome == "declined":
            caller.halt = end.reason
        if offshoot and end.changes:
            async with self._workspace:
                merged = offshoot.merge()
            caller.on_write()
            lines += [f"[Its changes are now in your files: {listed(merged.changed)}]"] * bool(merged.changed)
            lines += [f"[Its changes to these could not be taken over: {listed(merged.left)}]"] * bool(merged.left)
            if merged.conflicts:
                lines.append(
                    f"[None of its changes were made, since others changed {listed(merged.conflicts)}. They were:]"
                )
                lines += (f"{change.kind} {change.path}\n{change.diff}" for change in end.changes)
        failed = end.outcome != "done" or bool(merged.conflicts)
        return ToolFinished(call, caller.bench.shown("\n".join(lines).strip()), failed, merged.changed)
