"""The hooks around a run as a whole: at its start, while it waits for the user, and when it would stop."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from inhouse.agent.events import Answered, Asked, AttemptStarted, Checked, Event, Hooked, Noticed, Resumed, RunStarted
from inhouse.agent.extensions.hooks.runner import BLOCKS, Halted, HookResult, Hooks
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.user import Ask
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.undo.attribution import Author


@dataclass
class LifecycleHooks:
    hooks: Hooks
    context: ToolContext
    changes: Changes
    events: Sequence[Event]
    record: Callable[[Event], None]
    subagent: str
    """The name of the sub-agent, if the run is one's."""
    has_own_folder: bool
    has_objected: bool = False

    async def opening(self, task: str, *, has_earlier_turns: bool) -> str:
        """Return what the hooks add to the task. A turn that goes on from a whole conversation is no new start."""
        if self.subagent:
            return ""
        kinds = set(map(type, self.events))
        results = list[HookResult]()
        if Resumed in kinds or not has_earlier_turns:
            source = "startup"
            if Resumed in kinds:
                source = "resume"
            elif any(isinstance(event, RunStarted) and (event.parent or event.recap) for event in self.events[:1]):
                source = "compact"
            results.append(await self._run("SessionStart", [source], source=source))
        if AttemptStarted not in kinds:
            results.append(await self.submitted(task))
            if block := results[-1].block:
                raise Halted(_describe_block(block))
        return "\n\n".join(each.context for each in results if each.context)

    async def submitted(self, message: str) -> HookResult:
        """Run the hooks that see each of the user's messages before the model does."""
        return await self._run("UserPromptSubmit", prompt=message)

    async def after_compaction(self) -> None:
        """Tell the model what the hooks add to a start, since the turn that had it has been summarised."""
        result = await self._run("SessionStart", ["compact"], source="compact")
        if result.context:
            self.record(Noticed(result.context))

    async def objection(self, answer: str) -> Checked | None:
        """Return a stop hook's objection to the model's stopping, in the form of a failed check."""
        block = (await self.stopping(answer, "done")).block
        if not block:
            return None
        if block.result == "failed":  # Only the user can fix that.
            raise Halted(_describe_block(block))
        self.has_objected = True
        return Checked(block.command, False, BLOCKS, block.text)

    async def stopping(self, answer: str, outcome: str) -> HookResult:
        facts = {"stop_hook_active": self.has_objected, "last_assistant_message": answer, "outcome": outcome}
        if name := self.subagent:
            return await self._run("SubagentStop", [name, name.capitalize()], **facts)
        return await self._run("Stop", (), **facts)

    async def refusal(self, asked: Asked) -> Answered | None:
        """Return a hook's no to a request for permission. A hook can never answer yes for the user."""
        if self.subagent or not asked.call:
            return None
        result = await self.hooks.about_call("PermissionRequest", self.context, self.record, asked.call)
        return Answered("no", result.block.text) if result.block else None

    async def asking(self, user: Ask, asked: Asked) -> Answered:
        """Ask the user, while the hooks notify them."""
        if self.subagent or not self.hooks.at("Notification"):
            return await user(asked)
        kind = "idle_prompt" if asked.kind == "question" else "permission_prompt"
        facts = {"notification_type": kind, "title": "inhouse is waiting", "message": asked.text}
        notifying = asyncio.create_task(self.hooks.run("Notification", self.context, self.record, [kind], **facts))
        try:
            answer = await user(asked)
            await notifying
        finally:
            notifying.cancel()
            await asyncio.wait([notifying])
        return answer

    async def _run(self, point: str, subjects: Sequence[str] = (), **facts: object) -> HookResult:
        """Run the hooks of one point. What they change is undone with the run, as what the check changes is."""
        if not self.hooks.at(point):
            return HookResult()
        author = Author(writes_unseen=True, assumed=set(self.changes.touched).__contains__, is_trusted=True)
        with self.changes.step("check", author) if self.has_own_folder else contextlib.nullcontext():
            result = await self.hooks.run(point, self.context, self.record, subjects, **facts)
        if result.halt:
            raise Halted(result.halt)
        return result


def _describe_block(block: Hooked) -> str:
    verb = "blocked it" if block.result == "blocked" else "failed"
    return f"The {block.point} hook `{block.command}` {verb}: {block.text}"
