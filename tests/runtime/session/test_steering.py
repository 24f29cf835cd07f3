"""Messages that the user sends while a turn runs."""

import asyncio
import contextlib
import itertools
import json
from dataclasses import dataclass

import pytest

from inhouse.agent.context import prompts as words
from inhouse.agent.events import AttemptStarted, Compacted, Finished, Hooked, Nested, Replied, Steered, ToolFinished
from inhouse.agent.user import nobody
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.session.conversation import Conversation
from inhouse.runtime.session.frontend import Frontend
from inhouse.serving.chat import Delta
from tests.agent.run.test_side_by_side import endpoint  # noqa: F401
from tests.scripted import INSISTING, call

LOOK = call("bash", command="true")
MESSAGE = "Use tabs,\n  and say «voilà»."


@dataclass
class Held:
    events: list
    prompts: list
    waiting: list

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]


@pytest.fixture
def steer(in_process):
    """Holds turns, and queues `messages` at the first event of the type `at`. A task of None asks for a compaction."""

    def steer(messages, *replies, at=ToolFinished, tasks=("Work",), check=None, **flags):
        in_process.script(*replies)
        events, unsent = [], list(messages)

        def watch(event):
            events.append(event)
            while unsent and isinstance(event, at):
                frontend.queue.add(unsent.pop(0))

        async def hold():
            settings = load(in_process.paths.settings, **flags)
            made = Conversation(in_process.project, in_process.paths, settings, frontend)
            async with contextlib.aclosing(made) as conversation:
                for task in tasks:
                    await conversation.say(task, check) if task else conversation.compact()

        frontend = Frontend(watch, nobody, Terminal())
        asyncio.run(hold())
        assert not any(request["refusal"] for request in in_process.requests)
        prompts = [request["prompt"] for request in in_process.requests]
        return Held(events, prompts, list(frontend.queue.waiting.values()))

    return steer


def set_hook(inhouse, command):
    (folder := inhouse.user / ".claude").mkdir()
    hooks = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": command}]}]}
    (folder / "settings.json").write_text(json.dumps({"hooks": hooks}))


@pytest.mark.parametrize("first", [LOOK, "<think>\nHm.\n</think>\n\nDone."], ids=["a call", "the last answer"])
def test_messages_reach_the_next_step_in_order_and_the_prompt_only_grows(steer, first):
    replies = first, "Voilà.", "Hello."
    held = steer([MESSAGE, "Be brief."], *replies, at=Delta, tasks=("Work", "Hi"))
    assert [event.text for event in held.of(Steered)] == [MESSAGE, "Be brief."]
    assert held.prompts[1].index(MESSAGE) < held.prompts[1].index("Be brief.")
    assert [end.answer for end in held.of(Finished)] == ["Voilà.", "Hello."]
    for (before, after), reply, later in zip(
        itertools.pairwise(held.prompts), replies, held.of(Replied)[1:], strict=False
    ):
        assert after.startswith(before + reply) and later.usage.cached >= len((before + reply).encode())


def test_a_message_survives_a_resume(steer, in_process):
    assert steer([MESSAGE], LOOK, max_steps=1).of(Finished)[0].outcome == "limit"
    assert in_process("resume", replies=["Voilà."]).prompts[0].count(MESSAGE) == 1
    assert "and say «voilà»." in in_process("show").out


def test_a_message_survives_a_new_attempt(steer):
    write = call("write", path="a", content="a")
    held = steer([MESSAGE], LOOK, *INSISTING, "Tried.", write, "Done.", check="test -f a", attempts=2)
    assert MESSAGE in held.of(AttemptStarted)[1].messages[-1].text and held.prompts[-1].count(MESSAGE) == 1


def test_a_message_survives_a_compaction_in_its_turn_and_in_a_later_one(steer):
    fixed = len(steer([], "Hi.").prompts[0].encode())
    long = [f"{letter * 1500}\n{call('bash', command=f'echo {letter}')}" for letter in "abcdef"]
    held = steer([MESSAGE], *long, *["Done."] * 4, tasks=("Work", None, "Hi"), context=fixed + 7000, think="none")
    own, *_, later = held.of(Compacted)
    assert MESSAGE in own.summary and f"User: {MESSAGE}" in later.recap
    assert all(MESSAGE in prompt for prompt in held.prompts[1:]) and words.STEERED not in held.prompts[-1]


def test_a_message_is_treated_as_a_task_is(steer, in_process):
    secret = "ghp_" + "a1B2c3D4e5F6" * 3
    (in_process.project / "notes.txt").write_text("Bananas are bent.\n")
    (skill := in_process.project / ".inhouse/skills/tidy").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\ndescription: Tidy up.\n---\nSweep $ARGUMENTS.")
    set_hook(in_process, "tee -a seen | grep -c forbidden >/dev/null && exit 2; echo From the hook")
    messages = [
        f"Put {secret} in notes.txt",
        "This is forbidden",
        "/tidy the floor",
        "/tidi",
        "Remember that I like figs.",
    ]
    held = steer(messages, LOOK, "Noted.")
    added = held.prompts[1].removeprefix(held.prompts[0])
    assert all(text in added for text in ("Put [secret:", "Bananas are", "From the hook", "Sweep the floor", "/tidi"))
    assert "forbidden" not in added and [event.result for event in held.of(Hooked)].count("blocked") == 1
    assert secret not in added + in_process.logs[0].read_text() + (in_process.user / ".claude/seen").read_text()
    assert secret in next(in_process.paths.sessions.glob("*.secrets.json")).read_text()
    assert "figs" in in_process("memory", "list").out and not held.waiting


def test_a_message_that_is_blocked_does_not_keep_the_turn_going(steer, in_process):
    set_hook(in_process, "! grep -q forbidden || exit 2")
    held = steer(["This is forbidden"], "Hello.", at=Replied)
    assert (held.of(Finished)[0].outcome, held.of(Steered), held.waiting) == ("done", [], [])


def test_a_sub_agent_does_not_take_its_parents_messages(steer):
    held = steer([MESSAGE], call("task", agent="explore", prompt="Look"), "Seen.", "Voilà.", at=Nested)
    assert [MESSAGE in prompt for prompt in held.prompts] == [False, False, True]


def test_a_message_during_attempts_side_by_side_goes_to_the_one_that_is_kept(steer, endpoint):  # noqa: F811
    endpoint.scripts = [["echo 1 > a"], ["echo 2 > a"]]
    flags = {"endpoint": endpoint.url, "model": "model", "slots": 2, "attempts": 2}
    held = steer([MESSAGE], at=Nested, check="test -f a", **flags)
    kinds = [type(event) for event in held.events if isinstance(event, AttemptStarted | Steered | Replied)]
    assert held.of(AttemptStarted)[0].kept_from and kinds[-3:] == [Replied, Steered, Replied]
    assert held.of(Finished)[0].outcome == "done"


def test_the_model_is_held_to_what_a_message_asks_for(steer, in_process):
    in_process.answers_aside({"goal": "change_files"}, {"status": "done"})
    write = call("write", path="a", content="a")
    held = steer(["Now create a"], "Hello.", "Sure.", write, "Done.", at=Replied, tasks=("Hi",))
    assert "Then I added: Now create a" in in_process.asides[0] and words.NOTHING_CHANGED in held.prompts[2]


@pytest.mark.parametrize(("message", "outcome"), [("Update the tests.", "done"), ("Hurry.", "check_failed")])
def test_a_message_can_permit_a_change_to_the_tests(steer, in_process, message, outcome):
    (in_process.project / "test_a.sh").write_text("test 1 = 2\n")
    edit = call("edit", path="test_a.sh", old="2", new="1")
    tasks = ("Make the tests pass",)
    held = steer([message], edit, "Done.", "Done.", tasks=tasks, check="sh test_a.sh")
    assert held.of(Finished)[0].outcome == outcome


@pytest.mark.small_model
def test_a_message_waits_for_the_next_turn_if_the_model_has_no_tools(steer, in_process):
    (in_process.project / "a.txt").write_text("one\n")
    held = steer([MESSAGE], "One.", at=Replied, tasks=("What does a.txt say?",))
    assert held.waiting == [MESSAGE] and held.of(Finished)[0].outcome == "done"
