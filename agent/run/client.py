"""Getting replies from the model, within the context and the run's budget."""

from collections.abc import Callable, Collection
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import Literal

from inhouse.agent.context import progress, prompts
from inhouse.agent.context.compaction import cut, window
from inhouse.agent.context.view import estimate, view
from inhouse.agent.events import AttemptStarted, Compacted, Event, Noted, Noticed
from inhouse.agent.model import Actor, Model
from inhouse.agent.run.limits import running_low, tokens_left
from inhouse.agent.task import TaskSpec
from inhouse.models.profile import Extra
from inhouse.serving.chat import ContextFull, Delta, Message, Reply, Request

NOTE_TOKENS = 1024


@dataclass(frozen=True)
class ModelClient:
    job: TaskSpec
    model: Model
    events: list[Event]
    record: Callable[[Event | Delta], None]
    """Adds an event to `events`."""
    changed: Callable[[], Collection[str]]
    summariser: Actor | None = None

    def held_by(self, actor: Actor) -> "ModelClient":
        return replace(self, job=replace(self.job, profile=actor.profile), model=actor.model)

    async def prepare(self, request: Request, seconds_left: float) -> None:
        """Before a step: make room, or warn of what is running out."""
        found = window(self.model.context, request.max_tokens, self.events, view(self.events))
        if found and found.is_full:
            await self.note(request, "progress", min(NOTE_TOKENS, found.reserve // 2))
            self._compact(f"{found.used:,} of the context's {found.size:,} tokens are used.")
        elif found and found.is_low and Extra.NOTES in self.job.profile.extras:
            self._tell_once(prompts.CONTEXT_LOW)
        if unit := running_low(self.job.limits, self.events, seconds_left):
            self._tell_once(prompts.BUDGET_LOW.format(unit))

    async def reply(self, request: Request) -> Reply:
        """Raises ContextFull if the task and the summary alone leave no room."""
        while True:
            try:
                return await self._stream(request)
            except ContextFull as full:
                if not ((seen := view(self.events)).steps or seen.earlier):
                    raise
                if self.summariser:  # Its context may be larger.
                    await self.held_by(self.summariser)._noted(request, "progress", NOTE_TOKENS)
                self._compact(str(full))

    async def note(self, request: Request, about: Literal["progress", "failure"], tokens: int = NOTE_TOKENS) -> None:
        """Have the model write down what it should not lose. The question stays out of the conversation."""
        is_noted = self.summariser and await self.held_by(self.summariser)._noted(request, about, tokens)
        if not is_noted and Extra.NOTES in self.job.profile.extras:
            await self._noted(request, about, tokens)

    async def _noted(self, request: Request, about: Literal["progress", "failure"], tokens: int) -> bool:
        request = replace(request, allowed=(), must_call=False, code_block=None, max_tokens=tokens, thinking_tokens=0)
        with suppress(ContextFull):
            question = Message("user", prompts.NOTES[about])
            reply = await self._stream(replace(request, sampling=self.job.profile.sampling), question)
            self.record(Noted(about, reply.message.text.strip(), reply.usage))
            return True
        return False

    async def _stream(self, request: Request, *aside: Message) -> Reply:
        room = min(request.max_tokens, tokens_left(self.job.limits, self.events))
        seen = view(self.events)
        whole = replace(
            request, messages=seen.messages + aside, fixed=seen.fixed, max_tokens=room, effort=self.job.profile.effort
        )
        async with aclosing(self.model.reply(whole)) as stream:
            async for item in stream:
                if isinstance(item, Reply):
                    return item
                self.record(item)
        raise AssertionError("A model's stream ends in a reply.")

    def _compact(self, reason: str) -> None:
        """Keeps a third of the steps by their size, so that doing it again ends with none."""
        steps = view(self.events).steps
        summary = progress.summary(self.events, self.changed(), self.job.profile.result_characters // 2)
        self.record(Compacted(reason, summary, *cut(steps, estimate(steps) // 3)))

    def _tell_once(self, text: str) -> None:
        for event in reversed(self.events):
            if event == Noticed(text):
                return
            if isinstance(event, AttemptStarted | Compacted):
                break
        self.record(Noticed(text))
