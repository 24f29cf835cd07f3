"""The state of a conversation at a terminal: its settings, its modes, and the turn that is on the screen."""

import asyncio
import os
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from prompt_toolkit.input import create_input
from prompt_toolkit.output import create_output
from rich.text import Text

from inhouse.agent.events import Answered, Asked, Event
from inhouse.agent.extensions import slash
from inhouse.agent.text.clipping import one_line
from inhouse.hardware.errors import Problem
from inhouse.runtime.config import sandbox
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.screen.asking import Asker
from inhouse.runtime.display.screen.transcript import Transcript
from inhouse.runtime.display.screen.user_message import MARK, user_message
from inhouse.runtime.display.terminal import Terminal, styled
from inhouse.runtime.repl import draft, mentions
from inhouse.runtime.repl.box import InputBox
from inhouse.runtime.repl.frame import StatusLine, rule
from inhouse.runtime.repl.keys import Keyboard
from inhouse.runtime.session import history
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.frontend import Frontend
from inhouse.runtime.session.history import SessionRecord
from inhouse.runtime.session.message_queue import MessageQueue
from inhouse.serving.chat import Delta

REPLAYED_TURNS = 5


class Repl:
    def __init__(
        self,
        paths: Paths,
        runner: asyncio.Runner,
        flags: Mapping[str, object],
        check: str | None,
        *,
        yes: bool,
        added: Sequence[Path],
    ) -> None:
        self.paths = paths
        self.runner = runner
        self.check = check
        self._flags = flags
        self._yes = yes
        self._added_folders = added
        self.folder = Path.cwd().resolve()
        self.terminal = Terminal()
        self.status_line = StatusLine(sandbox=sandbox.require(self.folder, paths))
        self._queue = MessageQueue()
        self._keyboard = Keyboard(create_input(), create_output(sys.stderr), self.folder, self._queue, self._steer)
        self.box = InputBox(self._keyboard.input, self._keyboard.output, self._rule, self._status)
        self._transcript = Transcript(self.terminal, None)
        self.conversation = self._open(None)
        self._prompts = self._load_prompts()
        self.plans = self.conversation.settings.plan
        self.effort = self.conversation.settings.think
        self.shared: list[str] = []
        """This holds what the user's own commands printed, for the next turn."""
        self._working_since = 0.0
        """When the user last began a turn or answered a question."""

    def close(self) -> None:
        self.runner.run(self.conversation.aclose())

    def change(self, **flags: object) -> None:
        """Go on with other settings. If they cannot be applied, nothing changes."""
        conversation = self._open(self.conversation.last, **flags)
        conversation.go_on_in(self.conversation.branch())
        conversation.added = self.conversation.added
        self.close()
        self.conversation = conversation
        self._prompts = self._load_prompts()

    @property
    def added(self) -> list[slash.Command]:
        """Return the commands that skills and MCP prompts add."""
        return [*self.conversation.skills(), *self._prompts]

    def turns(self) -> list[SessionRecord]:
        return self.conversation.turns()

    def go_on_from(self, record: SessionRecord | None) -> None:
        """Go on with the conversation that a session is part of, or with a new one."""
        self.conversation.go_on_from(history.latest_turn(self.paths, record) if record else None)
        self.status_line.used = 0
        self.shared = []
        turns = self.turns()
        if earlier := len(turns[:-REPLAYED_TURNS]):
            self.terminal.note(f"… {earlier} earlier {'turns' if earlier > 1 else 'turn'}", "dim")
        for turn in turns[-REPLAYED_TURNS:]:
            self.echo(turn.start.task)
            try:
                events = turn.events()
            except Problem as problem:
                self.terminal.note(str(problem), "yellow")
                continue
            Transcript(self.terminal, None).replay(events)
            for event in events:
                self.status_line.follow(event)

    def has_secret(self, line: str) -> bool:
        """Say whether a typed line holds a secret."""
        return self.conversation.masks.masked_prose(line) != line

    def echo(self, line: str) -> None:
        self.terminal.show(user_message(self.terminal, line))

    def say(self, text: str, *, plan: bool = False) -> None:
        task = "\n\n".join([mentions.plain(text, self.folder), *self.shared])
        self._transcript = Transcript(self.terminal, None)
        self.shared = []
        self.runner.run(self._turn(task, plan or self.plans))
        if news := self.conversation.jobs.news():
            self.terminal.note(news)

    async def _turn(self, task: str, plan: bool) -> None:
        before = self.conversation.last
        self._working_since = time.monotonic()
        turn = asyncio.create_task(self.conversation.say(task, self.check, plan=plan, think=self.effort))

        def interrupt() -> None:
            if not turn.cancelling():  # A second one would cut its tidying up short.
                turn.cancel()

        with self._keyboard.listening(interrupt), self.terminal.live(self._draw):
            try:
                await asyncio.wait([turn])
            finally:  # A signal ends the program, but only once the log is whole.
                interrupt()
                await asyncio.wait([turn])
        if not turn.cancelled():
            self._ring_if_long()
            turn.result()
        elif self.conversation.last is before:  # It had not begun, so no event says so.
            self.terminal.note("Interrupted.", "yellow")

    def _steer(self, line: str) -> None:
        self.box.remember(line)
        self._queue.add(mentions.plain(line, self.folder))

    def _open(self, follows: SessionRecord | None, **flags: object) -> Conversation:
        settings = load(self.paths.settings, **{**self._flags, **flags})
        frontend = Frontend(self._watch, self._ask, self.terminal, self._queue)
        conversation = Conversation(
            self.folder,
            self.paths,
            settings,
            frontend,
            yes=self._yes,
            follows=follows,
            may_download=True,
            added=self._added_folders,
        )
        self._flags = {**self._flags, **flags}
        name = conversation.settings.model or "the endpoint's model"
        self.status_line = StatusLine(Path(name).name if os.path.exists(name) else name, self.status_line.sandbox)
        return conversation

    def _load_prompts(self) -> list[slash.Command]:
        """Load the MCP servers' prompts now.

        Starting a server can print notes, which must not come while the user types.
        """
        return self.runner.run(self.conversation.prompts())

    def _watch(self, event: Event | Delta) -> None:
        if backend := self.conversation.backend:
            self.status_line.model = backend.name
            self.status_line.context = backend.model.context
        self.status_line.follow(event)
        self._transcript(event)

    async def _ask(self, asked: Asked) -> Answered:
        async def line(prompt: str) -> str | None:
            try:
                return await self.box.answer(prompt)
            finally:
                self._keyboard.take_back()

        self._ring_if_long()
        answer = await Asker(self.terminal, line=line)(asked)
        self._working_since = time.monotonic()
        return answer

    def _ring_if_long(self) -> None:
        """Ring the bell if the user may well have turned to something else."""
        if time.monotonic() - self._working_since >= self.conversation.settings.bell_seconds:
            self._keyboard.output.bell()

    def _rule(self, width: int) -> Text:
        plan = "plan first" if self.plans else ""
        check = f"check: {' '.join(self.check.split())}" if self.check else ""
        return rule(width, plan, check)

    def _status(self, width: int) -> Text:
        return self.status_line.line(width)

    def _draw(self) -> list[Text]:
        width = self.terminal.width - 1
        waiting = [(line, "queued") for line in self._queue.waiting.values()]
        waiting += [(line, "after this turn") for line in self._keyboard.later]
        hint = "Esc interrupts, Up takes back" if waiting else "Esc interrupts"
        return [
            *self._transcript.draw(hint),
            self._rule(width),
            *(styled((f"{MARK}{one_line(line, width - 20)} · {when}", "dim")) for line, when in waiting),
            styled((MARK, "dim")) + draft.drawn(self._keyboard.draft, width - len(MARK)),
            rule(width),
            draft.suggestions(self._keyboard.draft, width) or self._status(width),
        ]
