"""Nothing that a model, a tool or another server once put in a history ends that conversation."""

import functools
import json

import pytest

from tests.runtime.api.served import HELLO
from tests.scripted import call

URL_IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
TEXT = {"type": "text", "text": "The words"}
ANSWER = {"role": "assistant", "content": "Hi."}
NOTE = "was left out"
DEEP = functools.reduce(lambda inner, _: {"a": inner}, range(70), {})


def prompt_for(served, route, **body):
    served.script("Fine.")
    content = json.dumps({"model": served.model, "max_tokens": 20, **body})
    response = served.http.post(f"/v1/{route}", content=content, headers={"Content-Type": "application/json"})
    assert response.is_success, response.text
    return served.requests[0]["prompt"]


def called(**function):
    past = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"} | function}
    return [{"role": "assistant", "tool_calls": [past]}, {"role": "tool", "tool_call_id": "c1", "content": "Seen"}]


@pytest.mark.parametrize(
    ("later", "shown"),
    [
        ([{"role": "user", "content": [URL_IMAGE]}, ANSWER, *HELLO], NOTE),
        ([{"role": "user", "content": [URL_IMAGE]}, *HELLO], NOTE),
        ([*called(), {"role": "user", "content": [TEXT, URL_IMAGE]}], NOTE),
        (called(arguments='{"path": "a.p'), "a.p"),
        (called(arguments="[1]"), "[1]"),
        (called(arguments='{"n": NaN}'), "NaN"),
        (called(arguments={"path": "a.py"}), '{"path": "a.py"}'),
        (called(arguments=json.dumps(DEEP)), "malformed_arguments"),
        (called(arguments='{"text": "Cut \\ud83d"}'), "Cut \ufffd"),
        (called(name="no such <tool>"), "no such <tool>"),
        ([{"role": "assistant", "tool_calls": [{"custom": {"name": "patch", "input": "+x"}}]}, *HELLO], "+x"),
        ([ANSWER, {"role": "tool", "tool_call_id": "gone", "content": "Lost"}], "user\nLost"),
        ([ANSWER | {"reasoning": "Hm."}, {"role": "user", "content": "Cut \ud83d"}], "Cut \ufffd"),
    ],
)
def test_chat(served, later, shown):
    assert shown in prompt_for(served, "chat/completions", messages=[*HELLO, *later])


@pytest.mark.parametrize(
    ("block", "shown"),
    [
        (IMAGE, NOTE),
        ({"type": "document", "source": {"type": "base64", "data": "AAAA"}}, NOTE),
        ({"type": "tool_reference", "tool_name": "grep"}, "grep is available"),
        ({"type": "document", "title": "Title", "source": {"type": "text", "data": "The words"}}, "Title\nThe words"),
        ({"type": "document", "source": {"type": "content", "content": [TEXT]}}, "The words"),
        ({"type": "search_result", "source": "a.md", "title": "Title", "content": [TEXT]}, "Title\na.md\nThe words"),
        ({"type": "next_year_s", "content": {"stdout": 1}, "source": [1], "title": 5}, NOTE),
    ],
)
def test_a_block_in_a_tool_s_result(served, block, shown):
    use = {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "look", "input": {}}]}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": [block]}]}
    assert shown in prompt_for(served, "messages", messages=[*HELLO, use, result])


def test_what_anthropic_s_own_tools_left(served):
    blocks = [
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "content": {"type": "web_search_tool_result_error", "error_code": "x"}},
        TEXT,
    ]
    assert "The words" in prompt_for(served, "messages", messages=[*HELLO, ANSWER | {"content": blocks}, *HELLO])


@pytest.mark.parametrize(
    "item",
    [
        {"type": "web_search_call", "action": {"query": "q"}},
        {"type": "computer_call_output", "call_id": "c1", "output": {"image_url": "data:,"}},
        {"type": "compaction", "encrypted_content": "AAAA"},
        {"type": "function_call_output", "call_id": "c1", "output": [{"type": "input_image", "image_url": "data:,"}]},
    ],
)
def test_an_item_of_the_responses_api(served, item):
    assert NOTE in prompt_for(served, "responses", input=[*HELLO, item, *HELLO])


@pytest.mark.parametrize(
    ("route", "key", "part"),
    [
        ("chat/completions", "messages", URL_IMAGE),
        ("messages", "messages", IMAGE),
        ("responses", "input", {"type": "input_image", "image_url": "data:,"}),
    ],
)
def test_an_image_that_the_user_has_just_sent_is_refused(served, route, key, part):
    response = served.post(route, max_tokens=9, **{key: [*HELLO, ANSWER, {"role": "user", "content": [TEXT, part]}]})
    assert (response.status_code, "reads only text" in response.text) == (400, True)


@pytest.mark.parametrize(("kind", "words"), [("image", "Could not process image"), ("document", "not process PDF")])
def test_an_attachment_is_refused_in_the_words_that_make_claude_code_drop_it(served, kind, words):
    response = served.post("messages", max_tokens=9, messages=[{"role": "user", "content": [IMAGE | {"type": kind}]}])
    assert words in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("sent", "shown"),
    [
        ({"all": False, "path": "a.py"}, {"path": "a.py"}),
        ({"all": True, "path": "a.py"}, {"all": True, "path": "a.py"}),
        ({"path": ".", "all": False}, {"path": ".", "all": False}),
    ],
)
def test_a_default_that_the_client_put_in_front_of_a_call_s_arguments_is_not_shown(served, sent, shown):
    properties = {"path": {"type": "string", "default": "."}, "all": {"type": "boolean", "default": False}}
    tools = [{"name": "look", "input_schema": {"type": "object", "properties": properties}}]
    use = {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "look", "input": sent}]}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "Seen"}]}
    assert call("look", **shown) in prompt_for(served, "messages", messages=[*HELLO, use, result], tools=tools)
