"""One of an editor's conversations: its turns, its questions and its slash commands."""

import asyncio
import functools
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from acp import Client, RequestError
from acp import schema as acp

from inhouse.agent.events import Answered, Asked, Choice, Finished
from inhouse.agent.extensions import slash
from inhouse.agent.text.quoting import fenced
from inhouse.agent.workspace.checkpoints.store import Store
from inhouse.agent.workspace.files import Workspace
from inhouse.agent.workspace.locks import Locks
from inhouse.hardware.errors import Problem
from inhouse.runtime.acp import tool_calls
from inhouse.runtime.acp.slash_commands import COMMANDS, HINTS, SlashCommands
from inhouse.runtime.acp.updates import Update, Updates, message_chunk
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.rules import workspace_here
from inhouse.runtime.display import run_view
from inhouse.runtime.session import commands, committing, history, init_command
from inhouse.runtime.session.feed import Feed, Question

MODES = {
    "ask": "Works in the sandbox, and asks where the rules say so.",
    "plan": "Only looks, until you have approved a plan.",
    "yes": "Approves what would be asked inside the sandbox.",
}
Choices = dict[Choice, tuple[str, acp.PermissionOptionKind]]
"""Answers, each with its label and its kind."""
ASK_LATER = "The user can answer only after your turn. If you cannot go on without it, end your turn with the question."


@dataclass
class Thread:
    name: str
    client: Client
    paths: Paths
    workspace: Workspace
    feed: Feed
    mode: str
    slash_commands: SlashCommands
    _running: asyncio.Task[acp.StopReason] | None = None
    _asking: set[asyncio.Task[None]] = field(default_factory=set)

    async def send(self, *updates: Update) -> None:
        for update in updates:
            await self.client.session_update(session_id=self.name, update=update)

    async def offer_commands(self) -> None:
        """Send the slash commands.

        Skills and prompts are added after the first turn, since opening a thread must not start a download.
        """
        others = [init_command.command(self.workspace.root, self.paths)]
        if self.feed.hosted.conversation:
            others = await self.feed.hosted.commands()
        rows = [(name, about, HINTS.get(name, "")) for name, about in COMMANDS.items()]
        offered = []
        for name, about, hint in rows + [(it.name, it.about, it.hint) for it in others if it.name not in COMMANDS]:
            taken = acp.AvailableCommandInput(acp.UnstructuredCommandInput(hint=hint)) if hint else None
            offered.append(acp.AvailableCommand(name=name, description=about, input=taken))
        await self.send(acp.AvailableCommandsUpdate(available_commands=offered))

    async def replay(self, turns: Sequence[history.SessionRecord]) -> None:
        for record in turns:
            updates = self._updates(is_replay=True)
            self.slash_commands.check = record.start.check
            try:
                events = record.events()
            except Problem as problem:
                await self.send(message_chunk(fenced(str(problem))))
                continue
            for event in events:
                await self.send(*updates.of(event))

    async def turn(self, task: str) -> acp.StopReason:
        """Answer a prompt. One that comes during a turn steers it, and is answered when that turn ends."""
        name, rest = slash.split(task)
        if self._running and self.feed.is_stopped:  # A prompt right after a cancel is a turn of its own.
            await asyncio.wait([self._running])
        if self._running and self.feed.is_busy:
            if name in COMMANDS:
                raise RequestError(-32600, str(commands.during_a_turn(name)))
            self.feed.hosted.queue.add(task)
            return await asyncio.shield(self._running)
        if name == "commit":
            await self.send(message_chunk(fenced(await self._commit(rest))))
            return "end_turn"
        if name == "add-dir":
            await self._add_folder(rest)
            return "end_turn"
        if name in COMMANDS:
            commands.refuse_unread(name, rest)
            await self.send(message_chunk(await asyncio.to_thread(self.slash_commands.run, name, rest)))
            return "end_turn"
        self.feed.begin(task, self.slash_commands.check, plan=self.mode == "plan", think=self.slash_commands.effort)
        self._running = asyncio.create_task(self._follow_turn())
        return await self._running

    async def _add_folder(self, name: str) -> None:
        await self.send(message_chunk(fenced(await self.feed.hosted.add_folder(name))))
        if conversation := self.feed.hosted.conversation:  # The diffs that the editor gets are judged by its rules.
            self.workspace = workspace_here(self.paths, conversation.folder, conversation.added)

    async def _follow_turn(self) -> acp.StopReason:
        updates = self._updates(is_replay=False)
        outcome = "interrupted"
        try:
            while item := await self.feed.pull():
                if isinstance(item, Question):  # It gets a task, so that a cancel need not wait for an answer.
                    self._asking.add(asyncio.create_task(self._relay(item, updates)))
                else:
                    if isinstance(item, Finished):
                        outcome = item.outcome
                    await self.send(*updates.of(item))
        finally:
            while self._asking:
                self._asking.pop().cancel()
            await self.feed.drop()
        if outcome == "interrupted":
            return "cancelled"
        if news := self.feed.hosted.jobs.news():
            await self.send(message_chunk(f"\n\n{fenced(news)}"))
        await self.offer_commands()
        return "max_turn_requests" if outcome == "limit" else "end_turn"

    async def _relay(self, question: Question, updates: Updates) -> None:
        try:
            question.answer(await self._answer(question.asked, updates))
        except (RequestError, ConnectionError, ValueError):
            question.answer(Answered("absent"))

    async def _answer(self, asked: Asked, updates: Updates) -> Answered:
        if asked.kind == "question":
            return Answered("no", ASK_LATER)
        if asked.kind == "call" and self.mode == "yes":
            return Answered("yes")
        content: list[Any] = [tool_calls.plain(run_view.question_text(asked))]
        if asked.call:
            await self.send(*updates.announce(asked.call))
            about = tool_calls.described(asked.call, self.workspace.root)
            if asked.kind == "outside":
                about["title"] += ", outside the sandbox"
        else:
            about = {"tool_call_id": uuid.uuid4().hex, "title": "Carry out this plan?", "kind": "switch_mode"}
            if asked.kind == "doubt":
                about |= {"title": run_view.QUESTIONS["doubt"], "kind": "other"}
            if asked.kind == "limit":
                about |= {"title": "Go on past the limit?", "kind": "other"}
            await self.send(acp.ToolCallStart(**about, status="pending"))
        call = acp.ToolCallUpdate(**about, content=content)
        if not (choice := await self._choose(call, _choices(asked))):  # The turn is being cancelled.
            self.feed.stop()
            await asyncio.Event().wait()
        answer = Answered(choice or "no")
        status: acp.ToolCallStatus = "failed"
        if answer.agrees:
            status = "in_progress" if asked.call else "completed"
        await self.send(acp.ToolCallProgress(tool_call_id=call.tool_call_id, status=status))
        return answer

    async def _commit(self, message: str) -> str:
        """Show the draft of a commit, make it if the user agrees, and return what to tell them."""
        draft = await self.feed.hosted.draft_commit(message)
        text = "\n".join([draft.message, "", *draft.files, "", *draft.notes])
        about: dict[str, Any] = {
            "tool_call_id": uuid.uuid4().hex,
            "title": f"Commit to {draft.branch}?",
            "kind": "other",
        }
        await self.send(acp.ToolCallStart(**about, status="pending"))
        call = acp.ToolCallUpdate(**about, content=[tool_calls.plain(text)])
        status: acp.ToolCallStatus = "failed"
        try:
            if await self._choose(call, {"yes": ("Commit", "allow_once"), "no": ("Reject", "reject_once")}) != "yes":
                return f"{committing.REFUSED} For a message of your own, type it after /commit."
            branch = self.slash_commands.branch.refreshed(self.paths)
            report = await asyncio.to_thread(committing.commit, self.paths, branch, draft.fingerprint, draft.message)
            status = "completed"
            return report
        finally:
            await self.send(acp.ToolCallProgress(tool_call_id=call.tool_call_id, status=status))

    async def _choose(self, call: acp.ToolCallUpdate, choices: Choices) -> Choice | None:
        """Return what the user chooses, or None if they cancel the prompt."""
        options = [acp.PermissionOption(option_id=key, name=name, kind=kind) for key, (name, kind) in choices.items()]
        outcome = (await self.client.request_permission(session_id=self.name, tool_call=call, options=options)).outcome
        if not isinstance(outcome, acp.AllowedOutcome):
            return None
        return next((key for key in choices if key == outcome.option_id), "no")

    def _updates(self, *, is_replay: bool) -> Updates:
        root = self.workspace.root
        store = Store(self.paths.checkpoints, Locks(self.paths.locks), root)
        diffs = functools.partial(tool_calls.diffs, store=store, workspace=self.workspace)
        return Updates(root, diffs, self._context, is_replay)

    def _context(self) -> int | None:
        conversation = self.feed.hosted.conversation
        return conversation.context if conversation else None


def _choices(asked: Asked) -> Choices:
    """Return the answers that a question can get."""
    choices: Choices = {"yes": ("Allow", "allow_once")}
    if asked.call:
        choices["always"] = ("Always allow this", "allow_always")
    if prefixes := " and ".join(asked.prefixes):
        choices["prefix"] = (f"Allow {prefixes} in this conversation", "allow_always")
        choices["save"] = (f"Allow {prefixes} in this project, as a saved rule", "allow_always")
    choices["no"] = ("Reject", "reject_once")
    return choices
