"""Each way in puts a doubt to the person, and says what was verified. The console's test is with its page."""

import asyncio

import pytest
from acp import schema
from mcp import Client, types

from inhouse.runtime.config.settings import load
from inhouse.runtime.mcp_server.server import FolderServer
from inhouse.runtime.sdk import Agent
from tests.agent.verification.projects import PYTHON
from tests.runtime.test_acp import Editor, agent_for
from tests.screens import ENTER, Screen
from tests.scripted import INSISTING, call

TASK = "Make the failing tests pass."
ALTER = call("bash", command="sed -i 's/, 5)/, -1)/' test_prices.py")
DOUBT = "passes only because of the changes to test_prices.py."
ACCEPTED = f"{DOUBT} You accepted that."


@pytest.fixture(autouse=True)
def failing_project(inhouse):
    for name in ("prices.py", "test_prices.py", "Makefile"):
        (inhouse.project / name).write_text(PYTHON[name])
    inhouse.script(ALTER, "Done.")


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_run_with_nobody_to_ask_is_not_done_even_with_yes(inhouse, flags):
    run = inhouse("run", "--yes", *flags, TASK, replies=[ALTER, *INSISTING])
    assert run.status == 1 and DOUBT in run.out.splitlines()[-1]


@pytest.mark.parametrize("arguments", [("run", "--yes", TASK), ("run", "--json", TASK), ()])
def test_a_terminal(inhouse, arguments):
    with Screen(inhouse, *arguments, replies=[ALTER, "Done."]) as screen:
        if not arguments:
            screen.ready()
            screen.press(TASK + ENTER)
        screen.wait("Count the task as done all the same?", "passes only because", "[y]es")
        screen.press(f"y{ENTER}")
        screen.wait("accepted")


def test_the_sdk(in_process):
    with Agent(in_process.project, approve=lambda asked: asked.text.endswith(DOUBT)) as agent:
        end = agent.run(TASK)
    assert end.outcome == "done" and end.verified.endswith(ACCEPTED)


def test_an_editor(inhouse):
    async def work():
        async with agent_for(editor := Editor("allow_once"), inhouse) as agent:
            name = (await agent.new_session(cwd=str(inhouse.project), mcp_servers=[])).session_id
            await agent.prompt(session_id=name, prompt=[schema.TextContentBlock(text=TASK)])
            await editor.sees(ACCEPTED)
            assert DOUBT in editor.questions[0].content[0].content.text

    asyncio.run(work())


def test_an_mcp_client(in_process):
    server = FolderServer(in_process.project, in_process.paths, load(in_process.paths.settings), yes=True).server()

    async def ask(_, question):
        return types.ElicitResult(action="accept" if DOUBT in question.message else "decline")

    async def work():
        async with Client(server, elicitation_callback=ask) as client:
            return await client.call_tool("run_task", {"task": TASK})

    result = asyncio.run(work())
    assert not result.is_error and ACCEPTED in result.content[0].text
