"""Asking the user, one question at a time, while the run's clock stands still."""

import asyncio

from inhouse.agent.events import Answered, Asked, Event, Hooked, Nested
from inhouse.agent.extensions.hooks.lifecycle import LifecycleHooks
from inhouse.agent.run.limits import Clock
from inhouse.agent.user import Ask, Watcher
from inhouse.serving.chat import Delta


class Approvals:
    def __init__(self, user: Ask, hooks: LifecycleHooks, clock: Clock, record: Watcher) -> None:
        self._user = user
        self._hooks = hooks
        self._clock = clock
        self._record = record
        self._one_at_a_time = asyncio.Lock()
        self._held: list[Event] | None = None
        """The events that wait to be recorded, while a question is open."""

    async def ask(self, asked: Asked) -> Answered:
        """Record the question and its answer. A hook may refuse before the user is asked."""
        async with self._one_at_a_time:
            if refusal := await self._hooks.refusal(asked):
                return refusal
            self._record(asked)
            held: list[Event] = []
            self._held = held
            try:
                with self._clock.paused():
                    answer = await self._hooks.asking(self._user, asked)
                held.insert(0, answer)
            finally:
                self._held = None
                for event in held:
                    self._record(event)
            return answer

    def holds_back(self, event: Event | Delta) -> bool:
        """Keep what sub-agents and hooks do during a question for later, and say whether this event was kept.

        In the log, nothing comes between a question and its answer.
        """
        if self._held is None or not isinstance(event, Nested | Hooked):
            return False
        self._held.append(event)
        return True
