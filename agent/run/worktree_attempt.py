"""One of the attempts that are made side by side. It is a run of its own, in a worktree.

It never asks the user, and never acts beyond its worktree. Where it would have to, it pauses, and goes on from there
in the user's folder if it is the one that is kept. So the user is asked nothing twice, and nothing is done twice.
"""

import itertools
import secrets
from dataclasses import replace
from pathlib import PurePosixPath

from inhouse.agent.events import (
    Answered,
    Asked,
    AttemptStarted,
    Event,
    Finished,
    Nested,
    Noted,
    Steered,
    StepFinished,
    StepStarted,
)
from inhouse.agent.extensions.hooks.runner import Halted
from inhouse.agent.permissions.effects import Effects
from inhouse.agent.permissions.judge import is_outside
from inhouse.agent.rules.shell import parse
from inhouse.agent.run.limits import share
from inhouse.agent.run.spec import RunSpec
from inhouse.agent.run.state import Run
from inhouse.agent.secrets.masks import map_texts
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import ToolDefinition, ToolResult
from inhouse.agent.user import no_message
from inhouse.agent.workspace.worktrees import Worktree
from inhouse.serving.chat import Call, Delta

HOOK_POINTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "SubagentStop")
"""The other hooks are about the run as a whole, and run once."""
CHANGES_REPOSITORY = {
    *("am", "branch", "checkout", "cherry-pick", "commit", "merge", "pull", "rebase", "reset", "revert", "stash"),
    *("switch", "tag", "update-ref", "add", "mv", "rm", "update-index", "bisect", "notes"),
}
"""What these commands of git's do is not in the files, so a merge would lose it."""
RESERVE = 0.25
"""The part of its budget that an attempt leaves for the one that is kept."""
OnlyInWorktree = Asked | Answered | StepStarted | StepFinished


class WorktreeAttempt:
    def __init__(self, parent: Run, spec: RunSpec, worktree: Worktree, number: int) -> None:
        """`spec` is the parent's, with the worktree's guard and the attempt's share of the budget."""
        self.worktree = worktree
        self.number = number
        self.id = f"attempt-{secrets.token_hex(4)}"
        self.needs_folder = False
        """Whether it has paused because it can go on only in the user's folder."""
        self._is_paused = False
        self.end: Finished | None = None
        self._parent = parent
        tools = {name: self._confined(tool) for name, tool in spec.tools.by_name.items()}
        hooks = [hook for hook in spec.hooks.every if hook.point in HOOK_POINTS]
        spec = replace(
            spec,
            tools=replace(spec.tools, by_name=tools),
            hooks=replace(spec.hooks, every=hooks),
            ask=self._ask,
            next_message=no_message,
        )
        learnt = [event for event in parent.events if isinstance(event, Noted | Steered | Asked | Answered)]
        self.run = Run(spec, worktree.changes, self._watch, learnt)

    @property
    def halt(self) -> str:
        """Why a hook has ended the whole run, if one has."""
        return self.end.reason if self.end and self.end.outcome == "declined" and not self._is_paused else ""

    def conversation(self) -> list[Event]:
        """Return the events from the attempt's start, as they would be had it been made in the user's folder."""
        own_root = str(self.worktree.workspace.root)
        root = str(self._parent.context.workspace.root)
        events = itertools.dropwhile(lambda event: not isinstance(event, AttemptStarted), self.run.events)
        return [
            map_texts(event, lambda text: text.replace(own_root, root))
            for event in events
            if not isinstance(event, OnlyInWorktree | Finished)
        ]

    def _watch(self, event: Event | Delta) -> None:
        if isinstance(event, Finished):
            self.end = event
        if not isinstance(event, OnlyInWorktree | Delta):
            self._parent.record(Nested(self.id, f"attempt {self.number}", event))

    async def _ask(self, asked: Asked) -> Answered:
        if asked.kind in ("limit", "doubt"):  # It has only used up its share, or can still do without a yes.
            return Answered("absent")
        self.needs_folder = True
        raise self._pause("It has to ask you.")

    def _confined(self, tool: ToolDefinition) -> ToolDefinition:
        """Return the tool with a handler that pauses the attempt at a call which it should not make here."""

        async def handler(context: ToolContext, call: Call) -> str | ToolResult:
            if not stays_in_worktree(call, tool.effects):
                self.needs_folder = True
                raise self._pause("It has to act beyond its worktree.")
            if self._is_down_to_reserve():
                raise self._pause("It has used its share of the budget.")
            return await tool.handler(context, call)

        return replace(tool, handler=handler)

    def _is_down_to_reserve(self) -> bool:
        whole = self.run.spec.task.limits
        left = share(whole, self.run.events, whole.seconds, 1)
        return any(getattr(left, unit) < RESERVE * getattr(whole, unit) for unit in ("steps", "calls", "tokens"))

    def _pause(self, why: str) -> Halted:
        self._is_paused = True
        return Halted(f"{why} It goes on only if it is kept.")


def stays_in_worktree(call: Call, effects: Effects) -> bool:
    """Say whether all that a call changes is files of the workspace."""
    if effects.is_external:
        return effects.is_read_only
    if effects.is_shell:
        commands = parse(call.arguments["command"]).commands
        git_commands = (words for words in commands if words and PurePosixPath(words[0] or "").name == "git")
        return not is_outside(call) and all(map(CHANGES_REPOSITORY.isdisjoint, git_commands))
    return call.name != "remember"
