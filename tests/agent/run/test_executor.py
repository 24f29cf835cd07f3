"""The order in which a reply's calls run, and what edits refuse and report."""

import asyncio
from dataclasses import replace

import pytest

from inhouse.agent.diagnostics.reporter import DiagnosticsReporter
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.permissions.safeguards import Safeguards
from inhouse.agent.run.executor import ToolExecutor
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.task import Limits
from inhouse.agent.tools import builtin
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.workspace.files import ToolError, Workspace
from inhouse.serving.chat import Call
from tests.calling import run_call


@pytest.fixture
def context(root, environment):
    return ToolContext(Guard(Sandbox(Workspace(root), environment)), 60, 400)


def executor_of(tools, context, changes, record):
    return ToolExecutor(
        tools,
        context,
        changes,
        Safeguards(context.guard, changes, context.ask),
        Limits(9, 9, 9, 9),
        [],
        record,
        lambda: None,
        DiagnosticsReporter(context.guard, changes, pytest.fail),
    )


def test_reads_run_side_by_side_and_writes_in_order(context, changes):
    seen, results = [], []

    async def traced(_, call):
        path = call.arguments["path"]
        seen.append(f"+{path}")
        await asyncio.sleep(0)
        seen.append(f"-{path}")
        return path

    tools = {name: replace(tool, handler=traced) for name, tool in builtin.TOOLS.items()}
    calls = [Call("write" if path in "cd" else "read", {"path": path}) for path in "abcde"]
    asyncio.run(executor_of(tools, context, changes, results.append).execute(calls))
    assert " ".join(seen) == "+a +b -a -b +c -c +d -d +e -e"
    assert [result.output for result in results] == list("abcde")


@pytest.mark.parametrize("change", [Call("edit", {"old": "one", "new": "1"}), Call("write", {"content": "1"})])
def test_a_file_that_changed_since_it_was_read_is_refused(context, root, change):
    def use(name, path, **arguments):
        return asyncio.run(run_call(context, Call(name, {"path": path, **arguments})))

    (root / "a").write_text("one\n")
    use("read", "./a")
    (root / "a").write_text("one\nmine\n")
    assert use(change.name, "a", **change.arguments) == ("a has changed since you read it. Read it again first.", True)
    assert (root / "a").read_text() == "one\nmine\n"
    use("read", "a")
    assert not use(change.name, "a", **change.arguments)[1]
    assert not use("edit", "a", old="1", new="2")[1]


@pytest.mark.parametrize(("commands", "stuck"), [("abcd", False), ("ababa", False), ("abababab", True)])
def test_refusals_end_an_attempt_only_if_the_model_insists(context, changes, monkeypatch, commands, stuck):
    async def deny(call, effects, ask, workspace):
        raise ToolError(f"Denied: {call.arguments['command']}")

    monkeypatch.setattr(context.guard, "admit", deny)
    executor = executor_of(builtin.TOOLS, context, changes, lambda _: None)
    for command in commands:
        executor.stuck_detector.take_nudge()
        asyncio.run(executor.execute([Call("bash", {"command": command})]))
    assert executor.stuck_detector.is_stuck == stuck
