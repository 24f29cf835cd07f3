"""The hooks around a run as a whole: at its start, while it waits for the user, and when it would stop."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from inhouse.agent.events import Answered, Asked, AttemptStarted, Checked, Event, Hooked, Resumed, RunStarted
from inhouse.agent.extensions.hooks.runner import BLOCKS, Halted, HookResult
from inhouse.agent.extensions.loaded import Extensions
from inhouse.agent.task import TaskSpec
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.user import Ask
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.undo.attribution import Author


@dataclass
class LifecycleHooks:
    kit: Extensions
    bench: ToolContext
    changes: Changes
    events: Sequence[Event]
    record: Callable[[Event], None]
    has_objected: bool = False

    async def opening(self, job: TaskSpec) -> str:
        """What the hooks add to the task. A turn that goes on from a whole conversation is no new start."""
        if self.kit.agent:
            return ""
        kinds, said = set(map(type, self.events)), list[HookResult]()
        if not job.earlier:
            has_recap = any(isinstance(event, RunStarted) and event.recap for event in self.events[:1])
            source = "resume" if Resumed in kinds else "compact" if has_recap else "startup"
            said.append(await self._run("SessionStart", [source], source=source))
        if AttemptStarted not in kinds:
            said.append(await self._run("UserPromptSubmit", prompt=job.task))
            if block := said[-1].block:
                raise Halted(_account(block))
        return "\n\n".join(each.context for each in said if each.context)

    async def objection(self, answer: str) -> Checked | None:
        """To the model's stopping, in the form of a failed check."""
        if not (block := (await self.stopping(answer, "done")).block):
            return None
        if block.result == "failed":  # Only the user can mend that.
            raise Halted(_account(block))
        self.has_objected = True
        return Checked(block.command, False, BLOCKS, block.text)

    async def stopping(self, answer: str, outcome: str) -> HookResult:
        facts = {"stop_hook_active": self.has_objected, "last_assistant_message": answer, "outcome": outcome}
        if name := self.kit.agent:
            return await self._run("SubagentStop", [name, name.capitalize()], **facts)
        return await self._run("Stop", (), **facts)

    async def refusal(self, asked: Asked) -> Answered | None:
        """A hook can answer no for the user, but never yes."""
        if self.kit.agent or not asked.call:
            return None
        said = await self.kit.hooks.about_call("PermissionRequest", self.bench, self.record, asked.call)
        return Answered("no", said.block.text) if said.block else None

    async def asking(self, user: Ask, asked: Asked) -> Answered:
        if self.kit.agent or not self.kit.hooks.at("Notification"):
            return await user(asked)
        kind = "idle_prompt" if asked.kind == "question" else "permission_prompt"
        facts = {"notification_type": kind, "title": "inhouse is waiting", "message": asked.text}
        notifying = asyncio.create_task(self.kit.hooks.run("Notification", self.bench, self.record, [kind], **facts))
        try:
            answer = await user(asked)
            await notifying
        finally:
            notifying.cancel()
            await asyncio.wait([notifying])
        return answer

    async def _run(self, point: str, subjects: Sequence[str] = (), **facts: object) -> HookResult:
        """What such a hook changes is undone with the run, as what the check changes is."""
        if not self.kit.hooks.at(point):
            return HookResult()
        author = Author(writes_unseen=True, assumed=set(self.changes.touched).__contains__, is_trusted=True)
        with self.changes.step("check", author) if self.kit.has_own_folder else contextlib.nullcontext():
            said = await self.kit.hooks.run(point, self.bench, self.record, subjects, **facts)
        if said.halt:
            raise Halted(said.halt)
        return said


def _account(block: Hooked) -> str:
    verb = "blocked it" if block.result == "blocked" else "failed"
    return f"The {block.point} hook `{block.command}` {verb}: {block.text}"
