"""Building the description of one run, in one visit, from a conversation's settings, knowledge and extensions."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from inhouse.agent.context.prompts import Briefing
from inhouse.agent.context.view import EarlierTurns
from inhouse.agent.model import Actor
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.run.plain import plain_strategies
from inhouse.agent.run.spec import RunSpec
from inhouse.agent.run.strategy import StartingPoint, Strategies
from inhouse.agent.task import FoundChecks, Limits, TaskSpec
from inhouse.agent.tools import builtin
from inhouse.agent.tools.definition import ToolDefinition
from inhouse.agent.tools.outputs import Outputs
from inhouse.agent.tools.toolset import toolset_of
from inhouse.agent.user import Ask, NextMessage
from inhouse.agent.verification.found import CheckHistory
from inhouse.models.profile import Extra
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.session import roles
from inhouse.runtime.session.extensions import ExtensionLoader
from inhouse.runtime.session.knowledge import Knowledge
from inhouse.runtime.session.session import Session


def task_spec(text: str, check: str | None, settings: Settings, *, is_trusted: bool) -> TaskSpec:
    limits = Limits(settings.max_steps, settings.max_calls, settings.max_tokens, settings.max_seconds)
    found = FoundChecks(settings.test_budget, is_trusted)
    return TaskSpec(text, check, settings.check_timeout, limits, plans=settings.plan, found_checks=found)


async def choose_strategies(start: StartingPoint) -> Strategies:
    """Return a run's strategies. Only here is `agent/aids` loaded, and only for a profile that has aids."""
    if not start.actor.profile.aids:
        return await plain_strategies(start)
    from inhouse.agent.aids.choice import aided_strategies

    return await aided_strategies(start)


@dataclass(frozen=True)
class RunBuilder:
    """What stays the same for all the runs of a conversation."""

    settings: Settings
    knowledge: Knowledge
    extensions: ExtensionLoader
    actor: Actor
    role_actors: Mapping[str, Actor]
    guard: Guard
    ask: Ask
    next_message: NextMessage
    external_tools: Sequence[ToolDefinition]
    """The tools of MCP servers and of the SDK's user."""
    check_history: CheckHistory

    async def build(
        self,
        task: TaskSpec,
        session: Session,
        *,
        typed: str,
        files: Collection[str],
        earlier: EarlierTurns,
        compacts_first: bool,
        earlier_sessions: Collection[str],
    ) -> tuple[RunSpec, tuple[str, ...]]:
        """Return the run's description, and the instruction and skill files that its prompt has.

        `typed` is the task before a command in it was expanded, and `files` are the workspace's sources.
        """
        actor = self.actor
        workspace = self.guard.sandbox.workspace
        known = await asyncio.to_thread(
            self.knowledge.gather, task.text, actor.profile, workspace, files, earlier_sessions
        )
        loaded = self.extensions.load(task.text, typed, workspace, session, actor, self.role_actors)
        extras = set(actor.profile.extras)
        if not known.memory:
            extras.discard(Extra.MEMORY_TOOLS)
        if not known.code_search:
            extras.discard(Extra.FIND)
        tools = toolset_of(
            [*builtin.offered(extras, plans=task.plans), *loaded.tools, *self.external_tools],
            self.settings.tool_tokens,
            constrained=actor.model.constrained,
        )
        self.extensions.warn_of_mistakes(workspace, loaded.hooks, tools.by_name)
        briefing = Briefing(
            instructions=loaded.instructions,
            recalled=known.recalled,
            has_close_fact=known.has_close_fact,
            repo_map="" if earlier.messages else known.repo_map,  # The first turn's prompt has it.
            background=loaded.background,
        )
        spec = RunSpec(
            task=task,
            briefing=briefing,
            earlier=earlier,
            compacts_first=compacts_first,
            actor=actor,
            choose_strategies=choose_strategies,
            planner=self.role_actors.get(roles.PLAN),
            summariser=self.role_actors.get(roles.SUMMARY),
            tools=tools,
            guard=self.guard,
            command_seconds=self.settings.command_timeout,
            result_characters=actor.result_characters,
            outputs=Outputs(session.paths.sessions / session.name),
            images=session.images,
            memory=known.memory,
            code_search=known.code_search,
            shelf=self.knowledge.shelf,
            ask=self.ask,
            next_message=self.next_message,
            hooks=loaded.hooks,
            folder_instructions=loaded.folder_instructions,
            tell=session.tell,
            check_history=self.check_history,
            worktrees=loaded.worktrees,
            attempts_at_once=self._attempts_at_once(),
        )
        return spec, loaded.files

    def _attempts_at_once(self) -> int:
        """Return how many slots are known to be there for attempts.

        An endpoint may have only one, where attempts would wait for each other and lose their cached prompts.
        The attempts of aids are different ways, to be tried in order.
        """
        is_unknown = self.settings.endpoint is not None and not self.settings.slots
        return 1 if is_unknown or self.actor.profile.aids else self.actor.slots()
