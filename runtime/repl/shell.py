"""A command of the user's own, after !. It runs as they would run it, outside the sandbox."""

import io
import os
import subprocess

from inhouse.agent.text.clipping import clip
from inhouse.agent.text.quoting import fenced
from inhouse.runtime.display.terminal import Terminal

SHARED_CHARACTERS = 4000


def run(command: str, terminal: Terminal) -> str:
    """Run the command, and return what to tell the model of it.

    One that begins with a second ! has the terminal to itself, and the model is told nothing.
    """
    is_private = command.startswith("!")
    output = ""
    omitted = 0
    words = [os.environ.get("SHELL") or "/bin/sh", "-c", command.removeprefix("!").strip()]
    pipe = None if is_private else subprocess.PIPE
    errors = None if is_private else subprocess.STDOUT
    with subprocess.Popen(words, stdout=pipe, stderr=errors) as process:
        lines = io.TextIOWrapper(process.stdout, errors="replace") if process.stdout else None
        while lines and (line := lines.readline(SHARED_CHARACTERS)):
            terminal.note(line.removesuffix("\n"))
            output += line
            extra = len(output) - 2 * SHARED_CHARACTERS
            if extra > 0:
                output = output[:SHARED_CHARACTERS] + output[-SHARED_CHARACTERS:]
                omitted += extra
    if process.returncode:
        terminal.note(f"Exit status {process.returncode}.", "red")
    told = fenced(f"$ {words[-1]}\n{clip(output, SHARED_CHARACTERS, omitted).rstrip()}")
    return "" if is_private else f"I ran this, and its exit status was {process.returncode}:\n{told}"
