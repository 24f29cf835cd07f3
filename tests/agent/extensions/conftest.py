import asyncio
import contextlib
import json
from dataclasses import dataclass

import pytest

from inhouse.agent.events import Nested, ToolFinished
from inhouse.agent.user import nobody
from inhouse.runtime.config.settings import load
from inhouse.runtime.session import history, session
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.frontend import Frontend
from inhouse.serving.chat import Delta
from tests.scripted import Run


@dataclass(frozen=True)
class Turn(Run):
    @property
    def outputs(self):
        return [result.output for result in self.of(ToolFinished)]

    def inner(self, kind):
        return [event.event for event in self.of(Nested) if isinstance(event.event, kind)]


class Notes(list):
    note = list.append

    def step(self, title):
        return contextlib.nullcontext(lambda share: None)


@pytest.fixture
def say(in_process):
    """One turn in this process. Without a task, it resumes the last. `until` cancels it at the event it accepts."""

    def say(task, *replies, check=None, ask=nobody, yes=False, tools=(), until=lambda event: False, **flags):
        in_process.script(*replies)
        paths, notes, events = in_process.paths, Notes(), []

        async def talking():
            settings, turn = load(paths.settings, **flags), asyncio.current_task()

            def watch(event):
                events.extend([event] * (not isinstance(event, Delta)))
                if until(event):
                    turn.cancel()

            talk = Conversation(in_process.project, paths, settings, Frontend(watch, ask, notes), yes=yes, tools=tools)
            async with contextlib.aclosing(talk):
                if task:
                    return await talk.say(task, check)
                last = next(history.records(paths))
                with session.again(paths, settings, notes.note, last, wait=False) as again:
                    return await talk.carry_out(last.start.task, check, again)

        with contextlib.suppress(asyncio.CancelledError):
            asyncio.run(talking())
        assert not [request["refusal"] for request in in_process.requests if request["refusal"]]
        assert list(next(history.records(paths)).events()[1 - len(events) :]) == events[1:]
        return Turn(0, "", "\n".join(notes), events, in_process.requests)

    return say


@pytest.fixture
def put(in_process):
    """Writes files, below the project or, after ~/, the user's home. A dict is written as JSON."""

    def put(files):
        for name, content in files.items():
            file = in_process.user / name[2:] if name.startswith("~/") else in_process.project / name
            file.parent.mkdir(parents=True, exist_ok=True)
            content = json.dumps(content) if isinstance(content, dict) else content
            file.write_bytes(content if isinstance(content, bytes) else content.encode())

    return put
