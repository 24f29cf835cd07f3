import asyncio
import contextlib
import itertools
import json
import socket

import pytest

from inhouse.agent.events import Answered, AttemptStarted, Compacted, Finished, Recalled
from inhouse.agent.tools.definition import external_tool
from inhouse.agent.user import nobody
from inhouse.hardware.errors import Problem
from inhouse.runtime.config.settings import load
from inhouse.runtime.session import history, undoing
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.hosting import HostedConversation, Status
from inhouse.serving.chat import Delta, Tool
from tests.scripted import Scripted, call, small_call


@pytest.fixture
def hold(in_process):
    """Gives a conversation to an async function, from a process whose current folder is another."""

    def hold(conversation, *replies, ask=nobody, tools=(), follows=None, **flags):
        in_process.script(*replies)
        paths, shown = in_process.paths, []

        def make(viewer):
            settings = load(paths.settings, **flags)
            return Conversation(in_process.project, paths, settings, viewer, tools=tools, follows=follows)

        async def holding():
            async with contextlib.aclosing(HostedConversation(make, shown.append, ask)) as hosted:
                await conversation(hosted, shown)

        asyncio.run(holding())
        assert not any(request["refusal"] for request in in_process.requests)
        return shown, [request["prompt"] for request in in_process.requests]

    return hold


def saying(*tasks):
    async def conversation(hosted, _):
        for task in tasks:
            await (hosted.say(task) if task else asyncio.to_thread(hosted.conversation.compact))

    return conversation


def test_a_turn_extends_the_prompt_of_the_last_and_is_a_session_of_its_own(hold, in_process, monkeypatch):
    replies = call("write", path="a.txt", content="a"), "Wrote it.", "It has an a.", "Still an a."
    with monkeypatch.context() as patch:
        patch.setattr(history, "records", lambda _: pytest.fail("A turn read the other sessions."))
        shown, prompts = hold(saying("Write a.txt", "What is in it?", None, "And now?"), *replies)
    assert prompts[2].startswith(f"{prompts[1]}Wrote it.") and len(in_process.loads) == 1
    assert [len(item.changes) for item in shown if isinstance(item, Finished)] == [1, 0, 0]
    assert "User: Write a.txt\nYou: Wrote it.\nYou changed a.txt.\nUser: What is in it?" in prompts[3]
    assert "<|im_start|>assistant\nWrote it." not in prompts[3]
    turns = history.turns(in_process.paths, next(history.records(in_process.paths)).conversation)
    assert [turn.start.task for turn in turns] == ["Write a.txt", "What is in it?", "And now?"]
    _, (later,) = hold(saying("Again?"), "Yes.", follows=turns[-1])
    assert later.startswith(f"{prompts[3]}Still an a.")


def test_a_long_prompt_and_a_call_show_their_progress(hold):
    # With saved prompts, the fixed part would be read by a request of its own.
    shown, prompts = hold(saying("Write"), call("write", path="a.txt", content="a"), "Done.", saved_prompts_mib=0)
    deltas, length = [item for item in shown if isinstance(item, Delta)], len(prompts[0].encode())
    assert [delta.reading for delta in deltas if delta.reading] == [(0, length), (length // 2, length)]
    assert [delta.calling for delta in deltas if delta.calling][:2] == [16, 24]


def test_earlier_turns_give_way_to_a_summary_when_the_context_is_full(hold):
    shown, prompts = hold(saying("First " + "x" * 3000, "Second " + "y" * 3000), "One.", "Two.", context=11264)
    assert [item.earlier for item in shown if isinstance(item, AttemptStarted)] == [0, 2]
    assert any(isinstance(item, Compacted) for item in shown)
    assert "x" * 3000 not in prompts[-1] and "y" * 3000 in prompts[-1] and "You: One." in prompts[-1]


def test_a_cancelled_turn_ends_its_log_and_the_conversation_goes_on(hold):
    async def conversation(hosted, shown):
        turn = asyncio.create_task(hosted.say("Think"))
        while not any(isinstance(item, Delta) and item.text for item in shown) and not turn.done():
            await asyncio.sleep(0.01)
        turn.cancel()
        await asyncio.wait([turn])
        assert turn.cancelled() and shown[-1].outcome == "interrupted"
        assert (await hosted.say("Just answer")).answer == "Four."

    _, prompts = hold(conversation, Scripted("Well", "hang"), "Four.")
    assert "Task: Think" in prompts[1]


def test_a_plugin_is_judged_by_the_rules_and_always_outlasts_the_turn(hold, in_process):
    (in_process.home / "permissions.toml").write_text('[[rule]]\ntool = "shout"\ndecision = "ask"\nreason = "Loud."\n')
    asked = []

    async def ask(question):
        asked.append(question.call.name)
        return Answered("always")

    async def shout(_, called):
        return called.arguments["text"].upper()

    tool = external_tool(Tool("shout", "", {"type": "object", "properties": {"text": {"type": "string"}}}), shout)
    replies = call("shout", text="one"), "Done.", call("shout", text="two"), "Done."
    _, prompts = hold(saying("Shout", "Again"), *replies, ask=ask, tools=[tool])
    assert asked == ["shout"] and "ONE" in prompts[1] and "TWO" in prompts[3]


def test_an_endpoint_that_is_down_is_tried_again_by_the_next_turn(hold, monkeypatch):
    async def conversation(hosted, _):
        for _ in range(2):
            with pytest.raises(Problem, match="endpoint"):
                await hosted.say("Hello")

    monkeypatch.delenv("INHOUSE_MODEL")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        hold(conversation, endpoint=f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")


def test_a_turn_that_asked_no_model_is_not_taken_for_a_full_context(hold):
    shown, (prompt,) = hold(saying("Remember that the host is heron.", "Which host?"), "Heron.")
    assert "User: Remember that" in prompt
    assert not [item for item in shown if isinstance(item, Status) and "filling up" in item.text]


@pytest.mark.parametrize("is_killed", [False, True])
def test_the_turn_to_undo_is_the_last_that_still_has_changes(hold, in_process, is_killed):
    writes = (reply for name in "ab" for reply in (call("write", path=name, content="x"), "Done."))
    hold(saying("Write a", "Write b"), *writes)
    first, second = turns = history.turns(in_process.paths, next(history.records(in_process.paths)).conversation)
    if is_killed:
        lines = second.file.read_text().splitlines(keepends=True)
        second.file.write_text("".join(itertools.takewhile(lambda line: '"step_finished"' not in line, lines)))
    undone = [undoing.undo_last(in_process.paths, turns, print, "").files for _ in range(3)]
    assert undone == [("Removed b",), ("Removed a",), ()]
    assert history.turns(in_process.paths, first.conversation) == turns


def test_turns_that_asked_no_model_cost_none_of_the_conversation_and_a_blocked_one_is_never_told(hold, in_process):
    hook = {"hooks": [{"type": "command", "command": "! grep -q hunter2 || exit 2"}]}
    (in_process.home / "hooks.json").write_text(json.dumps({"hooks": {"UserPromptSubmit": [hook]}}))
    tasks = "Which host?", "Which host has hunter2?", "Remember that it is heron.", "Which host?", None, "Which host?"
    shown, prompts = hold(saying(*tasks), "None.", "Heron.", "Still heron.")
    assert prompts[1].startswith(f"{prompts[0]}None.") and "Remember that it is heron." in prompts[1]
    assert "hunter2" not in "".join(prompts) and "You: Heron." in prompts[2]
    assert not [item for item in shown if isinstance(item, Recalled) and "episode" in "".join(item.episodes)]
    _, (anew,) = hold(saying("Which host?"), "Heron.")
    assert "episode" in anew and "hunter2" not in anew


@pytest.mark.parametrize("aids", ["none", pytest.param("examples", marks=pytest.mark.small_model)])
def test_the_model_is_told_once_of_the_undo_of_a_turn_before_the_last(hold, in_process, aids):
    write = call if aids == "none" else small_call
    hold(saying("Write a", "Thanks"), write("write", path="a.txt", content="x"), "Done.", "Welcome.", aids="none")
    first, last = history.turns(in_process.paths, next(history.records(in_process.paths)).conversation)
    undoing.undo(in_process.paths, first, print)
    _, prompts = hold(saying("And now?", "And then?"), "Gone.", "Still gone.", follows=last, aids=aids)
    assert [prompt.count("undone changes to a.txt") for prompt in prompts] == [1, 1]
