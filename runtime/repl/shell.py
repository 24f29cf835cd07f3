"""A command of the user's own, after !. It runs as they would run it, outside the sandbox."""

import io
import os
import subprocess

from inhouse.agent.text.clipping import clip
from inhouse.agent.text.quoting import fenced
from inhouse.runtime.display.terminal import Terminal

SHARED_CHARACTERS = 4000


def run(command: str, terminal: Terminal) -> str:
    """Gives what the model is to be told of it. One that begins with a second ! has the terminal to itself."""
    is_private, output, omitted = command.startswith("!"), "", 0
    words = [os.environ.get("SHELL") or "/bin/sh", "-c", command.removeprefix("!").strip()]
    pipe, errors = (None, None) if is_private else (subprocess.PIPE, subprocess.STDOUT)
    with subprocess.Popen(words, stdout=pipe, stderr=errors) as process:
        lines = process.stdout and io.TextIOWrapper(process.stdout, errors="replace")
        while lines and (line := lines.readline(SHARED_CHARACTERS)):
            terminal.note(line.removesuffix("\n"))
            output += line
            if (extra := len(output) - 2 * SHARED_CHARACTERS) > 0:
                output, omitted = output[:SHARED_CHARACTERS] + output[-SHARED_CHARACTERS:], omitted + extra
    if process.returncode:
        terminal.note(f"Exit status {process.returncode}.", "red")
    told = fenced(f"$ {words[-1]}\n{clip(output, SHARED_CHARACTERS, omitted).rstrip()}")
    return "" if is_private else f"I ran this, and its exit status was {process.returncode}:\n{told}"
