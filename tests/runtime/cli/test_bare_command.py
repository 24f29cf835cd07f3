"""inhouse with a task or with no command, its help, and the link that make install leaves."""

import os
import subprocess
from pathlib import Path

import pytest
from typer.main import get_command

from inhouse.runtime.cli.arguments import app
from tests.screens import CTRL_D, Screen

CHECKOUT = Path(__file__).parents[3]


def test_a_task_opens_a_conversation(inhouse):
    with Screen(inhouse, "What is 2+2?", "--think", "none", replies=["Four.", "Five."]) as screen:
        screen.ready("What is 2+2?", "Four.")
        screen.say("And one more?", "Five.")
        screen.press(CTRL_D)
        assert screen.end() == 0
    assert "What is 2+2?" in inhouse.requests[-1]["prompt"]


@pytest.mark.parametrize("arguments", [["-p", "Hello"], ["Hello there", "--print"]])
def test_print_answers_and_exits_even_at_a_terminal(inhouse, arguments):
    with Screen(inhouse, *arguments, replies=["Good day."]) as screen:
        assert screen.end() == 0
        assert "Good day." in screen.text


def test_piped_text_joins_a_task_which_may_have_no_spaces(inhouse):
    reader, writer = os.pipe()
    os.write(writer, b"the piped words")
    os.close(writer)
    with os.fdopen(reader) as pipe, Screen(inhouse, "这是什么", piped=pipe, replies=["Words."]) as screen:
        assert screen.end() == 0
    (request,) = inhouse.requests
    assert "这是什么" in request["prompt"] and "the piped words" in request["prompt"]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["sesions"], "Did you mean 'sessions'"),
        (["rn", "Fix the build"], "Did you mean 'run'"),
        (["fix", "the", "build"], "one pair of quotes"),
        (["-p", "fix", "the", "build"], "one pair of quotes"),
        (["Fix the build", "--chek", "make"], "--check"),
        (["-p"], "There is no task"),
        (["-p", "sessions"], "Options go after the command"),
    ],
)
def test_a_mistake_starts_no_task(inhouse, arguments, advice):
    run = inhouse(*arguments)
    assert (run.status, run.requests) == (2, []) and advice in run.err


def test_the_help_lists_each_command_once_and_everyday_ones_first(inhouse):
    listing = inhouse("--help").out.partition("Everyday work:\n")[2]
    names = [line.split()[0] for line in listing.splitlines() if line.startswith("  ") and line[2].islower()]
    assert names[0] == "run" and sorted(names) == sorted(get_command(app).commands)


def test_installing_links_only_the_command_and_replaces_no_other(tmp_path):
    def link():
        command = ["sh", CHECKOUT / "scripts/link.sh"]
        return subprocess.run(command, env={**os.environ, "HOME": str(tmp_path)}, capture_output=True, text=True).stderr

    assert "export PATH" in link() and "Linked" in link()
    (command,) = (tmp_path / ".local/bin").iterdir()
    assert command.resolve() == (CHECKOUT / ".venv/bin/inhouse").resolve()
    command.unlink()
    command.write_text("another")
    assert "stays" in link() and command.read_text() == "another"
