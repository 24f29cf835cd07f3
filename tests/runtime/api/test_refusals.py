"""Each bad request gets a 4xx that names the cause, without reaching the engine."""

import functools
import json

import pytest

from tests.runtime.api.served import HELLO, TOOLS, Served
from tests.scripted_models import write_model

DEEP = functools.reduce(lambda inner, _: {"items": inner}, range(70), {})
IMAGE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]


def assert_refused(served, response, status, words):
    assert (response.status_code, served.requests) == (status, [])
    assert words in response.json()["error"]["message"]
    served.script("Hi.")
    assert served.chat().json()["choices"][0]["message"]["content"] == "Hi."


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"model": "gpt-4"}, 404, "Ask for scripted"),
        ({"messages": []}, 400, "no message"),
        ({"messages": IMAGE}, 400, "image_url is not supported"),
        ({"messages": [{"role": "user", "content": 5}]}, 400, "messages.0.content"),
        ({"messages": HELLO * 10_001}, 400, "the limit is 10,000"),
        ({"messages": HELLO * 5000}, 400, "more than the context's 4,096"),
        ({"messages": [{"role": "user", "content": "x" * 200_000}]}, 400, "more than the context's 4,096"),
        ({"messages": [{"role": "user", "content": [{"type": "text"}] * 100_000}]}, 400, "200,000 JSON values"),
        ({"max_tokens": -2}, 400, "max_tokens"),
        ({"n": 2}, 400, "parameter n"),
        ({"logprobs": True}, 400, "logprobs"),
        ({"temperature": 3}, 400, "temperature"),
        ({"tools": [{"type": "function", "function": {"name": "f", "parameters": DEEP}}]}, 400, "limit of 64 levels"),
        ({"tools": TOOLS * 2}, 400, "Two tools are named weather"),
        ({"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "x"}}}, 400, "not among the tools"),
        ({"tool_choice": "required"}, 400, "no function"),
    ],
)
def test_a_wrong_field(served, body, status, words):
    assert_refused(served, served.chat(**body), status, words)


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        pytest.param(b'{"model": ', 400, "not valid JSON", id="broken"),
        pytest.param(b'"\xe9"', 400, "UTF-8", id="Latin-1"),
        pytest.param(b"[" * 100_000, 400, "nested too deeply", id="nested"),
        pytest.param(b'{"model": "\\ud800", "messages": []}', 404, "model", id="half a pair"),
        pytest.param(bytes(2**25 + 1), 413, "32 MiB", id="large"),
        pytest.param([bytes(2**20)] * 33, 413, "32 MiB", id="large, in chunks"),
    ],
)
def test_a_wrong_body(served, content, status, words):
    response = served.http.post("/v1/chat/completions", content=content, headers={"Content-Type": "application/json"})
    assert_refused(served, response, status, words)


def test_a_body_saved_with_a_byte_order_mark_is_read(served):
    served.script("Hi.")
    body = json.dumps({"model": served.model, "messages": HELLO}, indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    assert served.http.post(
        "/v1/chat/completions", content=body, headers={"Content-Type": "application/json"}
    ).is_success


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("chat/completions", {"messages": [{"role": "user", "content": "x" * 5000}]}),
        ("responses", {"input": "x" * 5000}),
        ("completions", {"prompt": "x" * 5000}),
    ],
)
def test_a_prompt_over_the_context_is_never_cut(served, route, body, stream):
    response = served.post(route, stream=stream, **body)
    assert response.json()["error"]["code"] == "context_length_exceeded"
    assert_refused(served, response, 400, "4,096 tokens")


def test_a_huge_completion_is_refused_before_it_is_tokenised(served):
    assert_refused(served, served.post("completions", prompt="x" * 2**20), 400, "more than the context")


def test_stored_responses_are_refused_by_name(served):
    assert_refused(served, served.post("responses", input="Hi", previous_response_id="r"), 400, "previous_response_id")


@pytest.mark.parametrize("route", ["/completion", "/slots", "/props", "/docs"])
def test_only_the_listed_routes_are_served(served, route):
    assert_refused(served, served.http.get(route), 404, "/openapi.json")


def test_a_template_that_raises(inhouse):
    template = (
        "{% for m in messages %}{{ raise_exception('No shouting') if '!' in m.content else m.content }}{% endfor %}"
    )
    write_model(inhouse.model, template)
    served = Served(inhouse)
    assert_refused(served, served.chat(messages=[{"role": "user", "content": "Hi!"}]), 400, "No shouting")
