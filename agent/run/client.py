"""Getting replies from the model, within its context and the run's budget."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any, Literal

from inhouse.agent.context import prompts
from inhouse.agent.context.compaction import Window, compacted, shortening, window
from inhouse.agent.context.view import EarlierTurns, ModelView, view
from inhouse.agent.events import AttemptStarted, Compacted, Discarded, Event, Noted, Noticed
from inhouse.agent.model import Actor
from inhouse.agent.run.draft import Draft
from inhouse.agent.run.limits import running_low, tokens_left
from inhouse.agent.task import Limits
from inhouse.agent.text.clipping import latest
from inhouse.agent.tools.calls.interpreting import interpreted_reply, shaped_request
from inhouse.agent.tools.image_store import ImageStore
from inhouse.agent.user import Watcher
from inhouse.agent.workspace.changes import Changes
from inhouse.hardware.errors import Problem
from inhouse.models.profile import Extra, Sampling
from inhouse.serving.chat import ContextFull, Delta, Message, Reply, Request, Schema
from inhouse.serving.images import without_images

NOTE_TOKENS = 1024
ASIDE_TOKENS = 256
OUT_OF_ROOM = "The reply ran into the end of the context."
CANNOT_SEE = "This model cannot see images, so it is only told that there was one. To show it, choose one that can."
NoteTopic = Literal["progress", "failure"]


@dataclass(frozen=True)
class ModelClient:
    actor: Actor
    limits: Limits
    events: list[Event]
    record: Watcher
    """Adds an event to `events`."""
    changes: Changes
    summariser: Actor | None
    earlier: EarlierTurns
    after_compaction: Callable[[], Awaitable[None]]
    """Runs the hooks that give the model again what it was told at the conversation's start."""
    images: ImageStore | None
    remark: Callable[[str], None]
    """Gives the user a remark, unless they have had it in this run."""

    @property
    def view(self) -> ModelView:
        return view(self.events, self.earlier)

    @property
    def recap(self) -> str:
        """Return as much of the earlier turns in brief as this model gets."""
        return latest(self.earlier.recap, self.actor.recap_characters)

    def for_actor(self, actor: Actor) -> "ModelClient":
        """Return a client that puts the same conversation to another model."""
        return replace(self, actor=actor)

    async def prepare(self, request: Request, seconds_left: float) -> None:
        """Make room before a step, or warn the model of what is running out."""
        conversation = self.view
        if not self.actor.model.sees and any(message.images for message in conversation.unread):
            self.remark(CANNOT_SEE)
        found = window(self.actor.model.context, request.max_tokens, conversation)
        if found and found.is_low:
            await self._make_room(request, found)
        if unit := running_low(self.limits, self.events, seconds_left):
            self._tell_once(prompts.BUDGET_LOW.format(unit))

    async def reply(self, request: Request) -> Reply:
        """Get a reply, and compact as often as that takes. Raise ContextFull if the task and summary leave no room."""
        has_compacted = False
        while True:
            try:
                return await self._reply_with_room(request)
            except ContextFull as full:
                conversation = self.view
                if not (conversation.steps or conversation.earlier):
                    raise
                if event := shortening(conversation, str(full)):
                    self.record(event)
                    continue
                if self.summariser:  # Its context may be larger.
                    await self.for_actor(self.summariser)._try_note(request, "progress", NOTE_TOKENS)
                # What hooks add takes room too, so they run only the first time.
                await self.compact(str(full), runs_hooks=not has_compacted)
                has_compacted = True

    async def compact(self, reason: str, *, runs_hooks: bool = True) -> None:
        """Replace the older messages, of this turn and of earlier ones, with a summary."""
        attempt = next(event for event in reversed(self.events) if isinstance(event, AttemptStarted))
        follows_turns = bool(attempt.inherited or attempt.earlier)
        recap = self.recap if follows_turns else ""  # Otherwise it is in the task's message, which stays.
        self.record(compacted(self.events, self.view, reason, self.changes.touched, recap))
        if follows_turns and runs_hooks:
            await self.after_compaction()

    async def note(self, request: Request, about: NoteTopic, tokens: int = NOTE_TOKENS) -> None:
        """Have the model write down what it should not lose. The question stays out of the conversation."""
        if self.summariser and await self.for_actor(self.summariser)._try_note(request, about, tokens):
            return
        if Extra.NOTES in self.actor.profile.extras:
            await self._try_note(request, about, tokens)

    async def ask_aside(self, question: str, schema: Schema, within: Request | None = None) -> dict[str, Any] | None:
        """Return the model's answer to a question that stays out of the conversation, or None if it gives none.

        `schema` describes a JSON object. The model sees only the question, unless it is asked `within` the
        conversation of a request, whose cache is then kept.
        """
        request = Request(
            (*(self.view.messages if within else ()), Message("user", prompts.ASIDE.format(question))),
            within.tools if within else (),
            allowed=(),
            sampling=Sampling(temperature=0),
            max_tokens=ASIDE_TOKENS,
            schema=schema,
            effort=self.actor.profile.effort if within else "none",
            thinking_tokens=self._least_thinking if within else 0,
        )
        try:
            reply = await self._whole_reply(request, lambda _: None)
        except (ContextFull, Problem):  # An endpoint may refuse a schema.
            return None
        self.record(Noted("aside", reply.message.text, reply.usage))
        return None if reply.fault else dict(json.loads(reply.message.text))

    @property
    def _least_thinking(self) -> int:
        """The smallest budget that keeps the cache. With none, the template would write another prompt."""
        return 0 if self.actor.profile.effort == "none" else 1

    async def _make_room(self, request: Request, found: Window) -> None:
        """Once the context is full, shorten old results, or else compact. Before a compaction, warn the model."""
        conversation = self.view
        reason = f"{found.used:,} of the context's {found.size:,} tokens are used."
        if event := shortening(conversation, reason):
            if found.is_full:
                self.record(event)
        elif found.is_full:
            await self.note(request, "progress", min(NOTE_TOKENS, max(1, found.reserve // 2)))
            await self.compact(reason)
        elif Extra.NOTES in self.actor.profile.extras:
            was_warned = Message("user", prompts.CONTEXT_LOW) in conversation.earlier
            if conversation.steps and not was_warned:  # Right after a task, the warning would pass for the task.
                self._tell_once(prompts.CONTEXT_LOW)

    async def _reply_with_room(self, request: Request) -> Reply:
        """Get a reply. Raise ContextFull if the context's end cut it off, and older messages take more than it got."""
        usages = self.view.usages
        reply = await self._stream(request)
        size = self.actor.model.context
        is_at_end = size is not None and reply.usage.total >= size - 2
        if reply.fault and is_at_end and usages and reply.usage.prompt - usages[0].prompt > reply.usage.generated:
            self.record(Discarded(reply.message, reply.usage, OUT_OF_ROOM))
            raise ContextFull(OUT_OF_ROOM)
        return reply

    async def _try_note(self, request: Request, about: NoteTopic, tokens: int) -> bool:
        """Record a note, and say whether the context had room for that."""
        request = replace(
            request,
            allowed=(),
            must_call=False,
            code_block=None,
            sampling=self.actor.profile.sampling,
            max_tokens=tokens,
            thinking_tokens=self._least_thinking,
        )
        try:
            reply = await self._stream(request, Message("user", prompts.NOTES[about]))
        except ContextFull:
            return False
        self.record(Noted(about, reply.message.text.strip(), reply.usage))
        return True

    async def _stream(self, request: Request, *aside: Message) -> Reply:
        conversation = self.view
        whole = replace(
            request,
            messages=conversation.messages + aside,
            fixed=conversation.fixed,
            max_tokens=min(request.max_tokens, tokens_left(self.limits, self.events)),
            effort=self.actor.profile.effort,
            is_paced=True,
            cuts_repeats=True,
        )
        return await self._whole_reply(whole, self.record)

    async def _whole_reply(self, request: Request, watch: Callable[[Delta], None]) -> Reply:
        """Return the model's reply. What it wrote of one that is faulty or interrupted is kept for the log."""
        request = shaped_request(self._with_stored_images(request), self.actor.profile.tool_shape)
        draft = Draft()
        try:
            async with aclosing(self.actor.model.reply(request)) as stream:
                async for item in stream:
                    if isinstance(item, Reply):
                        if item.fault:
                            return replace(item, message=draft.with_calls(item.message))
                        return interpreted_reply(request, item)
                    draft.add(item)
                    watch(replace(item, call_text=""))
        except (asyncio.CancelledError, Problem):
            if draft.usage.generated:
                self.record(Discarded(draft.message, draft.usage, Discarded.INTERRUPTED))
            raise
        raise AssertionError("A model's stream ends in a reply.")

    def _with_stored_images(self, request: Request) -> Request:
        """Say where the request's images are. A note takes the place of those that are gone."""
        if not self.images:
            return request
        messages = list[Message]()
        for message in request.messages:
            is_whole = all(map(self.images.has, message.images))
            messages += [message] if is_whole else without_images([message], prompts.IMAGE_LOST)
        return replace(request, messages=tuple(messages), image_bytes=self.images.read)

    def _tell_once(self, text: str) -> None:
        """Give the model a notice, unless its conversation has that already."""
        for event in reversed(self.events):
            if event == Noticed(text):
                return
            if isinstance(event, AttemptStarted | Compacted):
                break
        self.record(Noticed(text))
