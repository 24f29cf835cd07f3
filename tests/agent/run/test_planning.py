"""Plans and questions, with and without somebody at a terminal."""

import asyncio
import os
import pty
import select

import pytest

from inhouse.agent.context import earlier_turns
from inhouse.agent.events import Answered, Asked, ToolFinished
from inhouse.runtime.display.screen.asking import Asker
from inhouse.runtime.display.terminal import Terminal
from tests.scripted import PATIENCE, call

WRITE = call("write", path="a", content="1")


def test_without_a_terminal_a_plan_is_shown_and_nothing_is_changed(inhouse):
    run = inhouse("run", "Make a.", "--plan", "--check", "touch b", replies=[call("read", path="."), "1. Write a."])
    assert (run.status, run.end.outcome, list(inhouse.project.iterdir())) == (1, "declined", [])
    assert "1. Write a." in run.out
    assert '"read' in run.requests[0]["grammar"]
    assert not any(f'"{name}' in run.requests[0]["grammar"] for name in ("write", "edit"))
    again = inhouse("resume")
    assert (again.of(Asked), again.requests) == ([Asked("plan", "1. Write a.")], [])


def test_the_shell_is_read_only_until_the_plan_is_approved(inhouse):
    make = call("bash", command="echo $((6 * 7)); touch a")
    run = inhouse("run", "Make a.", "--plan", "--yes", replies=[make, "1. Make a.", make, "Done."])
    planning, working = run.of(ToolFinished)
    assert "42" in planning.output and "The sandbox is read-only here" in planning.output
    assert (planning.changed, working.changed, working.output) == ((), ("a",), "42")


def test_a_plan_can_be_changed_only_so_often_and_a_question_never_hangs(inhouse):
    replans = [call("replan", plan=f"Plan {number}.") for number in range(4)]
    replies = ["First plan.", *replans, call("ask", question="Which?"), WRITE, "Done."]
    run = inhouse("run", "Make a.", "--plan", "--yes", replies=replies)
    assert run.status == 0
    assert [result.error for result in run.of(ToolFinished)] == [False, False, False, True, False, False]
    assert run.of(Answered)[-1] == Answered("absent")
    assert all(after.startswith(before) for before, after in zip(run.prompts, run.prompts[1:], strict=False))


@pytest.mark.parametrize(
    ("kind", "typed", "answer"),
    [
        ("call", ["maybe", "yes but no", "Y"], Answered("yes")),
        ("call", ["a"], Answered("always")),
        ("outside", ["no, use the Makefile"], Answered("no", "use the Makefile")),
        ("outside", ["\x04"], Answered("no")),
        ("plan", ["e"], Answered("yes", "Text, edited")),
        ("question", ["The blue one"], Answered("yes", "The blue one")),
    ],
)
def test_answers_at_a_terminal(kind, typed, answer, monkeypatch, tmp_path):
    (editor := tmp_path / "editor").write_text('#!/bin/sh\necho "Text, edited" >"$1"\n')
    editor.chmod(0o755)
    monkeypatch.setenv("VISUAL", str(editor))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    select.select([terminal], [], [], PATIENCE)

    async def converse():
        asking = asyncio.create_task(Asker(Terminal(), as_json=False)(Asked(kind, "Text")))
        await asyncio.sleep(0)
        os.write(keyboard, "".join(line + "\n" * line.isprintable() for line in typed).encode())
        return await asyncio.wait_for(asking, PATIENCE)

    saved = {number: os.dup(number) for number in (0, 2)}
    try:
        for number in saved:
            os.dup2(terminal, number)
        assert asyncio.run(converse()) == answer
    finally:
        for number, copy in saved.items():
            os.dup2(copy, number)
        for each in (*saved.values(), keyboard, terminal):
            os.close(each)


@pytest.mark.small_model
def test_a_small_model_s_check_waits_for_the_plan_s_approval(inhouse):
    run = inhouse("run", "Make a.", "--plan", "--check", "touch b; false", replies=["1. Write a."])
    assert (run.end.outcome, list(inhouse.project.iterdir())) == ("declined", [])


def test_a_run_that_ends_while_it_plans_runs_no_check(inhouse):
    replies = [call("read", path="."), call("search", pattern="a")]
    run = inhouse("run", "Make a.", "--plan", "--check", "touch b", replies=replies, max_steps=1)
    assert (run.end.outcome, run.end.check, list(inhouse.project.iterdir())) == ("limit", "not_run", [])


def test_the_recap_of_a_turn_has_its_approved_plan(inhouse):
    run = inhouse("run", "Say hello.", "--plan", "--yes", replies=["1. Wave.", "Hello."])
    assert "1. Wave." in earlier_turns.derive([run.events], run.events[0]).recap
