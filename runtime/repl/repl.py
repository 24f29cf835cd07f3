"""The user's place in a conversation: its Talk, its modes, and a turn on the screen."""

import asyncio
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from prompt_toolkit.input import create_input
from prompt_toolkit.output import create_output
from rich.text import Text

from inhouse.agent.events import Answered, Asked, Event
from inhouse.agent.extensions import slash
from inhouse.runtime.config import sandbox
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.screen.asking import Asker
from inhouse.runtime.display.screen.transcript import Transcript
from inhouse.runtime.display.terminal import Terminal, inert, styled
from inhouse.runtime.repl import mentions
from inhouse.runtime.repl.box import Box
from inhouse.runtime.repl.frame import MARK, Gauge, rule
from inhouse.runtime.repl.keys import Keyboard
from inhouse.runtime.session import history
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.frontend import Frontend
from inhouse.runtime.session.history import SessionRecord
from inhouse.serving.chat import Delta

ECHOED_LINES, REPLAYED_TURNS = 12, 5


class Repl:
    def __init__(
        self, paths: Paths, runner: asyncio.Runner, flags: Mapping[str, object], check: str | None, *, yes: bool
    ) -> None:
        self.paths, self.runner, self.check, self._flags, self._yes = paths, runner, check, flags, yes
        self.folder, self.terminal = Path.cwd().resolve(), Terminal()
        self.gauge = Gauge(sandbox=sandbox.require(self.folder, paths))
        self._keyboard = Keyboard(create_input(), create_output(sys.stderr))
        self.box = Box(self._keyboard.input, self._keyboard.output, self._rule, self._status)
        self._transcript = Transcript(self.terminal, None)
        self.talk = self._open(None)
        self._prompts = self._served()
        self.plans = self.talk.settings.plan
        self.shared: list[str] = []
        """What the user's own commands printed, for the next turn."""

    def close(self) -> None:
        self.runner.run(self.talk.aclose())

    def change(self, **flags: object) -> None:
        """Go on with other settings. If they cannot be had, all stays as it was."""
        talk = self._open(self.talk.last, **flags)
        self.close()
        self.talk = talk
        self._prompts = self._served()

    @property
    def added(self) -> list[slash.Command]:
        """Skills as they are now, and MCP prompts."""
        return [*self.talk.skills(), *self._prompts]

    def turns(self) -> list[SessionRecord]:
        return history.turns(self.paths, self.talk.last.conversation) if self.talk.last else []

    def go_on_from(self, record: SessionRecord | None) -> None:
        self.talk.last, self.gauge.used, self.shared = record, 0, []
        turns = self.turns()
        if earlier := len(turns[:-REPLAYED_TURNS]):
            self.terminal.note(f"… {earlier} earlier turn{'s' * (earlier > 1)}", "dim")
        for turn in turns[-REPLAYED_TURNS:]:
            self.echo(turn.start.task)
            Transcript(self.terminal, None).replay(events := turn.events())
            for event in events:
                self.gauge.follow(event)
            self.talk.last = turn

    def has_secret(self, line: str) -> bool:
        """Say whether a typed line holds a secret."""
        return self.talk.masks.masked_prose(line) != line

    def echo(self, line: str) -> None:
        lines = inert(line).split("\n")
        shown = [Text(each, "bold") for each in lines[:ECHOED_LINES]]
        shown += [Text(f"… {len(lines) - ECHOED_LINES:,} more lines", "dim")] * (len(lines) > ECHOED_LINES)
        first, *rest = self.terminal.set_in("  ", shown)
        self.terminal.show([Text(), styled((MARK, "bold cyan")) + first[len(MARK) :], *rest, Text()])

    def say(self, text: str, *, plan: bool = False) -> None:
        task = "\n\n".join([mentions.plain(text, self.folder), *self.shared])
        self._transcript, self.shared = Transcript(self.terminal, None), []
        self.runner.run(self._turn(task, plan or self.plans))

    async def _turn(self, task: str, plan: bool) -> None:
        before, turn = self.talk.last, asyncio.create_task(self.talk.say(task, self.check, plan=plan))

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
            turn.result()
        elif self.talk.last is before:  # It had not begun, so no event says so.
            self.terminal.note("Interrupted.", "yellow")

    def _open(self, follows: SessionRecord | None, **flags: object) -> Conversation:
        settings, viewer = (
            load(self.paths.settings, **{**self._flags, **flags}),
            Frontend(self._watch, self._ask, self.terminal),
        )
        talk = Conversation(
            self.folder, self.paths, settings, viewer, yes=self._yes, follows=follows, may_download=True
        )
        name, self._flags = talk.settings.model or "the endpoint's model", {**self._flags, **flags}
        self.gauge = Gauge(Path(name).name if os.path.exists(name) else name, self.gauge.sandbox)
        return talk

    def _served(self) -> list[slash.Command]:
        """Starting a server can have news, which must not come while the user types."""
        return self.runner.run(self.talk.prompts())

    def _watch(self, event: Event | Delta) -> None:
        if backend := self.talk.backend:
            self.gauge.model, self.gauge.context = backend.name, backend.model.context
        self.gauge.follow(event)
        self._transcript(event)

    async def _ask(self, asked: Asked) -> Answered:
        async def line(prompt: str) -> str | None:
            try:
                return await self.box.answer(prompt)
            finally:
                self._keyboard.take_back()

        return await Asker(self.terminal, line=line)(asked)

    def _rule(self, width: int) -> Text:
        return rule(width, "plan first" * self.plans, f"check: {' '.join(self.check.split())}" if self.check else "")

    def _status(self, width: int) -> Text:
        return self.gauge.line(width)

    def _draw(self) -> list[Text]:
        width, (*waiting, begun) = self.terminal.width - 1, self._keyboard.ahead
        return [
            *self._transcript.draw("Esc interrupts"),
            self._rule(width),
            *(styled((f"{MARK}{line} · next", "dim")) for line in waiting if line.strip()),
            styled((MARK, "dim"), (begun[len(MARK) - width :], "")),
            rule(width),
            self._status(width),
        ]
