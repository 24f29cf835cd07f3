"""The client for OpenAI-compatible servers, against a mock one."""

import asyncio
import json
from dataclasses import replace
from types import SimpleNamespace

import httpx2
import pytest

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.models.profile import Sampling
from inhouse.serving import endpoint
from inhouse.serving.chat import Call, ContextFull, Delta, Message, Request, Usage
from inhouse.serving.endpoint import failures
from inhouse.serving.generation.validation import CUT_OFF
from inhouse.serving.images import CANNOT_SEE, prepare_image
from tests.models import loopback
from tests.pictures import data_url, picture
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
        self.paths, self.keys, self.bodies = [], [], []
        self.other_pages = {}

    @property
    def body(self):
        return self.bodies[-1]

    def __call__(self, exchange):
        self.paths.append(exchange.path)
        self.keys.append(exchange.headers["Authorization"])
        if exchange.command == "POST":
            self.bodies.append(json.loads(exchange.rfile.read(int(exchange.headers["Content-Length"]))))
            exchange.send(*(self.answer(self.body) if callable(self.answer) else self.answer))
        elif exchange.path in self.other_pages:
            exchange.send(200, json.dumps(self.other_pages[exchange.path]).encode(), JSON)
        else:
            exchange.send(*(self.listing if exchange.path.endswith("/models") else (404,)))


@pytest.fixture
def server():
    server = Server()
    with loopback.serving(server) as server.url:
        yield server


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that the client would have waited between tries."""
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(failures, "asyncio", SimpleNamespace(sleep=sleep))
    return waits


def ask(url, request=TASK, key="", name="named"):
    async def talk():
        async with endpoint.connect(url, key, name, None, print) as model:
            return await collected(model.reply(request))

    return asyncio.run(talk())


def converse(url, *requests, context=None):
    """Return each request's reply or ContextFull, the context's size at the end, and what the user was told."""
    outcomes = []
    told = []

    async def talk():
        async with endpoint.connect(url, "", "named", context, told.append) as model:
            for request in requests:
                try:
                    outcomes.append((await collected(model.reply(request)))[-1])
                except ContextFull as full:
                    outcomes.append(full)
            return model.context

    return SimpleNamespace(context=asyncio.run(talk()), outcomes=outcomes, told=told)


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
        ([delta("stop", content="<tool_call>{}</tool_call>")], "malformed"),
        ([delta("stop", content="<think>I should look.</think>\n")], "empty"),
        ([delta("stop", content="<think>I should")], "empty"),
        ([delta("stop", content="I should look.\n</think>")], "empty"),
        ([{"error": {"code": 500, "message": "Failed to parse tool call arguments as JSON"}}], "malformed"),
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
        {"role": "assistant", "content": "", "tool_calls": [sent_call], "reasoning_content": "Hm."},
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
    assert (server.paths[0], server.body["model"]) == (f"{base}/models", "first")
    assert f"{base}/chat/completions" in server.paths


@pytest.mark.parametrize(("key", "header"), [("", None), ("sk-1", "Bearer sk-1")])
def test_a_key_goes_with_every_request(server, key, header):
    ask(server.url, key=key, name=None)
    assert set(server.keys) == {header}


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


DONE = streamed(delta("stop", content="Done."))


def in_turn(*answers):
    remaining = iter(answers)
    return lambda _: next(remaining)


def test_a_busy_server_is_waited_for_ever_longer_or_as_it_asks(server, waits):
    broken_off = streamed(delta(content="Do"))
    server.answer = in_turn((503, b"Loading"), (429, b"", {"Retry-After": "7"}), (502, b""), broken_off, DONE)
    assert ask(server.url)[-1].message.text == "Done."
    assert waits == [0.5, 7, 2, 4]


@pytest.mark.parametrize(
    ("answer", "tries"),
    [
        ((500, b"broken"), 9),
        ((429, b"broken", {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), 1),
        ((400, b"broken"), 1),
        ((404, b"broken"), 1),
    ],
)
def test_a_lasting_failure_is_given_up(server, answer, tries):
    server.answer = answer
    with pytest.raises(Problem, match="broken"):
        ask(server.url)
    assert len(server.bodies) == tries


def test_sampling_and_thinking_are_sent(server):
    ask(server.url, replace(TASK, sampling=Sampling(0, 0.8, 20), effort="high"))
    wanted = {"temperature": 0, "top_p": 0.8, "top_k": 20, "reasoning_effort": "high", "thinking_budget_tokens": 16384}
    assert wanted.items() <= server.body.items()
    ask(server.url, replace(TASK, effort="none"))
    assert (server.body["reasoning_effort"], server.body["chat_template_kwargs"]) == (
        "none",
        {"enable_thinking": False},
    )


@pytest.mark.parametrize(
    ("field", "complaint", "kept"),
    [
        ("top_k", "Unrecognized request argument supplied: top_k", "min_p"),
        ("reasoning_effort", '"llama3" does not support thinking', "top_k"),
        ("reasoning_content", "messages.0.reasoning_content: Extra inputs are not permitted", "top_k"),
        ("min_p", "Unknown parameter.", "temperature"),
    ],
)
def test_a_field_that_the_server_refuses_is_left_out_from_then_on(server, field, complaint, kept):
    server.answer = lambda body: (400, complaint.encode()) if f'"{field}"' in json.dumps(body) else DONE
    request = replace(TASK, messages=(Message("assistant", "So.", reasoning="Hm."), *TASK.messages))
    assert [reply.message.text for reply in converse(server.url, request, request).outcomes] == ["Done."] * 2
    assert len(server.bodies) == 3
    assert kept in server.body


def test_reasoning_goes_back_under_the_name_that_the_server_uses(server):
    server.answer = streamed(delta(reasoning="Hm."), delta("stop", content="So."))
    converse(server.url, TASK, replace(TASK, messages=(Message("assistant", "So.", reasoning="Hm."),)))
    assert server.body["messages"] == [{"role": "assistant", "content": "So.", "reasoning": "Hm."}]


def test_a_long_thought_leaves_the_answer_its_share(server):
    server.answer = streamed(*[delta(reasoning="m")] * 50, *[delta(content="a")] * 19, delta("stop"))
    assert ask(server.url, replace(TASK, max_tokens=20))[-1].message.text == "a" * 19


def test_a_call_that_came_as_text_after_a_thought_is_a_call(server):
    text = f'<think>Hm.</think>I will look.\n<tool_call>{{"name": "read", "arguments": {A}}}</tool_call>'
    server.answer = streamed(*(delta(content=character) for character in text), delta("stop"))
    assert ask(server.url)[-1].message == Message("assistant", "I will look.", (READ_A,), "Hm.")


@pytest.mark.parametrize(
    ("path", "page", "size"),
    [
        (
            "/v1/models",
            {"data": [{"id": "other", "max_model_len": 999}, {"id": "named", "max_model_len": 40000}]},
            40000,
        ),
        ("/v1/models", {"data": [{"id": "a.gguf", "meta": {"n_ctx_train": 99999, "n_ctx": 8192}}]}, 8192),
        ("/props", {"default_generation_settings": {"n_ctx": 8192}}, 8192),
        ("/api/ps", {"models": [{"name": "named:latest", "context_length": 4096}]}, 4096),
        ("/api/ps", {"models": [{"name": "other:latest", "context_length": 4096}]}, None),
        (
            "/api/v0/models",
            {"data": [{"id": "named", "max_context_length": 99999, "loaded_context_length": 4096}]},
            4096,
        ),
        ("/props", ["of another program"], None),
    ],
)
def test_the_context_is_learnt_where_each_server_states_it(server, path, page, size):
    server.other_pages[path] = page
    talk = converse(server.url)
    assert talk.context == size
    assert len(talk.told) == (size in (4096, 8192))
    assert converse(server.url, context=6000).context == min(size or 6000, 6000)


def test_the_context_is_learnt_from_a_refusal(server):
    server.answer = 400, b"request (41000 tokens) exceeds the available context size (32768 tokens)"
    assert converse(server.url, TASK).context == 32768


def test_a_prompt_that_cannot_fit_is_not_sent(server):
    talk = converse(server.url, Request((Message("user", "word " * 4000),)), context=4096)
    assert isinstance(talk.outcomes[0], ContextFull)
    assert server.bodies == []


def growing(count):
    step = Message("assistant", calls=(READ_A,)), Message("tool", "some_value = 1\n" * 300, call_id=READ_A.id)
    return [replace(TASK, messages=TASK.messages + step * steps) for steps in range(1, count + 1)]


def counting(count):
    return lambda body: streamed(delta("stop", content="So."), {"usage": {"prompt_tokens": count(body["messages"])}})


def tokens_of(messages):
    return len(json.dumps(messages)) // 4


def without_oldest(messages):
    """Count as Ollama does, which drops the oldest messages until the rest fits."""
    return next(count for start in range(len(messages)) if (count := tokens_of(messages[start:])) <= 4096)


@pytest.mark.parametrize("count", [lambda messages: min(4096, tokens_of(messages)), without_oldest])
def test_a_server_that_silently_cuts_the_prompt_is_found_out_at_once(server, count):
    server.answer = counting(count)
    talk = converse(server.url, *growing(5))
    assert [isinstance(outcome, ContextFull) for outcome in talk.outcomes] == [False, False, False, True, True]
    assert 3500 < talk.context <= 4096
    [warning] = talk.told
    assert f"{talk.context:,}" in warning and "OLLAMA_CONTEXT_LENGTH" in warning


@pytest.mark.parametrize("count", [tokens_of, lambda _: 0, lambda _: 100], ids=["true", "none", "made up"])
def test_a_server_that_reads_it_all_is_not_accused(server, count):
    server.answer = counting(count)
    talk = converse(server.url, *growing(8), *growing(2))
    assert (talk.context, talk.told) == (None, [])


def with_images():
    image, data = prepare_image(picture())
    calls = (replace(READ_A, id="1"), replace(READ_A, id="2"))
    results = (Message("tool", "Shown", call_id=call.id, images=(image,)) for call in calls)
    messages = (Message("user", "Look.", images=(image,)), Message("assistant", calls=calls), *results)
    part = {"type": "image_url", "image_url": {"url": data_url(data)}}
    return Request(messages, (READ,), image_bytes=lambda _: data), part


def test_images_are_sent_in_openais_form_and_those_of_results_follow_them(server):
    request, part = with_images()
    ask(server.url, request)
    first, _, one, two, last = server.body["messages"]
    assert first["content"] == [part, {"type": "text", "text": "Look."}]
    assert (one["content"], two["content"], last["role"], last["content"][:2]) == ("Shown", "Shown", "user", [part] * 2)


def test_an_images_bytes_do_not_count_as_text_against_the_context(server):
    request, _ = with_images()
    converse(server.url, replace(request, image_bytes=lambda _: bytes(2**20)), context=8192)
    assert len(server.bodies) == 1


@pytest.mark.parametrize(
    ("status", "words"), [(400, "m is not a multimodal model"), (500, "image input is not supported")]
)
def test_a_server_that_refuses_images_gets_notes_from_then_on(server, waits, status, words):
    done = server.answer
    server.answer = lambda body: (status, words.encode(), JSON) if "image_url" in json.dumps(body) else done
    request, _ = with_images()
    converse(server.url, request, request)
    assert (len(server.bodies), waits) == (3, [])
    assert server.body["messages"][0]["content"] == f"{CANNOT_SEE}\nLook."
