"""The budget for thinking, and thoughts that go astray, with real templates and scripted replies."""

import asyncio
import itertools
from dataclasses import replace
from types import SimpleNamespace

import pytest

from inhouse.serving.chat import Message, Request
from inhouse.serving.generation import decoding
from inhouse.serving.generation.thinking import budget, with_room_to_think
from inhouse.serving.generation.validation import CUT_OFF
from tests.serving.examples import INTEGER, READ_A
from tests.serving.families import FAMILIES, TASK, THINKERS, Chat, continued

every_thinker = pytest.mark.parametrize("name", THINKERS)


@pytest.fixture
def family(name):
    return FAMILIES[name]


@pytest.fixture
def chat(model_with, name):
    return Chat(model_with(name))


def bare(text):
    return text.replace("\n", "")


@pytest.mark.parametrize(
    ("asked", "limit", "tokens"),
    [
        ({}, 30_000, 4096),
        ({"effort": "none"}, 30_000, 0),
        ({"effort": "low"}, 30_000, 1024),
        ({"effort": "high"}, 30_000, 16384),
        ({"effort": "none", "thinking_tokens": 700}, 30_000, 700),
        ({}, 4096, 3072),
        ({}, 100, 50),
    ],
)
def test_the_budget_follows_the_effort_and_leaves_room_for_an_answer(asked, limit, tokens):
    assert budget(Request((), **asked), limit) == tokens


@pytest.mark.parametrize(
    ("effort", "answer", "room", "tokens"),
    [
        ("high", 8192, 200_000, 65536),
        ("medium", 8192, 20_000, 11808),
        ("high", 65536, 6000, 3000),
        ("none", 99, 999, 0),
    ],
)
def test_an_agents_thought_comes_on_top_of_its_answer(effort, answer, room, tokens):
    request = with_room_to_think(Request((), effort=effort, max_tokens=answer, is_paced=True))
    assert budget(request, min(room, request.max_tokens)) == tokens


@pytest.mark.parametrize("name", THINKERS[:1])
@pytest.mark.parametrize(("seconds_each", "least", "most"), [(5, 110, 128), (0.1, 280, 305)])
def test_a_slow_model_thinks_fewer_tokens(chat, family, monkeypatch, seconds_each, least, most):
    ticks = itertools.count(1, seconds_each)
    monkeypatch.setattr(decoding, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    request = replace(TASK, effort="low", is_paced=True, max_tokens=200)
    reply = chat.ask(request, family.thought("m" * 900) + family.call, family.call)
    assert least <= len(reply.message.reasoning) <= most
    assert reply.message.calls == (READ_A,)


@every_thinker
def test_thinking_is_kept_apart_whoever_opens_it(chat, family):
    reply = chat.ask(TASK, family.thought() + family.answer + "Done.")
    assert reply.message == Message("assistant", "Done.", reasoning="I should look.")


@every_thinker
@pytest.mark.parametrize("must_call", [False, True])
def test_a_thought_is_closed_at_its_budget_and_the_reply_goes_on(chat, family, must_call):
    request = replace(TASK, thinking_tokens=40, must_call=must_call)
    reply = chat.ask(request, family.thought("m" * 500) + family.call, family.call)
    thought = reply.message.reasoning
    assert 25 <= len(thought) <= 40
    assert (reply.message.calls, bare(chat.resumed_after)) == ((READ_A,), bare(family.thought(thought)))
    assert reply.usage.generated == chat.engine.sent
    assert reply.usage.new == len(chat.engine.prompts[0])
    assert chat.allows(family.answer + "Done.") == [not must_call]

    seen = chat.engine.prompts[-1] + asyncio.run(chat.engine.tokenize([family.call]))
    result = Message("tool", "RESULT", call_id=reply.message.calls[0].id)
    assert chat.prompt(continued(request, reply.message, result))[: len(seen)] == seen


@every_thinker
def test_only_a_thought_that_is_over_its_budget_gets_the_makers_last_words(model_with, name, family):
    chat = Chat(model_with(name), out_of_time="Time is up.")
    reply = chat.ask(replace(TASK, thinking_tokens=40), family.thought("m" * 500) + family.call, family.call)
    assert (reply.message.reasoning.lstrip("m"), reply.message.calls) == ("\n\nTime is up.", (READ_A,))
    assert bare(chat.resumed_after) == bare(family.thought(reply.message.reasoning))
    assert chat.ask(TASK, family.thought() + family.answer + "Done.").message.reasoning == "I should look."


@every_thinker
def test_a_schema_still_holds_after_a_thought_that_was_closed(chat, family):
    request = Request(TASK.messages, schema=INTEGER, thinking_tokens=40)
    reply = chat.ask(request, family.thought("m" * 500) + family.answer + "1", family.answer + "42")
    assert (reply.message.text, chat.allows(family.answer + "Many.")) == ("42", [False])


@every_thinker
@pytest.mark.parametrize("asked", [{"effort": "none"}, {"thinking_tokens": 0}])
def test_a_model_that_is_not_to_think_is_not_left_inside_a_thought(chat, family, asked):
    assert chat.ask(replace(TASK, **asked), family.answer + "Done.").message == Message("assistant", "Done.")


@pytest.mark.parametrize("name", [name for name in THINKERS if FAMILIES[name].think])
def test_a_thought_that_was_not_wanted_is_closed_at_once(chat, family):
    reply = chat.ask(replace(TASK, effort="none"), family.thought(), family.answer + "Done.")
    assert (reply.message, bare(chat.resumed_after)) == (Message("assistant", "Done."), bare(family.thought("")))


@pytest.mark.parametrize(
    ("name", "effort", "told"),
    [
        ("openai-gpt-oss-120b", "high", "Reasoning: high"),
        ("openai-gpt-oss-120b", "none", "Reasoning: low"),
        ("Qwen3.5-4B", "none", "assistant\n<think>\n\n</think>\n\n"),
        ("google-gemma-4-31B-it", "low", "<|think|>"),
    ],
)
def test_the_template_is_told_the_effort(chat, effort, told):
    assert told in "".join(chat.prompt(replace(TASK, effort=effort)))


@every_thinker
def test_a_call_inside_the_thought_is_taken_back_and_decoded_after_it(chat, family):
    early = family.call.removeprefix(family.header).replace("a.py", "b.py")
    reply = chat.ask(TASK, f"{family.think}Look.\n{early}", family.call)
    assert reply.message == Message("assistant", calls=(READ_A,), reasoning="Look.")
    assert bare(chat.resumed_after) == bare(family.thought("Look."))
    assert "Look.\n\n" not in chat.resumed_after


@every_thinker
def test_a_turn_that_ends_in_mid_thought_is_closed_and_goes_on(chat, family):
    reply = chat.ask(TASK, family.think + "It is done, I think", family.call)
    assert reply.message == Message("assistant", calls=(READ_A,), reasoning="It is done, I think")
    assert bare(chat.resumed_after) == bare(family.thought("It is done, I think"))


@every_thinker
def test_a_thought_with_no_answer_is_followed_by_a_pass_that_cannot_be_empty(chat, family):
    reply = chat.ask(TASK, family.thought() + "\n", family.answer + "Done.")
    assert reply.message == Message("assistant", "Done.", reasoning="I should look.")
    assert bare(chat.resumed_after) == bare(family.thought())
    assert chat.allows("", "\n", family.answer, family.call) == [False, False, False, True]


@pytest.mark.parametrize("name", [name for name in THINKERS if FAMILIES[name].think])
def test_a_model_that_thinks_anew_is_made_to_answer(chat, family):
    long = family.thought("m" * 500)
    reply = chat.ask(replace(TASK, thinking_tokens=40), long, long, family.answer + "Done.")
    assert (reply.message.text, chat.allows(long + family.answer + "Done.")) == ("Done.", [False])


@pytest.mark.parametrize("name", ["Qwen3.5-4B"])
def test_all_passes_share_the_token_limit(chat):
    reply = chat.ask(replace(TASK, max_tokens=60), "m" * 500, "w" * 500)
    assert (reply.message.reasoning, reply.message.text, reply.fault) == ("m" * 30, "w" * 30, CUT_OFF)
    assert reply.usage.generated == 60
