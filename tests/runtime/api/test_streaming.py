"""What a client is sent during a silence, and while a long call is written."""

import asyncio
import json

import pytest

from inhouse.runtime.api import delivery
from inhouse.runtime.api.formats.anthropic_output import MessageWriter
from inhouse.runtime.api.formats.ollama.output import LineDelivery, OllamaWriter
from inhouse.runtime.api.formats.openai_chat import ChatWriter, OpenAiBody
from inhouse.runtime.api.formats.openai_responses_output import ResponseWriter
from inhouse.serving.chat import ContextFull, Delta, Message, Reply, Usage
from tests.runtime.api.served import HELLO
from tests.scripted import Scripted, call

STRING = {"type": "string"}
SCHEMA = {"type": "object", "properties": {"path": STRING, "content": STRING}, "required": ["path", "content"]}
CHECKED_AFTERWARDS = SCHEMA | {"properties": {"path": STRING, "content": STRING | {"pattern": "(?=line)"}}}
ARGUMENTS = {"path": "a.py", "content": 'line "é😀"\\\n' * 60}
WRITE = call("write", **ARGUMENTS)


def tools(schema=SCHEMA):
    return [{"type": "function", "function": {"name": "write", "parameters": schema}}]


def events_of(text):
    lines = [line.removeprefix("data: ") for line in text.splitlines()]
    return [json.loads(line) for line in lines if line.startswith("{")]


def delivered(monkeypatch, kind, writer, wait_for, ending):
    """Return the events of a reply that is silent, but for hidden thoughts, until `wait_for` has been sent twice."""
    monkeypatch.setattr(delivery, "KEEP_ALIVE_SECONDS", 0.001)
    sent = []

    async def stream():
        while "".join(sent).count(wait_for) < 2:
            if isinstance(writer, MessageWriter):
                yield Delta("Hm.", thinking=True)
            await asyncio.sleep(0)
        if isinstance(ending, Exception):
            raise ending
        yield ending

    async def send(message):
        sent.append(message.get("body", b"").decode())

    asyncio.run(asyncio.wait_for(kind(stream(), writer, True)({"path": "/"}, asyncio.Future, send), 30))
    return events_of("".join(sent))


@pytest.mark.parametrize(
    ("kind", "writer", "sign"),
    [
        (delivery.Delivery, ChatWriter("m", OpenAiBody(model="m")), '"delta": {"content": ""}'),
        (delivery.Delivery, MessageWriter("m", shows_thinking=False), '{"type": "text_delta", "text": ""}'),
        (delivery.Delivery, ResponseWriter({}, {}), '"type": "response.in_progress"'),
        (LineDelivery, OllamaWriter("m"), '"done": false'),
    ],
)
def test_a_silence_is_filled_with_events_that_add_nothing(monkeypatch, kind, writer, sign):
    events = delivered(monkeypatch, kind, writer, sign, Reply(Message("assistant"), Usage()))
    assert json.dumps(events).count(sign) >= 2


def test_a_full_context_keeps_its_code_once_a_stream_has_begun(monkeypatch):
    *_, last = delivered(monkeypatch, delivery.Delivery, ResponseWriter({}, {}), "in_progress", ContextFull("Full."))
    assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", "context_length_exceeded")


def test_a_long_call_streams_before_it_is_finished(served):
    served.script(Scripted(WRITE[:-40], then="hang"))
    asked = {"model": served.model, "messages": HELLO, "tools": tools(), "stream": True}
    with served.openai.chat.completions.create(**asked) as stream:
        first = next(calls[0] for chunk in stream if (calls := chunk.choices[0].delta.tool_calls))
    assert (first.function.name, first.function.arguments.startswith('{"path": "a.py", "content": "line')) == (
        "write",
        True,
    )


@pytest.mark.parametrize(("schema", "is_streamed"), [(SCHEMA, True), (CHECKED_AFTERWARDS, False)])
def test_the_pieces_of_a_call_add_up_and_come_early_only_if_the_grammar_guarantees_it(served, schema, is_streamed):
    served.script(call("write", path="b.py", content="line") + WRITE)
    with served.openai.chat.completions.stream(model=served.model, messages=HELLO, tools=tools(schema)) as stream:
        pieces = [event for event in stream if event.type == "tool_calls.function.arguments.delta"]
        calls = stream.get_final_completion().choices[0].message.tool_calls
    assert [json.loads(each.function.arguments) for each in calls] == [{"path": "b.py", "content": "line"}, ARGUMENTS]
    assert (len(pieces) > 2) == is_streamed


def test_a_long_call_through_anthropic_s_client(served):
    served.script(f"Writing. {WRITE}")
    asked = {"model": served.model, "messages": HELLO, "tools": [{"name": "write", "input_schema": SCHEMA}]}
    with served.anthropic.messages.stream(max_tokens=2000, **asked) as stream:
        assert len([event for event in stream if event.type == "input_json"]) > 2
        text, use = stream.get_final_message().content
    assert (text.text, use.input) == ("Writing.", ARGUMENTS)


def test_a_long_freeform_call_streams_as_plain_text(served):
    served.script(call("patch", input=ARGUMENTS["content"]))
    events = events_of(
        served.post("responses", input="Go.", tools=[{"type": "custom", "name": "patch"}], stream=True).text
    )
    pieces = [event["delta"] for event in events if event["type"] == "response.custom_tool_call_input.delta"]
    assert (len(pieces) > 2, "".join(pieces)) == (True, ARGUMENTS["content"])
    assert events[-1]["response"]["output"][0]["input"] == ARGUMENTS["content"]


def test_a_streamed_call_that_is_cut_off_is_never_finished(served):
    served.script(WRITE, WRITE)
    choices = [event["choices"][0] for event in events_of(served.chat(tools=tools(), max_tokens=900, stream=True).text)]
    sent = "".join(
        each["function"]["arguments"] for choice in choices for each in choice["delta"].get("tool_calls", ())
    )
    assert (choices[-1]["finish_reason"], bool(sent)) == ("length", True)
    with pytest.raises(json.JSONDecodeError):
        json.loads(sent)
    offered = [{"type": "function", "name": "write", "parameters": SCHEMA}]
    events = events_of(served.post("responses", input="Go.", tools=offered, max_output_tokens=900, stream=True).text)
    assert not [event for event in events if event["type"].endswith(".done")]
    assert (events[-1]["type"], events[-1]["response"]["output"]) == ("response.incomplete", [])


def test_a_stream_fails_if_the_model_takes_back_a_call_that_was_sent(served):
    week = {"type": "object", "properties": {"days": {"type": "integer", "multipleOf": 7}}}
    offered = [*tools(), {"type": "function", "function": {"name": "wait", "parameters": week}}]
    served.script(WRITE + call("wait", days=8), call("wait", days=7))
    *_, last = events_of(served.chat(tools=offered, stream=True).text)
    assert "did not finish the call" in last["error"]["message"]


def test_half_a_call_is_not_done_when_an_answer_takes_its_place(served):
    week = {"type": "object", "properties": {"days": {"type": "integer", "multipleOf": 7}}}
    offered = [{"type": "custom", "name": "patch"}, {"type": "function", "name": "wait", "parameters": week}]
    served.script(call("patch", input=ARGUMENTS["content"]) + call("wait", days=8), "{}")
    form = {"format": {"type": "json_object"}}
    events = events_of(served.post("responses", input="Go.", tools=offered, text=form, stream=True).text)
    kinds = [event["type"].removeprefix("response.") for event in events]
    assert ("custom_tool_call_input.delta" in kinds, "output_item.done" in kinds, kinds[-1]) == (True, False, "failed")
