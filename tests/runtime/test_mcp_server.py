import asyncio

import pytest
from mcp import Client, StdioServerParameters, types

from inhouse.runtime.config.settings import load
from inhouse.runtime.mcp_server.server import FolderServer
from inhouse.runtime.session import history
from tests.scripted import COMMAND, PATIENCE, Scripted, call, wait_until

RULES = """
[[rule]]
tool = "write"
decision = "ask"
reason = "Mine."

[[rule]]
command = "rm"
decision = "deny"
reason = "Keep everything."
"""


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_task_with_an_approval_and_a_cancel(inhouse, mode):
    (inhouse.home / "permissions.toml").write_text(RULES)
    inhouse.script(*(call("write", path=n, content="x\n") for n in "ab"), "Wrote b.")
    questions, actions = [], iter(["decline", "accept"])
    arguments = ["mcp", "serve", "--folder", str(inhouse.project)]
    server = StdioServerParameters(command=str(COMMAND), args=arguments, env=inhouse.variables(), cwd=inhouse.user)

    async def ask(_, question):
        questions.append(question.message)
        return types.ElicitResult(action=next(actions))

    def outcome():
        return getattr(next(history.records(inhouse.paths)).events()[-1], "outcome", None)

    async def work():
        async with asyncio.timeout(PATIENCE), Client(server, mode=mode, elicitation_callback=ask) as client:
            result = await client.call_tool("run_task", {"task": "Write", "check": "test -f b"})
            assert not result.is_error and "+x" in result.content[0].text and "Mine." in questions[1]
            assert result.structured_content.items() >= {"changed": ["b"], "check": "passed"}.items()
            refused = await client.call_tool("run_task", {"task": "Nothing", "check": "rm b"})
            assert refused.is_error and "Keep everything." in refused.content[0].text
            inhouse.script(Scripted("Well", "hang"))
            hanging = asyncio.create_task(client.call_tool("run_task", {"task": "Think"}))
            await asyncio.to_thread(wait_until, lambda: inhouse.requests)
            hanging.cancel()
            await asyncio.to_thread(wait_until, lambda: outcome() == "interrupted")
            inhouse.script("Four.")
            assert (await client.call_tool("run_task", {"task": "Add"})).structured_content["answer"] == "Four."

    asyncio.run(work())


def test_search_and_memory_and_a_client_that_cannot_be_asked(in_process):
    (in_process.home / "permissions.toml").write_text(RULES)
    (in_process.project / "units.py").write_text("def to_kelvin(celsius):\n    return celsius + 273.15\n")
    in_process.script(call("write", path="a", content="x"), "I could not.")
    settings = load(in_process.paths.settings, memory_review=False)

    async def work():
        async with Client(FolderServer(in_process.project, in_process.paths, settings, yes=False).server()) as client:

            async def text(tool, **arguments):
                return (await client.call_tool(tool, arguments)).content[0].text

            assert "units.py:1" in await text("search_code", query="kelvin")
            assert "Remembered" in await text("add_memory", text="The staging host is called heron.")
            assert "heron" in await text("search_memory", query="staging host")
            assert (await client.call_tool("search_code", {"query": " "})).is_error
            assert "No file changed." in await text("run_task", task="Write a")
            in_process.script("I will.")
            assert "I will." in await text("run_task", task="Remember that the key is under the mat.")
            kept = [note.read_text() for note in in_process.paths.memory.rglob("*.md")]
            assert kept and not any("user in run" in note for note in kept)

    asyncio.run(work())


def test_a_client_that_fails_to_ask_counts_as_nobody(in_process):
    (in_process.home / "permissions.toml").write_text(RULES)
    in_process.script(call("write", path="a", content="x"), "I could not.")
    server = FolderServer(in_process.project, in_process.paths, load(in_process.paths.settings), yes=False).server()

    async def fail(*_):
        return types.ErrorData(code=types.INTERNAL_ERROR, message="No window.")

    async def work():
        async with Client(server, mode="legacy", elicitation_callback=fail) as client:
            return await client.call_tool("run_task", {"task": "Write a"})

    assert asyncio.run(work()).structured_content["answer"] == "I could not."
    assert "nobody is there" in in_process.requests[1]["prompt"]
