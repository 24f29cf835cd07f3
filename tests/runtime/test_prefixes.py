"""Allowing a prefix in the terminal, an editor and the SDK."""

import asyncio

import pytest
from acp import schema

from inhouse.runtime.sdk import Agent, events
from tests.runtime.test_acp import Editor, agent_for
from tests.screens import ENTER, Screen
from tests.scripted import call

REPLIES = (call("bash", command="echo one"), call("bash", command="echo two"), "Said both.")


@pytest.fixture(autouse=True)
def asks_about_commands(inhouse):
    (inhouse.home / "permissions.toml").write_text('[[rule]]\ntool = "bash"\ndecision = "ask"\n')


def test_a_prefix_that_is_saved_in_the_terminal_holds_for_the_next_run(inhouse):
    with Screen(inhouse, replies=REPLIES) as screen:
        screen.ready("inhouse 0.")
        screen.press(f"Speak{ENTER}")
        screen.wait("│ echo one", "echo *: p allows", "[p]refix, [s]ave")
        screen.say("s", "The rule is in", "● bash echo two", "Said both.")
    with Screen(inhouse, replies=REPLIES) as screen:
        screen.ready("inhouse 0.")
        screen.say("Speak", "● bash echo one", "Said both.")


def test_a_prefix_that_is_allowed_in_an_editor_is_not_saved(inhouse):
    inhouse.script(*REPLIES)

    async def work():
        async with agent_for(editor := Editor("prefix"), inhouse) as agent:
            name = (await agent.new_session(cwd=str(inhouse.project), mcp_servers=[])).session_id
            await agent.prompt(session_id=name, prompt=[schema.TextContentBlock(text="Speak")])
            assert len(editor.questions) == 1 and "Said both." in editor.text()

    asyncio.run(work())
    assert not list(inhouse.home.glob("allowed/*"))


def test_a_prefix_that_cannot_be_saved_from_the_sdk_holds_for_the_conversation(in_process):
    in_process.script(*REPLIES)
    (in_process.home / "allowed").write_text("Not a folder")
    with Agent(in_process.project, approve=lambda _: events.Answered("save")) as agent:
        asked, answered = (each for each in agent.stream("Speak") if isinstance(each, events.Asked | events.Answered))
    assert (asked.prefixes, answered.choice) == (("echo *",), "prefix")
