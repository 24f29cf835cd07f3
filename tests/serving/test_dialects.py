"""Real chat templates: the call that one writes is allowed by its dialect's grammar, and read back equal."""

import re

import jsonschema
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from inhouse.hardware.errors import Problem
from inhouse.serving.chat import Call, Message, Request, Tool
from inhouse.serving.dialects import dialect_of, grammar, smollm2
from inhouse.serving.generation.bare_calls import BareCalls
from inhouse.serving.generation.reply_stream import ReplyStream
from inhouse.serving.templates.template import ChatTemplate
from tests.serving.examples import INTEGER, READ, READ_A, STOP, STRING, record
from tests.serving.families import Chat
from tests.serving.grammar_judge import accepts, babble
from tests.serving.round_trip import PROPERTIES, TOOLS, TUNE, round_trip_faults, rules_of, takes_several, written

DIALECTS = {
    "SmolLM2": "<tool_call>",
    "Qwen-Qwen2.5-7B-Instruct": "<tool_call>",
    "Qwen-Qwen3-0.6B": "<tool_call>",
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": "<tool_call>",
    "Qwen3-Coder": "<tool_call>",
    "Qwen3.5-4B": "<tool_call>",
    "GLM-4.6": "<tool_call>",
    "GLM-4.7-Flash": "<tool_call>",
    "openai-gpt-oss-120b": " to=functions",
    "google-gemma-4-31B-it": "<|tool_call>",
    "Mistral-Small-3.2-24B-Instruct-2506": "[TOOL_CALLS]",
    "mistralai-Ministral-3-14B-Reasoning-2512": "[TOOL_CALLS]",
    "mistralai-Mistral-Nemo-Instruct-2407": "[TOOL_CALLS]",
    "meta-llama-Llama-3.1-8B-Instruct": "{",
    "deepseek-ai-DeepSeek-V4": "<\uff5cDSML\uff5ctool_calls>",
    "Kimi-K2-Instruct": "<|tool_calls_section_begin|>",
    "thinkingmachines-Inkling": "<|content_invoke_tool_json|>",
}
"""The opener of each template's dialect."""
UNUSABLE = {
    "MiniMaxAI-MiniMax-Music3-tts",
    "Zyphra-ZONOS3-Mini-tts",
    "hexgrad-Kokoro-82M-tts",
    "n4ze3m-tiny-voca-tts",
    "google-translategemma-4b-it",
    "fireworks-ai-llama-3-firefunction-v2",
}
"""Five are not for chat, and the last wants variables of its own."""
AWKWARD = [
    *("<tool_call>", "</tool_call>", "<think>", "</think>", "</function>", "\n</param", "</arg_", "<arg_key>"),
    *(
        "[TOOL_CALLS]",
        "[ARGS]",
        "<|message|>",
        "<tool_call|>",
        '<|"',
        " to=functions.",
        "\n",
        " ",
        '"',
        "\\",
        "}",
        "😀",
    ),
]
TEXT = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=3), max_size=6).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**12), 10**12) | st.floats(-1e30, 1e30) | TEXT,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.from_regex(r"[a-zé_ -]{1,4}", fullmatch=True), inner)
    ),
    max_leaves=4,
)


@pytest.fixture(scope="module", params=DIALECTS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def template_and_dialect(name, model_with):
    template = ChatTemplate(model_with(name))
    return template, dialect_of(template)


def test_the_dialect_is_told_from_the_template(name, template_and_dialect):
    _, dialect = template_and_dialect
    assert (dialect.MARKS.opener, dialect is smollm2) == (DIALECTS[name], name == "SmolLM2")


def test_calls_of_every_shape_make_the_round_trip(template_and_dialect):
    assert round_trip_faults(*template_and_dialect) == []


def test_every_template_in_the_tree_gets_a_dialect_and_loses_nothing_of_a_conversation(
    llama_source, model_with, subtests
):
    one, two = Call("read", {"path": "PATH1"}), Call("read", {"path": "PATH2"})
    messages = (
        Message("system", "RULES"),
        Message("user", "TASK"),
        Message("assistant", calls=(one, two), reasoning="Look."),
        Message("tool", "RESULT1", call_id=one.id),
        Message("tool", "RESULT2", call_id=two.id),
        Message("system", "NOTICE1"),
        Message("assistant", "WORDS"),
        Message("user", "NOTICE2"),
        Message("user", "NOTICE3"),
    )
    parts = ["RULES", READ.description, "TASK", "PATH1", "PATH2", *(message.text for message in messages[3:])]
    names = {path.stem for path in (llama_source / "models/templates").glob("*.jinja")}
    assert names > UNUSABLE
    for name in sorted(names - UNUSABLE):
        with subtests.test(name):
            prompt = "".join(Chat(model_with(name)).prompt(Request(messages, (READ,))))
            assert [part for part in parts if part not in prompt] == []
            template = ChatTemplate(model_with(name))
            if (dialect := dialect_of(template)) is not smollm2:
                assert round_trip_faults(template, dialect) == []


@pytest.mark.parametrize("name", ["google-translategemma-4b-it", "fireworks-ai-llama-3-firefunction-v2"])
def test_a_template_that_is_of_no_use_is_named(model_with, name):
    with pytest.raises(Problem, match=f"{name}.jinja cannot be used"):
        Chat(model_with(name)).prompt(Request((Message("user", "TASK"),)))


@settings(max_examples=25)
@given(TEXT, VALUES, st.lists(st.integers(1, 15), min_size=1, max_size=5))
@example("\n\n  indented\r\n\n", [], [1])
def test_any_content_makes_the_round_trip_however_the_stream_is_cut(template_and_dialect, content, value, sizes):
    template, dialect = template_and_dialect
    marks = dialect.MARKS
    before = "Writing <it>.\n"
    if marks.header:
        before = marks.header.of_answer + before + marks.header.after_answer
    for call in Call("write", {"path": "a.py", "content": content}), Call("tune", {"options": {"key": value}}):
        text, shown = written(template, dialect, [call]), ""
        stream = ReplyStream(marks, thinking=False, bare=BareCalls(marks, TOOLS))
        assert accepts(rules_of(dialect), text)
        reply = before + text
        for size in sizes * len(reply):
            shown, reply = shown + "".join(delta.text for delta in stream.feed(reply[:size])), reply[size:]
        assert (shown, stream.finish(), dialect.parse(stream.calls, TOOLS)) == ("Writing <it>.\n", [], [call])


def test_whatever_the_grammar_allows_is_read_as_a_valid_call(template_and_dialect):
    _, dialect = template_and_dialect
    inner = record({"level": {"enum": ["low", 2, None]}, "flag": {"type": "boolean"}}, "flag")
    items = {"type": "array", "items": INTEGER}
    tools = [Tool("set", "", record({"mode": {"enum": ["a", "b c"]}, "inner": inner, "items": items}, "inner")), STOP]
    for seed in range(15):
        for call in dialect.parse(babble(grammar(dialect, tools, False, True), seed), tools):
            jsonschema.validate(call.arguments, next(tool.parameters for tool in tools if tool.name == call.name))


@pytest.mark.parametrize("name", ["Qwen3.5-4B", "GLM-4.7-Flash", "google-gemma-4-31B-it", "MiniMax-M2"])
@pytest.mark.parametrize("optional", ["a", "abcdefghij"])
def test_an_optional_argument_may_come_before_or_after_a_required_one(model_with, name, optional):
    template = ChatTemplate(model_with(name))
    dialect = dialect_of(template)
    tool = Tool("many", "", record({"must": STRING} | dict.fromkeys([*optional, "z"], INTEGER), "must"))

    def allowed(arguments):
        return accepts(grammar(dialect, [tool], False, True), written(template, dialect, [Call("many", arguments)]))

    assert allowed({"a": 1, "must": "x", "z": 2})
    assert allowed({"z": 2, "a": 1, "must": "x"})
    assert not allowed({"a": 1, "z": 2})


@pytest.mark.parametrize("name", ["Qwen3.5-4B", "GLM-4.7-Flash", "google-gemma-4-31B-it", "MiniMax-M2"])
def test_an_undeclared_argument_is_allowed_where_the_schema_does_and_a_declared_one_keeps_its_type(model_with, name):
    template = ChatTemplate(model_with(name))
    dialect = dialect_of(template)
    tools = [Tool("open", "", {"properties": {"line": INTEGER, "list": {"type": "array"}}})]
    good = [Call("open", {"line": 1, "lin": "x", "lines": "y", "list": [1]})]
    rules, text = grammar(dialect, tools, False, True), written(template, dialect, good)
    assert (accepts(rules, text), dialect.parse(text, tools)) == (True, good)
    assert not accepts(rules, written(template, dialect, [Call("open", {"line": "one"})]))


@pytest.mark.parametrize(
    "name",
    ["openai-gpt-oss-120b", "google-gemma-4-31B-it", "Qwen3-Coder", "NousResearch-Hermes-3-Llama-3.1-8B-tool_use"],
)
def test_a_template_with_a_notation_of_its_own_still_shows_all_of_an_odd_schema(model_with, name):
    prompt = "".join(Chat(model_with(name)).prompt(Request((Message("user", "TASK"),), (TUNE, READ))))
    assert [word for word in (*PROPERTIES, "blue", "fast") if not re.search(rf"\b{word}\b", prompt)] == []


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
    if len(calls) == 1 or takes_several(dialect):
        text = written(template, dialect, calls)
    else:
        text = written(template, dialect, calls[:1]) * 2
    assert not accepts(rules_of(dialect, False), text)


def test_no_part_of_a_call_is_read_as_a_whole_one(template_and_dialect):
    template, dialect = template_and_dialect
    text = written(template, dialect, [READ_A])
    needed = text.removesuffix(dialect.MARKS.last_tag).rstrip()
    for part in [text + " and so on", *(text[:size] for size in range(1, len(needed)))]:
        with pytest.raises(ValueError):
            dialect.parse(part, TOOLS)


def test_smollm2_may_decline_with_an_empty_list_unless_it_must_call():
    nothing = "<tool_call>[]</tool_call>"
    assert [accepts(grammar(smollm2, TOOLS, True, must), nothing) for must in (False, True)] == [True, False]
    assert smollm2.parse(nothing, TOOLS) == []


@pytest.mark.parametrize(
    "schema", [{"$ref": "#/properties/a"}, {"anyOf": [INTEGER, {"$ref": "#/properties/a"}]}, {"$ref": "#/nowhere"}]
)
def test_a_tool_with_a_senseless_reference_does_not_spoil_the_grammar(template_and_dialect, schema):
    template, dialect = template_and_dialect
    rules = grammar(dialect, [Tool("odd", "", record({"a": schema})), STOP], False, True)
    assert accepts(rules, written(template, dialect, [Call("stop", {})]))
