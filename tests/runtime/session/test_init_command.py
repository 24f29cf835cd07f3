"""/init, through the SDK, a terminal and an editor."""

import asyncio

import pytest
from acp import schema

from inhouse.runtime.sdk import Agent, Problem
from tests.runtime.test_acp import Editor, agent_for
from tests.screens import Screen
from tests.scripted import call

REPLIES = (call("write", path="AGENTS.md", content="# Notes\n"), "Drafted.")


def test_a_draft_starts_from_what_is_found_and_is_not_made_twice(inhouse):
    (inhouse.project / "src").mkdir()
    for name, text in {"Makefile": "lint:\n\ttrue\n", "src/a.py": "", "tls.key": ""}.items():
        (inhouse.project / name).write_text(text)
    with Screen(inhouse, replies=REPLIES) as screen:
        screen.ready("inhouse 0.")
        screen.say("/init In French", "Drafted.")
        screen.say("/init", "has AGENTS.md already", "/init update")
    prompt = inhouse.requests[0]["prompt"]
    assert all(words in prompt for words in ("Lint: make lint\nFiles at the top: Makefile\n", "src/ (1)", "In French"))


def test_a_draft_that_was_stopped_after_writing_is_resumed(inhouse):
    assert inhouse("run", "/init", replies=REPLIES, max_steps=1).status != 0
    assert (inhouse.project / "AGENTS.md").exists()
    run = inhouse("resume", replies=["Drafted."])
    assert run.status == 0 and "Write AGENTS.md in this folder" in run.prompts[0]


def test_another_agents_instructions_are_only_updated(in_process):
    (in_process.project / "CLAUDE.md").write_text("Mine\n")
    in_process.script("It is up to date.")
    with Agent(in_process.project) as agent:
        with pytest.raises(Problem, match=r"has CLAUDE\.md already"):
            agent.run("/init")
        agent.run("/init update")
    assert "Update CLAUDE.md" in in_process.requests[0]["prompt"]


def test_an_editor_is_offered_it_from_the_start(inhouse):
    inhouse.script(*REPLIES)

    async def work():
        async with agent_for(editor := Editor(), inhouse) as agent:
            name = (await agent.new_session(cwd=str(inhouse.project), mcp_servers=[])).session_id
            while "name='init'" not in repr(editor.of(schema.AvailableCommandsUpdate)):
                await asyncio.sleep(0.01)
            await agent.prompt(session_id=name, prompt=[schema.TextContentBlock(text="/init")])

    asyncio.run(work())
    assert (inhouse.project / "AGENTS.md").read_text() == "# Notes\n"
