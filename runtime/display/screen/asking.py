"""Putting a run's questions to whoever is at the terminal."""

import asyncio
import os
import re
import sys
import tempfile
import termios
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from inhouse.agent.events import Answered, Asked, Choice
from inhouse.runtime.display.screen import calls
from inhouse.runtime.display.terminal import Terminal, edit


async def typed_line(prompt: str) -> str | None:
    """Return the line that the user types, or None at the end of input."""
    print(prompt, end=" ", file=sys.stderr, flush=True)
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(0, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(0)
    data = os.read(0, 2**16)
    return data.decode(errors="replace").strip() if data else None


@dataclass(frozen=True)
class Asker:
    terminal: Terminal
    as_json: bool = False
    """Whether events are printed as JSON. Otherwise the transcript has shown the question already."""
    line: Callable[[str], Awaitable[str | None]] = typed_line

    async def __call__(self, asked: Asked) -> Answered:
        if not (os.isatty(0) and os.isatty(2)) or not in_foreground():
            return Answered("absent")
        if self.as_json:
            self.terminal.show(calls.question(self.terminal, asked))
        termios.tcflush(0, termios.TCIFLUSH)  # What was typed before the question is no answer to it.
        with self.terminal.aside():
            if asked.kind == "question":
                text = await self.line("Your answer:")
                return Answered("yes" if text else "no", text or "")
            if asked.kind == "limit":
                text = await self.line("Go on? [y]es or [n]o:")
                return Answered("yes" if (text or "").lower() in ("y", "yes") else "no")
            return await self._decision(asked)

    async def _decision(self, asked: Asked) -> Answered:
        others = {"plan": ["edit"], "doubt": []}.get(asked.kind, ["always"])
        if asked.prefixes:
            others += ["prefix", "save"]
        prompt = "[y]es, or [n]o and why:"
        if others:
            prompt = f"Go ahead? [y]es, {', '.join(f'[{each[0]}]{each[1:]}' for each in others)}, or [n]o and why:"
        while (line := await self.line(prompt)) is not None:
            first, *rest = re.split(r"[\s,.:;!]+", line, maxsplit=1)
            word = first.lower()
            why = "".join(rest)
            if word in ("n", "no"):
                return Answered("no", why.strip())
            if word in ("y", "yes") and not why:
                return Answered("yes")
            chosen = next((each for each in others if word in (each[0], each) and not why), "")
            if chosen and chosen != "edit":
                return Answered(cast(Choice, chosen))
            if chosen == "edit" and (plan := edited(asked.text, "plan.md")):
                return Answered("yes", plan)
            self.terminal.note('That is none of those. To give a reason, begin with no: "no, keep the old name".')
        return Answered("no")


def edited(text: str, file_name: str) -> str:
    """Return the text as the user has edited it, or "" if the editor fails."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, file_name)
        file.write_text(text, encoding="utf-8", errors="replace")
        return file.read_text(encoding="utf-8-sig", errors="replace").strip() if edit(file) else ""


def in_foreground() -> bool:
    """Say whether this process may read the terminal. One in the background would be stopped by reading."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # It is not this process's controlling terminal, so there is no job control.
        return True
