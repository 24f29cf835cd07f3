"""Real chat templates: the call that one writes is allowed by its dialect's grammar, and read back equal."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from inhouse.serving.chat import Call, Message, Tool
from inhouse.serving.dialects import dialect_of, grammar, hermes, qwen_xml, smollm2
from inhouse.serving.reply_stream import ReplyStream
from inhouse.serving.template import ChatTemplate
from tests.serving.examples import INTEGER, READ, READ_A, SEEDED, STOP, STRING, WRITE, record
from tests.serving.grammar_judge import accepts

DIALECTS = {
    "SmolLM2": smollm2,
    "Qwen-Qwen2.5-7B-Instruct": hermes,
    "Qwen-Qwen3-0.6B": hermes,
    "NousResearch-Hermes-2-Pro-Llama-3-8B-tool_use": hermes,
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": hermes,
    "Qwen3-Coder": qwen_xml,
    "Qwen3.5-4B": qwen_xml,
}
PROPERTIES = {
    "flag": {"type": "boolean"},
    "ratio": {"type": "number"},
    "names": {"type": "array", "items": STRING},
    "options": {"type": "object"},
    "mode": STRING | {"enum": ["fast", "1"]},
    "note": {"anyOf": [STRING, {"type": "null"}]},
    "size": {"type": ["integer", "string"]},
    "level": {"enum": ["low", 2, None]},
    "colour": {"$ref": "#/$defs/colour"},
    "anything": {},
}
TUNE = Tool("tune", "Every kind of argument.", record(PROPERTIES) | {"$defs": {"colour": {"enum": ["red", "blue"]}}})
TOOLS = (READ, WRITE, STOP, TUNE)
CALLS = [
    [Call("read", {"line": 3, "path": "123"})],
    [Call("stop", {})],
    [READ_A, Call("write", {"path": "null", "content": ""})],
    [Call("tune", {"flag": True, "ratio": -0.5, "names": ["é", "</tool_call>"], "options": {"a": [None, False]}})],
    [Call("tune", {"mode": "1", "note": "plain words", "size": "10 MB", "level": "low", "colour": "red"})],
    [Call("tune", {"note": None, "size": 10, "level": 2, "anything": {"a": 1}})],
    [Call("tune", {"note": "12", "size": '"quoted"', "level": None, "anything": "words"})],
]
AWKWARD = ["<tool_call>", "</tool_call>", "<think>", "</think>", "</function>", "\n</param", "\n", " ", '"', "\\", "😀"]


def written(template, calls):
    """What the template takes the model to have written for `calls`, from the first opener to the last closer."""
    dialect = dialect_of(template)
    messages = [Message("user", "MY TASK"), Message("assistant", calls=tuple(calls))]
    reply = "".join(template.whole(*dialect.present(messages, TOOLS))).partition("MY TASK")[2]
    return reply[reply.index("<tool_call>") : reply.rindex("<|im_end|>")]


@pytest.fixture(scope="module", params=DIALECTS)
def template_and_dialect(request, model_with):
    return ChatTemplate(model_with(request.param)), DIALECTS[request.param]


def test_the_dialect_is_told_from_the_template(template_and_dialect):
    template, dialect = template_and_dialect
    assert dialect_of(template) is dialect


@pytest.mark.parametrize("name", ["SmolLM2", "google-gemma-2-2b-it", "microsoft-Phi-3.5-mini-instruct"])
def test_a_template_that_knows_no_tools_is_shown_tools_calls_and_results(model_with, name):
    template = ChatTemplate(model_with(name))
    messages = [
        Message("system", "RULES"),
        Message("user", "TASK"),
        Message("assistant", calls=(READ_A,)),
        Message("tool", "RESULT", call_id=READ_A.id),
        Message("user", "NOTICE"),
    ]
    prompt = "".join(template.whole(*dialect_of(template).present(messages, [READ])))
    assert [
        part for part in ("RULES", READ.description, "TASK", "a.py", "RESULT", "NOTICE") if part not in prompt
    ] == []


def test_calls_of_every_shape_make_the_round_trip(template_and_dialect):
    template, dialect = template_and_dialect
    rules = grammar(dialect, TOOLS, True, True)
    for calls in CALLS:
        text = written(template, calls)
        assert accepts(rules, text), text
        assert dialect.parse(text, TOOLS) == calls


@SEEDED
@given(st.lists(st.sampled_from(AWKWARD) | st.text(max_size=3), max_size=6).map("".join), st.integers(1, 15))
@example("\n\n  indented\r\n\n", 1)
def test_any_content_makes_the_round_trip_however_the_stream_is_cut(template_and_dialect, content, size):
    template, dialect = template_and_dialect
    calls = [Call("write", {"path": "a.py", "content": content})]
    text, stream = written(template, calls), ReplyStream(dialect.MARKS, thinking=False)
    assert accepts(grammar(dialect, [WRITE], False, True), text)
    reply = f"Writing <it>.\n{text}"
    shown = [delta.text for at in range(0, len(reply), size) for delta in stream.feed(reply[at : at + size])]
    assert ("".join(shown), dialect.parse(stream.calls, TOOLS)) == ("Writing <it>.\n", calls)


@pytest.mark.parametrize(
    "calls",
    [
        pytest.param([Call("erase", {"path": "a.py"})], id="unknown tool"),
        pytest.param([Call("read", {"line": 1})], id="missing argument"),
        pytest.param([Call("read", {"path": "a.py", "content": "x"})], id="another tool's argument"),
        pytest.param([Call("read", {"path": "a.py", "line": "one"})], id="wrong type"),
        pytest.param([Call("read", {"path": "a.py", "line": None})], id="null for a number"),
        pytest.param([Call("tune", {"colour": "green"})], id="not a choice"),
        pytest.param([READ_A, READ_A], id="two where one is allowed"),
    ],
)
def test_the_grammar_forbids_a_wrong_call(template_and_dialect, calls):
    template, dialect = template_and_dialect
    assert not accepts(grammar(dialect, TOOLS, False, True), written(template, calls))


def test_no_part_of_a_call_is_read_as_a_whole_one(template_and_dialect):
    template, dialect = template_and_dialect
    text = written(template, [READ_A])
    for part in [text + " and so on", *(text[:size] for size in range(1, len(text)))]:
        with pytest.raises(ValueError):
            dialect.parse(part, TOOLS)


def test_smollm2_may_decline_with_an_empty_list_unless_it_must_call():
    nothing = "<tool_call>[]</tool_call>"
    assert [accepts(grammar(smollm2, TOOLS, True, must), nothing) for must in (False, True)] == [True, False]
    assert smollm2.parse(nothing, TOOLS) == []


@pytest.mark.parametrize("dialect", [smollm2, hermes, qwen_xml])
@pytest.mark.parametrize(
    "schema", [{"$ref": "#/properties/a"}, {"anyOf": [INTEGER, {"$ref": "#/properties/a"}]}, {"$ref": "#/nowhere"}]
)
def test_a_tool_with_a_senseless_reference_does_not_spoil_the_grammar(dialect, schema):
    rules = grammar(dialect, [Tool("odd", "", record({"a": schema})), STOP], False, True)
    call = '{"name": "stop", "arguments": {}}'
    body = {smollm2: f"[{call}]", hermes: call, qwen_xml: "\n<function=stop>\n</function>\n"}[dialect]
    assert accepts(rules, f"<tool_call>{body}</tool_call>")
