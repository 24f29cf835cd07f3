"""The client for OpenAI-compatible servers, against a mock one."""

import asyncio
import json
from dataclasses import replace

import httpx2
import pytest

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.serving import endpoint
from inhouse.serving.chat import Call, ContextFull, Delta, Message, Request, Usage
from inhouse.serving.generation.validation import CUT_OFF
from tests.models import loopback
from tests.serving.examples import READ, READ_A, collected

TASK = Request((Message("user", "TASK"),), (READ,))
A, B = '{"path": "a.py"}', '{"path": "b.py"}'
JSON = {"Content-Type": "application/json"}


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def fragment(arguments, name=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def streamed(*events, newline="\n"):
    lines = [": keep-alive", "data:", *(f"data: {json.dumps(event, ensure_ascii=False)}" for event in events)]
    body = "".join(line + newline * 2 for line in [*lines, "data: [DONE]"])
    return 200, body.encode(), {"Content-Type": "text/event-stream"}


class Server:
    def __init__(self):
        self.answer = streamed(delta("stop", content="Done."))
        self.listing = 200, b'{"data": [{"id": "first"}, {"id": "second"}]}', JSON
        self.paths, self.keys, self.body = [], [], None

    def __call__(self, exchange):
        self.paths.append(exchange.path)
        self.keys.append(exchange.headers["Authorization"])
        if exchange.command == "POST":
            self.body = json.loads(exchange.rfile.read(int(exchange.headers["Content-Length"])))
        exchange.send(*(self.answer if exchange.command == "POST" else self.listing))


@pytest.fixture
def server():
    server = Server()
    with loopback.serving(server) as server.url:
        yield server


def ask(url, request=TASK, key="", name="named"):
    async def talk():
        async with endpoint.connect(url, key, name) as model:
            return await collected(model.reply(request))

    return asyncio.run(talk())


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("usage_event", [{"choices": []}, {"choices": None}, {}])
def test_thinking_text_and_counts_are_streamed(server, newline, usage_event):
    usage = {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 60}}
    events = [delta(reasoning_content="Hm."), delta(content="é\u2028"), delta("stop", content="😀")]
    server.answer = streamed(*events, usage_event | {"usage": usage}, newline=newline)
    *deltas, reply = ask(server.url)
    assert deltas == [Delta("Hm.", thinking=True), Delta("é\u2028"), Delta("😀")]
    assert (reply.message, reply.usage) == (Message("assistant", "é\u2028😀", reasoning="Hm."), Usage(60, 40, 7))


FRAGMENTS = {
    "interleaved": [
        fragment("", "read", index=0, id="1"),
        fragment(B[:5], "read", index=1, id="2"),
        *(fragment(character, index=0) for character in A),
        fragment(B[5:], index=1),
    ],
    "name and id repeated": [
        fragment(A[:5], "read", index=0, id="1"),
        fragment(A[5:], "read", index=0, id="1"),
        fragment(B, "read", index=1, id="2"),
    ],
    "no index": [fragment(A[:5], "read", id="1"), fragment(A[5:]), fragment(B, "read", id="2")],
    "one index for all": [fragment(A, "read", index=0, id="1"), fragment(B, "read", index=0, id="2")],
    "arguments as an object": [fragment(json.loads(A), "read", index=0, id="1"), fragment(B, "read", index=1, id="2")],
}


@pytest.mark.parametrize("events", FRAGMENTS.values(), ids=FRAGMENTS)
def test_calls_are_put_together_from_their_fragments(server, events):
    server.answer = streamed(*events, delta("tool_calls"))
    calls = ask(server.url)[-1].message.calls
    assert calls == (READ_A, Call("read", {"path": "b.py"}))
    assert [call.id for call in calls] == ["1", "2"]


def test_a_server_that_does_not_stream_is_understood_and_its_calls_get_ids(server):
    message = {"content": None, "tool_calls": [{"function": {"name": "read", "arguments": A}}] * 2}
    server.answer = 200, json.dumps({"choices": [{"message": message, "finish_reason": "tool_calls"}]}).encode(), JSON
    calls = ask(server.url)[-1].message.calls
    assert calls == (READ_A, READ_A)
    assert len({"", *(call.id for call in calls)}) == 3


@pytest.mark.parametrize(
    ("events", "fault"),
    [
        ([fragment('{"path": ', "read", index=0), delta("tool_calls")], "malformed"),
        ([fragment("[]", "read", index=0), delta("tool_calls")], "not of type 'object'"),
        ([fragment(A, "erase", index=0), delta("tool_calls")], "not among the tools"),
        ([delta("stop", content="<tool_call>{}</tool_call>")], "plain text"),
        ([delta("stop", reasoning="Hm.")], "empty"),
        ([fragment(A, "read", index=0), delta("length")], CUT_OFF),
        ([delta(content="and on ")] * 50, CUT_OFF),
    ],
)
def test_a_bad_reply_is_a_fault_for_the_model_to_mend(server, events, fault):
    server.answer = streamed(*events)
    reply = ask(server.url, replace(TASK, max_tokens=20))[-1]
    assert fault in reply.fault
    assert reply.message.calls == ()


def test_the_conversation_is_sent_in_openais_shape(server):
    call = replace(READ_A, id="7")
    history = (Message("assistant", calls=(call,), reasoning="Hm."), Message("tool", "caf\udce9 é", call_id="7"))
    ask(server.url, Request(history, (READ,)))
    sent_call = {"id": "7", "type": "function", "function": {"name": "read", "arguments": A}}
    assert server.body["messages"] == [
        {"role": "assistant", "content": "", "tool_calls": [sent_call]},
        {"role": "tool", "content": "caf? é", "tool_call_id": "7"},
    ]
    assert server.body["tools"][0]["function"]["parameters"] == READ.parameters


@pytest.mark.parametrize(
    ("change", "choice"),
    [({}, "auto"), ({"must_call": True}, "required"), ({"allowed": ()}, "none"), ({"tools": ()}, None)],
)
def test_the_server_is_told_whether_to_call(server, change, choice):
    ask(server.url, replace(TASK, **change))
    assert server.body.get("tool_choice") == choice


@pytest.mark.parametrize(
    ("suffix", "base"), [("", "/v1"), ("/v1/", "/v1"), ("/v1/chat/completions", "/v1"), ("/api/v2", "/api/v2")]
)
def test_the_address_is_taken_as_people_write_it_and_the_first_model_used(server, suffix, base):
    ask(server.url + suffix, name=None)
    assert (server.paths, server.body["model"]) == ([f"{base}/models", f"{base}/chat/completions"], "first")


@pytest.mark.parametrize(("key", "header"), [("", None), ("sk-1", "Bearer sk-1")])
def test_a_key_goes_with_every_request(server, key, header):
    ask(server.url, key=key, name=None)
    assert server.keys == [header, header]


def test_local_traffic_goes_past_a_proxy(server, monkeypatch):
    with loopback.refusing() as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        assert ask(server.url)[-1].message.text == "Done."


@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_key_is_asked_for_and_not_repeated(server, status):
    server.answer = status, b"Incorrect key: sk-secret"
    with pytest.raises(Problem, match="INHOUSE_ENDPOINT_KEY") as raised:
        ask(server.url.replace("//", "//me:secret@"), key="sk-secret")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "answer",
    [
        (400, b'{"error": {"code": "context_length_exceeded"}}', JSON),
        (400, b"the request exceeds the available context size"),
        (200, b'{"error": "The maximum context length is 4096 tokens"}', JSON),
        streamed({"error": {"message": "The maximum context length is 4096 tokens"}}),
    ],
)
def test_an_overflow_is_told_from_other_failures(server, answer):
    server.answer = answer
    with pytest.raises(ContextFull):
        ask(server.url)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((404, b"no such model"), "HTTP 404 no such model"),
        (streamed(delta(content="So"), {"error": "out of memory"}), "out of memory"),
        (streamed(fragment(A, "read", index=0)), "ended early"),
        ((200, b"<html>Welcome</html>"), "ended early"),
        ((200, b"data: {broken\n\n"), "OpenAI-compatible"),
        ((200, b"[1]", JSON), "OpenAI-compatible"),
        (streamed(delta("stop", content=5)), "OpenAI-compatible"),
    ],
)
def test_a_server_that_fails_is_one_clear_problem(server, answer, cause):
    server.answer = answer
    with pytest.raises(Problem, match=cause) as raised:
        ask(server.url)
    assert server.url in raised.value.cause


def test_a_server_that_lists_no_model_is_a_problem(server):
    server.listing = 200, b'{"data": []}', JSON
    with pytest.raises(Problem, match="--model"):
        ask(server.url, name=None)


def test_a_refused_connection_is_explained():
    with loopback.refusing() as url, pytest.raises(Problem, match="Check that the server is running"):
        ask(url)


def test_an_error_without_a_message_is_named(server, monkeypatch):
    async def time_out(*arguments):
        raise httpx2.ConnectTimeout("")

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", time_out)
    with pytest.raises(Problem, match="ConnectTimeout"):
        ask(server.url)


@pytest.mark.parametrize("url", ["", "127.0.0.1:{port}", "ftp://127.0.0.1:{port}", "http://", "http://127.0.0.1:99999"])
def test_an_address_that_is_not_http_is_wrong_usage(server, url):
    with pytest.raises(UsageProblem, match="is not an HTTP address"):
        ask(url.format(port=httpx2.URL(server.url).port))


@pytest.mark.parametrize("key", ["sk-secret\n", "sk-secret ", "sk-secret-é"])
def test_a_key_that_http_cannot_carry_is_wrong_usage_and_not_repeated(server, key):
    with pytest.raises(UsageProblem) as raised:
        ask(server.url, key=key)
    assert "secret" not in str(raised.value)
