"""The tool `task`, which starts a sub-agent. That is a run like any other, whose events are nested in its parent's."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field, replace

from inhouse.agent.context.prompts import Briefing
from inhouse.agent.context.view import NO_EARLIER_TURNS
from inhouse.agent.delegation import subagents
from inhouse.agent.events import Answered, Asked, Event, Finished, Nested, Replied, StepFinished, StepStarted
from inhouse.agent.extensions.documents import Definition
from inhouse.agent.extensions.skills import listing
from inhouse.agent.loop import run_task
from inhouse.agent.model import Actor
from inhouse.agent.permissions.effects import Effects
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.run.limits import share
from inhouse.agent.run.spec import RunSpec
from inhouse.agent.run.state import Run, run_of
from inhouse.agent.task import Limits, TaskSpec
from inhouse.agent.text.listing import listed
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import ToolDefinition, ToolResult
from inhouse.agent.tools.search import source_files
from inhouse.agent.tools.toolset import toolset_of
from inhouse.agent.user import no_message
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.files import ToolError
from inhouse.agent.workspace.worktrees import Merged, Worktree, Worktrees
from inhouse.hardware.errors import Problem
from inhouse.serving.chat import Call, Delta, Tool

ABOUT = (
    "Hand work to a sub-agent, which sees only your prompt and returns only its report. "
    "Several calls in one reply run side by side. "
)
PARAMETERS = {
    "type": "object",
    "properties": {
        "agent": {"type": "string", "description": "Its name."},
        "prompt": {"type": "string", "description": "The whole task."},
    },
    "required": ["agent", "prompt"],
    "additionalProperties": False,
}
LISTING_BYTES = 900
ENDINGS = {"limit": "It used up its share of the budget", "stuck": "It got stuck"}


def schema_for(definitions: Sequence[Definition]) -> Tool:
    return Tool("task", ABOUT + listing(definitions, LISTING_BYTES), PARAMETERS)


@dataclass
class Delegator:
    """Starts the sub-agents of one run."""

    definitions: Sequence[Definition]
    actor_for: Callable[[Definition], Actor]
    worktrees: Worktrees
    tool_tokens: int
    most: int
    depth: int
    """How many sub-agents may still be started one inside the other."""
    started: list[str] = field(default_factory=list)
    """The calls that have started one in the whole run, at any depth."""

    def __post_init__(self) -> None:
        self._slots: dict[int, asyncio.Semaphore] = {}
        self._parent_workspace = asyncio.Lock()
        """Keeps the steps in the parent's workspace from overlapping."""

    @property
    def tool(self) -> ToolDefinition:
        # It needs no checkpoint: a sub-agent's changes are merged in steps of their own, and it can be kept to reading.
        return ToolDefinition(
            schema_for(self.definitions),
            Effects(is_read_only=True, calls_tools=True),
            self._delegate,
            parallel_group="tasks",
            in_scripts=False,
            in_subagents=self.depth > 1,
        )

    async def _delegate(self, context: ToolContext, call: Call) -> ToolResult:
        parent = run_of(context)
        definition = self._admit(context, call)
        actor = self.actor_for(definition)
        tools = self._tools(parent, call, definition)
        limits = _share_of(parent, call)
        writes = not all(tool.is_harmless for tool in tools)

        def record(event: Event | Delta) -> None:
            if not isinstance(event, Delta | Asked | Answered | StepStarted | StepFinished):
                parent.record(Nested(call.id, definition.name, event))

        slots = self._slots.setdefault(id(actor.model), asyncio.Semaphore(actor.slots()))
        async with slots, contextlib.AsyncExitStack() as stack:
            if not writes:
                spec = self._spec(parent, call, definition, actor, tools, limits, own_guard=None)
                end = await run_task(spec, Changes(parent.changes.checkpoints, record), record)
                return _report(parent, end, Merged())
            try:
                worktree = await stack.enter_async_context(self._worktree(parent))
            except (Problem, OSError) as problem:
                raise ToolError(f"The sub-agent could get no worktree: {problem}") from problem
            guard = stack.enter_context(contextlib.closing(context.guard.moved_to(worktree.workspace)))
            spec = self._spec(parent, call, definition, actor, tools, limits, own_guard=guard)
            try:
                end = await run_task(spec, worktree.changes, record)
            except BaseException:
                if worktree.changes.steps:
                    self._rescue(parent, worktree)
                raise
            merged = await self._merge(parent, worktree) if end.changes else Merged()
            return _report(parent, end, merged, has_used_git=bool(guard.sandbox.git.propose()))

    def _admit(self, context: ToolContext, call: Call) -> Definition:
        """Count the call, and return the sub-agent that it names. Raise ToolError if none can be started."""
        name = call.arguments["agent"].strip().lower()
        definition = next((each for each in self.definitions if each.name.lower() == name), None)
        if not definition:
            raise ToolError(f"There is no such sub-agent. {listing(self.definitions, context.result_characters)}")
        if not call.arguments["prompt"].strip():
            raise ToolError("The prompt is empty. Say what the sub-agent is to do.")
        if len(self.started) >= self.most:
            raise ToolError(f"A run may start only {self.most} sub-agents. Do the rest yourself.")
        self.started.append(call.id)
        return definition

    def _tools(self, parent: Run, call: Call, definition: Definition) -> list[ToolDefinition]:
        offered = parent.spec.tools.by_name.values()
        tools = []
        for tool in subagents.tools_for(definition, offered, is_planning=parent.plan_mode.is_planning):
            if tool.name == call.name:
                tools.append(replace(self, depth=self.depth - 1).tool)
            elif tool.effects.is_external and not tool.effects.is_read_only:
                tools.append(self._in_parent_workspace(parent, tool))
            else:
                tools.append(tool)
        return tools

    def _in_parent_workspace(self, parent: Run, tool: ToolDefinition) -> ToolDefinition:
        """Make what an external tool changes a step of the parent's, since it knows nothing of worktrees."""

        async def handler(context: ToolContext, call: Call) -> str | ToolResult:
            async with self._parent_workspace:
                with parent.changes.step("call"):
                    parent.verifier.forget_result()
                    return await tool.handler(context, call)

        return replace(tool, handler=handler)

    def _spec(
        self,
        parent: Run,
        call: Call,
        definition: Definition,
        actor: Actor,
        tools: Sequence[ToolDefinition],
        limits: Limits,
        own_guard: Guard | None,
    ) -> RunSpec:
        """Describe the sub-agent's run. Whatever is not named here is as in its parent's."""
        outer = parent.spec
        role = subagents.role_of(definition, outer.result_characters)
        facts = {**outer.hooks.facts, "agent_id": call.id, "agent_type": definition.name}
        linters_only = replace(outer.task.found_checks, seconds=0)
        return replace(
            outer,
            task=TaskSpec(call.arguments["prompt"], None, outer.task.check_seconds, limits, found_checks=linters_only),
            briefing=Briefing(instructions=outer.briefing.instructions, role=role),
            earlier=NO_EARLIER_TURNS,
            actor=replace(actor, profile=subagents.profile_for(actor.profile, [tool.name for tool in tools])),
            tools=toolset_of(tools, self.tool_tokens, constrained=actor.model.constrained),
            guard=own_guard or outer.guard,
            result_characters=min(outer.result_characters, actor.result_characters),
            ask=parent.ask_user,
            next_message=no_message,
            hooks=replace(outer.hooks, facts=facts),
            subagent=definition.name,
            has_own_folder=own_guard is not None,
            keeps_jobs=False,
        )

    @contextlib.asynccontextmanager
    async def _worktree(self, parent: Run) -> AsyncIterator[Worktree]:
        with contextlib.ExitStack() as stack:
            async with self._parent_workspace:
                sources = await source_files(parent.context.sandbox)
                worktree = stack.enter_context(self.worktrees.new(parent.context.workspace, parent.changes, sources))
            yield worktree

    async def _merge(self, parent: Run, worktree: Worktree) -> Merged:
        async with self._parent_workspace:
            merged = worktree.merge()
        parent.verifier.forget_result()
        return merged

    def _rescue(self, parent: Run, worktree: Worktree) -> None:
        """Merge an interrupted sub-agent's work, as a step that can be undone, or else keep its worktree."""
        worktree.is_kept = True
        if not self._parent_workspace.locked():
            with contextlib.suppress(Problem, OSError):
                parent.verifier.forget_result()
                worktree.is_kept = bool(worktree.merge().conflicts)


def _share_of(parent: Run, call: Call) -> Limits:
    """Split what is left of the budget equally among the parent and the sub-agents that its last reply starts."""
    reply = next(event for event in reversed(parent.events) if isinstance(event, Replied))
    peers = sum(each.name == call.name for each in reply.message.calls)
    return share(parent.spec.task.limits, parent.events, parent.clock.seconds_left, peers + 1)


def _report(parent: Run, end: Finished, merged: Merged, *, has_used_git: bool = False) -> ToolResult:
    """Return what the parent is told. A hook that has ended the sub-agent's run ends the parent's too."""
    lines = [end.answer]
    if end.outcome != "done":
        lines.append(f"The sub-agent did not finish. {ENDINGS.get(end.outcome, end.reason.rstrip('.'))}.")
    if end.outcome == "declined":
        parent.executor.halt = end.reason
    if merged.changed:
        lines.append(f"[Its changes are now in your files: {listed(merged.changed)}]")
    if has_used_git:
        lines.append("[Only files are taken over, not what it staged or committed.]")
    if merged.left:
        lines.append(f"[Its changes to these could not be taken over: {listed(merged.left)}]")
    if merged.conflicts:
        lines.append(f"[None of its changes were made, since others changed {listed(merged.conflicts)}. They were:]")
        lines += (f"{change.kind} {change.path}\n{change.diff}" for change in end.changes)
    failed = end.outcome != "done" or bool(merged.conflicts)
    return ToolResult("\n".join(lines).strip(), failed, merged.changed)
