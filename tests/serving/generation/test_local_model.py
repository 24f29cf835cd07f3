"""A local model with real templates and scripted replies: its prompts, and what a request can ask of the reply."""

import asyncio
import re
from dataclasses import replace

import pytest

from inhouse.serving.chat import Call, ContextFull, Message, Request
from inhouse.serving.generation.validation import CUT_OFF
from inhouse.serving.templates.template import Unrenderable
from tests.serving.examples import INTEGER, READ, READ_A, WRITE, record
from tests.serving.families import BREAK, FAMILIES, HERMES, OBJECT, TASK, XML, Chat, continued

every_family = pytest.mark.parametrize("name", FAMILIES)


@pytest.fixture
def name():
    return "Qwen-Qwen3-0.6B"


@pytest.fixture
def chat(model_with, name):
    return Chat(model_with(name))


@every_family
def test_the_prompt_only_grows_and_keeps_the_models_own_tokens(chat, name):
    family, request, seen, news = FAMILIES[name], TASK, [], []
    call, words = family.thought() + family.call, family.thought() + family.answer + "So far so good."
    for step, written in enumerate([call, call, words, call, words]):
        reply = chat.ask(request, *family.passes(written))
        assert (reply.message.calls, reply.fault) == ((READ_A,) if written == call else (), "")
        prompt = chat.engine.prompts[-1]
        assert prompt[: len(seen)] == seen
        if seen:
            new = "".join(prompt[len(seen) :])
            assert re.findall(r"TASK|RULES|RESULT \d|NOTICE \d", new) == [message.text for message in news]
            assert "".join(Chat(chat.file).prompt(request)).endswith(new.rpartition(news[-1].text)[2][-15:])
        seen = prompt + asyncio.run(chat.engine.tokenize([written]))
        news = [Message("tool", f"RESULT {step}", call_id=call.id) for call in reply.message.calls]
        news += [Message("system" if step == 1 else "user", f"NOTICE {step}")] * (step > 0)
        request = continued(request, reply.message, *news)


@pytest.mark.parametrize(
    ("name", "between"),
    [
        ("Qwen3.5-4B", "<|im_end|>\n<|im_start|>user\n<tool_response>\nRESULT"),
        ("GLM-4.7-Flash", "<|observation|><tool_response>RESULT"),
        ("google-gemma-4-31B-it", '<|tool_response>response:read{value:<|"|>RESULT'),
        ("openai-gpt-oss-120b", '<|call|><|start|>functions.read to=assistant<|channel|>commentary<|message|>"RESULT'),
        ("Mistral-Small-3.2-24B-Instruct-2506", "<|im_end|>[TOOL_RESULTS]a1b2c3d4e[TOOL_CONTENT]RESULT"),
        ("mistralai-Mistral-Nemo-Instruct-2407", '<|im_end|>[TOOL_RESULTS]{"content": RESULT'),
    ],
)
def test_a_result_follows_the_call_as_the_template_has_it(chat, name, between):
    family = FAMILIES[name]
    message = chat.ask(TASK, family.thought() + family.call).message
    prompt = chat.prompt(continued(TASK, message, Message("tool", "RESULT", call_id=message.calls[0].id)))
    assert family.call + between in "".join(prompt)


@pytest.mark.parametrize("name", ["Mistral-Small-3.2-24B-Instruct-2506"])
def test_a_model_that_repeats_its_ids_gives_calls_with_new_ones(chat, name):
    first, second = chat.ask(TASK, FAMILIES[name].call * 2).message.calls
    assert first.id != second.id


@every_family
def test_added_tokens_in_content_stay_text(model_with, name):
    file, family = model_with(name), FAMILIES[name]

    def prompts(content):
        chat, call = Chat(file), Call("write", {"path": "a.py", "content": content}, "a1b2c3d4e")
        history = (
            Message("system", content),
            Message("user", content),
            Message("assistant", content, (call,), reasoning=content),
            Message("tool", content, call_id=call.id),
        )
        request = Request(history, (replace(READ, description=content), WRITE))
        first, message = chat.prompt(request), chat.ask(request, *family.passes(family.thought() + family.call)).message
        second = chat.prompt(continued(request, message, Message("tool", content, call_id=message.calls[0].id)))
        return first + second

    content = "".join(file.added_tokens)
    plain, loaded = prompts("PLAIN"), prompts(content)
    assert "".join(loaded) == "".join(plain).replace("PLAIN", content)
    assert [token for token in loaded if len(token) > 1] == [token for token in plain if len(token) > 1]


@every_family
def test_leading_system_messages_are_merged_and_later_ones_stay_in_place_as_the_users(chat):
    def prompt(*messages):
        return chat.prompt(Request(tuple(Message(*message) for message in messages), (READ,)))

    talk = ("user", "TASK"), ("assistant", "WORDS")
    given = prompt(("system", "ONE"), ("system", "TWO"), *talk, ("system", "LATER"))
    assert given == prompt(("system", "ONE\n\nTWO"), *talk, ("user", "LATER"))
    assert re.search("ONE\n\nTWO.*TASK.*WORDS.*LATER", "".join(given), re.DOTALL)


def test_a_changed_history_is_rendered_afresh(chat):
    reply = chat.ask(TASK, HERMES)
    prompt = chat.prompt(Request((Message("user", "OTHER"), reply.message, Message("tool", "RESULT")), TASK.tools))
    assert re.findall("OTHER|TASK", "".join(prompt)) == ["OTHER"]


def test_conversations_that_take_turns_each_keep_their_tokens(chat):
    requests = [continued(TASK, Message("user", text)) for text in ("ONE", "TWO")]
    replies = [chat.ask(request, HERMES) for request in requests]
    for request, reply in zip(requests, replies, strict=True):
        assert HERMES in "".join(chat.prompt(continued(request, reply.message, Message("tool", "RESULT"))))


@pytest.mark.parametrize("messages", [(), (Message("user", "TASK"), Message("tool", "RESULT"))])
@pytest.mark.parametrize("name", ["openai-gpt-oss-120b"])
def test_messages_that_the_template_refuses_are_unrenderable_and_the_next_are_served(chat, messages):
    with pytest.raises(Unrenderable, match=r"no messages|no previous assistant message"):
        chat.ask(Request(messages))
    assert chat.ask(TASK, "<|channel|>final<|message|>Done.").message.text == "Done."


@every_family
def test_a_call_that_is_demanded_may_follow_a_thought_and_nothing_else(chat, name):
    family = FAMILIES[name]
    reply = chat.ask(replace(TASK, must_call=True), family.thought() + family.call)
    assert reply.message.calls == (READ_A,)
    assert chat.allows(family.thought(), family.thought() + family.answer + "No.") == [False, False]


@every_family
@pytest.mark.parametrize("must_call", [False, True])
def test_narrowing_the_tools_changes_the_grammar_and_not_the_prompt(chat, name, must_call):
    family = FAMILIES[name]
    written = family.thought() + family.call
    only = replace(TASK, allowed=(READ,), must_call=must_call)
    assert chat.prompt(only) == chat.prompt(TASK)
    chat.ask(
        replace(only, tools=(READ, replace(READ, name="open"))), *([written] if must_call else family.passes(written))
    )
    assert chat.allows(written.replace("read", "open")) == [False]


@every_family
def test_with_no_tool_allowed_the_model_can_only_answer(chat, name):
    family = FAMILIES[name]
    start = family.thought() + family.answer
    assert chat.ask(replace(TASK, allowed=()), start + "Now a < b.").message.text == "Now a < b."
    assert chat.allows(family.thought() + family.call, start + OBJECT) == [False, False]
    assert chat.allows(f"{start}So {family.call}") == [family.is_bare]  # Within a line, a bare call is only words.


@pytest.mark.parametrize("name", [name for name in FAMILIES if not re.search("gpt-oss|Llama", name)])
def test_several_calls_come_only_if_parallel_calls_are_wanted(chat, name):
    family = FAMILIES[name]
    two, listed = re.subn(r"\[(\{.*\})\]", r"[\1, \1]", family.call)
    enclosed = re.fullmatch(r"(<[^<]*calls[^<]*>)(.*)(<[^<]*>)", family.call)
    if enclosed:
        two = enclosed[1] + enclosed[2] * 2 + enclosed[3]
    two = family.thought() + (two if listed or enclosed else family.call * 2)
    assert chat.ask(TASK, two).message.calls == (READ_A, READ_A)
    chat.ask(replace(TASK, parallel_calls=False), family.thought() + family.call)
    assert chat.allows(two) == [False]


@every_family
def test_a_schema_holds_the_text_after_the_thought_and_leaves_room_for_a_call(chat, name):
    family = FAMILIES[name]
    start, text = family.thought() + family.answer, '{"n": 1, "note": "<tool_call> [TOOL_CALLS] </think> END"}'
    request = replace(TASK, schema=record({"n": INTEGER, "note": {"type": "string"}}, "n"), stop=("END",))
    reply = chat.ask(request, start + text)
    assert (reply.message.text, reply.message.calls, reply.fault) == (text, (), "")
    assert chat.allows(start + '{"n": "1"}', start + "One.", family.thought() + family.call) == [False, False, True]


@every_family
def test_a_stop_string_ends_the_text_and_the_engine_but_no_thought_or_call(chat, name):
    family, request = FAMILIES[name], replace(TASK, stop=("never", "a.py"))
    thought = family.thought("Look at a.py.")
    reply = chat.ask(request, thought + family.answer + "It is in a.py" + ", and so on" * 50)
    assert (reply.message.text, reply.stopped_at, reply.fault) == ("It is in", "a.py", "")
    assert chat.engine.sent < 100
    reply = chat.ask(request, *family.passes(thought + family.call))
    assert (reply.message.calls, reply.stopped_at) == ((READ_A,), "")


@pytest.mark.parametrize(("written", "text"), [("\n\n    return 1\n", "    return 1"), (" Yes. ", "Yes.")])
def test_text_loses_the_blanks_around_it_but_not_its_indent(chat, written, text):
    assert chat.ask(TASK, written).message.text == text


def test_a_block_of_code_is_all_that_a_request_for_one_allows(chat):
    good = ("```sh\n`id` ``\n```", "```sh\nid\n``")
    bad = ("Here:\n```sh\nid\n```", "```sh\nid\n```\nMore:\n```", "```sh\nid\n``\nMore:\n```", "```sh\nid")
    assert chat.ask(Request(TASK.messages, code_block="sh"), good[0]).message.text == good[0]
    assert chat.allows(*good, *bad) == [True] * len(good) + [False] * len(bad)


@every_family
def test_a_call_cut_off_by_the_limit_is_neither_passed_on_nor_kept(chat, name):
    family = FAMILIES[name]
    written = family.thought("Go.") + family.call.replace("a.py", "a" * 500)
    reply = chat.ask(replace(TASK, max_tokens=300), *[written] * (1 + family.is_bare))
    assert (reply.fault, reply.message.calls, reply.message.text) == (CUT_OFF, (), "")
    assert "aaa" not in "".join(chat.prompt(continued(TASK, reply.message, Message("user", reply.fault))))


@pytest.mark.parametrize("name", ["Qwen3-Coder"])
def test_a_token_that_breaks_the_grammar_is_taken_back_and_the_call_decoded_again(chat):
    reply = chat.ask(TASK, f"Let me look. <tool_call{BREAK}", XML)
    assert reply.message == Message("assistant", "Let me look.", (READ_A,))
    assert (chat.resumed_after, chat.allows("No.")) == ("Let me look. ", [False])


def test_a_prompt_that_fills_the_context_is_refused_and_never_cut(chat):
    with pytest.raises(ContextFull):
        chat.ask(Request((Message("user", "x" * chat.engine.context),)))
    assert chat.engine.prompts == []


def test_closing_a_reply_stops_the_engine(chat):
    async def first_word_only():
        stream = chat.model.reply(TASK)
        await anext(stream)
        was_running = chat.engine.running
        await stream.aclose()
        return was_running, chat.engine.running

    chat.engine.script = ["A long answer."]
    assert asyncio.run(first_word_only()) == (True, False)
