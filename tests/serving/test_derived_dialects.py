"""Dialects that are derived from small templates of our own."""

from dataclasses import replace

import pytest

from inhouse.serving.chat import Call, Message, Request, Tool
from inhouse.serving.dialects import dialect_of, grammar, smollm2
from inhouse.serving.templates.template import ChatTemplate
from tests.serving.examples import READ, READ_A, record
from tests.serving.families import TASK, Chat, continued
from tests.serving.grammar_judge import accepts
from tests.serving.own_templates import (
    OBJECT,
    TEMPLATES,
    dialect_for,
    each_argument,
    model_file,
    template,
    with_calls,
)
from tests.serving.round_trip import TOOLS, round_trip_faults, rules_of, written

every_template = pytest.mark.parametrize("name", TEMPLATES)


def chat_with(name):
    return Chat(model_file(TEMPLATES[name]))


def text_of(name, *calls):
    return written(ChatTemplate(model_file(TEMPLATES[name])), dialect_for(name), calls)


def after_call(chat, request, text):
    """The request that follows a reply of `text`, with a result for each call."""
    message = chat.ask(replace(request, must_call=True), text).message
    return continued(request, message, *(Message("tool", "RESULT", call_id=call.id) for call in message.calls))


@every_template
def test_what_the_template_renders_is_allowed_and_read_back(name):
    dialect = dialect_for(name)
    assert dialect is not smollm2
    assert round_trip_faults(ChatTemplate(model_file(TEMPLATES[name])), dialect) == []


@every_template
def test_the_prompt_shows_the_tools_and_grows_as_the_template_would_render_it(name):
    chat = chat_with(name)
    lead = "read" if name == "messages with headers" else ""
    request = after_call(chat, TASK, lead + text_of(name, Call("read", {"path": "a.py"}, "a1b2c3d4e")))
    grown = "".join(chat.prompt(request))
    assert READ.description in grown
    assert grown == "".join(chat_with(name).prompt(request)).replace(request.messages[2].calls[0].id, "a1b2c3d4e")


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(template("{{ m.content }}"), id="no calls"),
        pytest.param(with_calls("<do>{{ f.arguments | tojson }}</do>"), id="no name"),
        pytest.param(with_calls("{{ f.name }} {{ f.arguments | tojson }}"), id="nothing before the name"),
        pytest.param(with_calls("<|stop|><|call|>" + OBJECT), id="after the end of the turn"),
        pytest.param(with_calls("<do>{{ f.name }}(" + each_argument("{{ key }}='{{ value }}',") + ")"), id="quotes"),
        pytest.param(
            with_calls("<do>{{ f.name }}" + each_argument("<k>{{ key }}</k>{{ value | e }}</v>") + "</do>"),
            id="escaped values",
        ),
    ],
)
def test_a_form_that_could_be_misread_is_not_used(source):
    assert dialect_of(ChatTemplate(model_file(source))) is smollm2


def test_the_last_tag_is_written_for_a_model_that_leaves_it_out():
    whole = text_of("a name before JSON", READ_A)
    for text in (whole, whole.removesuffix("<|done|>")):
        chat = chat_with("a name before JSON")
        assert f"{whole}<|stop|><|result|>" in "".join(chat.prompt(after_call(chat, TASK, text)))


def test_a_result_repeats_the_id_that_the_model_wrote():
    chat = chat_with("only an id")
    request = after_call(chat, TASK, '<|do|>functions.read:7<|with|>{"path": "a.py"}<|done|>')
    assert "<|result|>functions.read:7 RESULT" in "".join(chat.prompt(request))


def test_a_template_that_counts_calls_goes_on_counting():
    source = "{% set n = namespace(calls=0) %}" + with_calls(
        "{% set n.calls = n.calls + 1 %}<|do|>{{ n.calls }} {{ f.name }}<|with|>{{ f.arguments | tojson }}<|done|>",
        result="<|result|>{{ n.calls }} {{ m.content }}",
    )
    chat = Chat(model_file(source))
    request = TASK
    for number in (1, 2):
        request = after_call(chat, request, f'<|do|>{number} read<|with|>{{"path": "a.py"}}<|done|>')
    assert "".join(chat.prompt(request)).endswith("<|result|>2 RESULT<|model|>")


def test_an_id_after_the_name_may_be_left_out():
    dialect = dialect_for("a list with ids")
    text = '[RUN][{"tool":"read","input":{"path":"a.py"}}]'
    assert (accepts(rules_of(dialect), text), dialect.parse(text, TOOLS)) == (True, [READ_A])


def test_a_label_tells_a_string_from_a_number():
    calls = [Call("tune", {"size": "10"}), Call("tune", {"size": 10})]
    assert dialect_for("labelled values").parse(text_of("labelled values", *calls), TOOLS) == calls


@pytest.mark.parametrize("name", ["an object in tags", "values in Python's notation"])
def test_tools_whose_names_begin_alike_or_are_odd_are_told_apart(name):
    tools = [Tool(each, "", record({})) for each in ("get", "get.all", "get all", "é")]
    calls = [Call(tool.name, {}) for tool in tools]
    dialect = dialect_for(name)
    text = text_of(name, *calls)
    assert (accepts(grammar(dialect, tools, True, True), text), dialect.parse(text, tools)) == (True, calls)


def test_headers_are_derived_and_never_shown():
    reply = chat_with("messages with headers").ask(TASK, "<|muse|>Hm.<|next|><|model|><|say|>Done.<|next|>")
    assert reply.message == Message("assistant", "Done.", reasoning="Hm.")


def test_where_calls_are_written_into_the_messages_only_our_own_tags_are_tokens():
    call = Call("read", {"path": "</do>"})
    messages = (Message("user", "TASK"), Message("assistant", calls=(call,)), Message("tool", "</tool_response>"))
    prompt = chat_with("only an instruction").prompt(Request(messages))
    assert [token for token in prompt if len(token) > 1 and "|" not in token] == [
        *("<do>", "</do>"),
        *("<tool_response>", "</tool_response>"),
    ]


def test_a_token_in_a_tool_stays_text_where_the_template_prints_pythons_notation():
    tool = replace(READ, description="Shows <|stop|> and \\udfff.")
    prompt = chat_with("only an instruction").prompt(replace(TASK, tools=(tool,)))
    assert repr(tool.description) in "".join(prompt)
    assert prompt.count("<|stop|>") == chat_with("only an instruction").prompt(TASK).count("<|stop|>")


@pytest.mark.parametrize(
    ("system", "shown"), [("Go on. /think", "ON Go on. "), ("See a/thinking.py", "See a/thinking.py")]
)
def test_a_switch_in_the_system_text_counts_but_a_path_is_none(system, shown):
    source = "{% set s = messages[0].content %}{{ 'ON ' if '/think' in s }}{{ s.replace('/think', '') }}"
    assert "".join(ChatTemplate(model_file(source)).whole([{"role": "system", "content": system}], [])) == shown
