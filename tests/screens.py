"""The real command on a real pseudo-terminal, and what that terminal shows."""

import contextlib
import fcntl
import os
import pty
import select
import subprocess
import termios
import time

import pyte

from tests.scripted import COMMAND, PATIENCE

ENTER, ESCAPE, UP, CTRL_C, CTRL_D, CTRL_O, SHIFT_TAB = "\r", "\x1b", "\x1b[A", "\x03", "\x04", "\x0f", "\x1b[Z"
LEFT, END, CTRL_U = "\x1b[D", "\x1b[F", "\x15"


class Screen:
    """A terminal that is 80 columns wide, and so tall that nothing scrolls away."""

    def __init__(self, inhouse, *arguments, replies=(), piped=None, rows=150, **settings):
        inhouse.script(*replies)
        self._keyboard, self._terminal = pty.openpty()
        termios.tcsetwinsize(self._terminal, (rows, 80))
        self._modes = termios.tcgetattr(self._terminal)
        self.screen = pyte.Screen(80, rows)
        self.raw = b""
        self._inhouse = inhouse
        self.screen.write_process_input = self.press
        self._stream = pyte.ByteStream(self.screen)
        self.process = subprocess.Popen(
            [COMMAND, *arguments],
            cwd=inhouse.project,
            env={"TERM": "xterm-256color"} | inhouse.variables(**settings),
            stdin=piped or self._terminal,
            stdout=self._terminal,
            stderr=self._terminal,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(2, termios.TIOCSCTTY),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()
        os.close(self._keyboard)
        os.close(self._terminal)

    @property
    def text(self):
        rows = (row for _, row in sorted(self.screen.buffer.items()))
        return "\n".join("".join(row[x].data for x in range(80)).rstrip() if row else "" for row in rows).rstrip()

    def colour_of(self, words):
        y, line = next((y, line) for y, line in enumerate(self.screen.display) if words in line)
        return self.screen.buffer[y][line.index(words)].fg

    def press(self, keys):
        os.write(self._keyboard, keys.encode())

    def wait(self, *wanted):
        """Wait for these pieces of text to be on the screen, in this order."""

        def is_shown():
            text = self.text
            place = 0
            with contextlib.suppress(ValueError):
                for words in wanted:
                    place = text.index(words, place) + len(words)
                return True
            return False

        self._until(is_shown)

    def ready(self, *wanted):
        """Wait for these pieces of text, and then for an empty prompt."""
        self.wait(*wanted)
        self._until(
            lambda: not self.screen.cursor.hidden and "\n❯\n─" in self.text and "Esc interrupts" not in self.text
        )

    def say(self, line, *wanted):
        self.press(line + ENTER)
        self.ready(*wanted)

    def end(self):
        """Return the exit status. The command must leave the terminal as it found it, and follow the script."""
        self._until(lambda: self.process.returncode is not None)
        assert "Traceback" not in self.text, self.text
        assert (termios.tcgetattr(self._terminal), self.screen.cursor.hidden) == (self._modes, False)
        assert not any(request["refusal"] for request in self._inhouse.requests)
        return self.process.returncode

    def _until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.process.returncode is None, f"It ended with status {self.process.returncode}:\n{self.text}"
            assert time.monotonic() < deadline, f"Waited in vain:\n{self.text}"
            select.select([self._keyboard], [], [], 0.2)
            self.process.poll()
            while select.select([self._keyboard], [], [], 0.01)[0]:
                self.raw += (data := os.read(self._keyboard, 2**16))
                self._stream.feed(data)
