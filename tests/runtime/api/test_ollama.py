"""Ollama's API, through its own client."""

import json

import ollama
import pytest

from tests.runtime.api.served import HELLO, TOOLS
from tests.scripted import Scripted, call

NO_THOUGHT = "<think>\n\n</think>\n\n"
WEEK = {"type": "object", "properties": {"days": {"type": "integer", "multipleOf": 7}}}


@pytest.fixture(params=["streamed", "whole"])
def ask(request, served):
    def ask(messages=HELLO, **options):
        if request.param == "whole":
            return served.ollama.chat(served.model, messages, **options)
        parts = list(served.ollama.chat(served.model, messages, stream=True, **options))
        assert [part.done for part in parts] == [False] * (len(parts) - 1) + [True]
        parts[-1].message = ollama.Message(
            role="assistant",
            content="".join(part.message.content for part in parts),
            thinking="".join(part.message.thinking or "" for part in parts),
            tool_calls=[made for part in parts for made in part.message.tool_calls or ()],
        )
        return parts[-1]

    return ask


def test_two_round_trips_keep_the_tokens_that_the_model_wrote(served, ask):
    both = call("weather", city="Tromsø") + call("clock")
    served.script(f"<think>Both.</think>Let me see. {both}", f"<think>Again.</think>{call('clock')}", "Cold.")
    first = ask(tools=TOOLS, think=True)
    assert (first.message.thinking, first.message.content, first.done_reason) == ("Both.", "Let me see.", "stop")
    made = [(each.function.name, each.function.arguments) for each in first.message.tool_calls]
    assert made == [("weather", {"city": "Tromsø"}), ("clock", {})]
    results = [{"role": "tool", "tool_name": "clock", "content": "Noon"}, {"role": "tool", "content": "Snow"}]
    history = [*HELLO, first.message, *results]
    second = ask(history, tools=TOOLS)
    third = ask([*history, second.message, {"role": "tool", "content": "One"}], tools=TOOLS)
    prompt = served.requests[2]["prompt"]
    assert all(words in prompt for words in ("Noon", "Snow", "<think>Both.</think>", "<think>Again.</think>"))
    assert (third.message.content, third.prompt_eval_count, third.eval_count) == ("Cold.", len(prompt.encode()), 6)


def test_a_format_is_enforced_and_thinking_switched_off(served, ask):
    served.script('{"days": 8}', '{"days": 14}', "{}")
    assert json.loads(ask(format=WEEK, think=False).message.content) == {"days": 14}
    assert ask(format="json", think="low").message.content == "{}"
    assert [request["prompt"].endswith(NO_THOUGHT) for request in served.requests[::2]] == [True, False]
    assert all(request["grammar"] for request in served.requests)


def test_options(served, ask):
    served.script("One. Two.", "One. Two.")
    sampling = {"temperature": 1.5, "top_k": 3, "seed": 7}
    assert ask(options={"stop": [" Two"], "num_predict": -1, "num_ctx": 9, **sampling}).message.content == "One."
    assert sampling.items() <= served.requests[0].items()
    cut = ask(options={"num_predict": 3})
    assert (cut.message.content, cut.done_reason) == ("One", "length")


def test_only_the_newest_image_is_refused(served, ask):
    picture = {"role": "user", "content": "Look.", "images": [b"PNG"]}
    with pytest.raises(ollama.ResponseError, match="reads only text"):
        ask([picture])
    served.script("Hi.")
    assert ask([picture, {"role": "assistant", "content": "No."}, *HELLO]).message.content == "Hi."


@pytest.mark.parametrize("stream", [True, False])
def test_generate_with_the_template_without_it_and_into_a_gap(served, stream):
    def generate(prompt, **options):
        reply = served.ollama.generate(served.model, prompt, stream=stream, **options)
        return "".join(part.response for part in (reply if stream else [reply]))

    served.script("<think>Hm.</think>Hi.", " three", "1\nend\nmore")
    texts = [generate("Hello.", system="Be brief."), generate("one two", raw=True), generate("a = ", suffix="\nend")]
    assert texts == ["Hi.", " three", "1"]
    assert "system\nBe brief." in served.requests[0]["prompt"]
    assert served.requests[1]["prompt"] == "one two"


def test_the_model_is_listed_shown_and_loaded(served):
    client = served.ollama
    (listed,) = client.list().models
    assert (listed.model, listed.details.parameter_size) == (f"{served.model}:latest", "14.0B")
    shown = client.show(listed.model)
    assert {"tools", "thinking"} <= set(shown.capabilities)
    assert shown.modelinfo[f"{shown.modelinfo['general.architecture']}.context_length"] == 4096
    assert client.generate(listed.model).done_reason == client.chat(listed.model).done_reason == "load"
    assert (listed.model, 4096) in [(each.model, each.context_length) for each in client.ps().models]
    assert tuple(map(int, served.http.get("/api/version").json()["version"].split("."))) >= (0, 9)


def test_a_body_is_json_whatever_its_label_and_streams_by_default(served):
    served.script("Hi.")
    body = json.dumps({"model": served.model, "messages": HELLO})
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert served.http.post("/api/chat", content=body, headers=form).headers["Content-Type"] == "application/x-ndjson"
    assert (
        served.http.post("/api/chat", content=body, headers=form | {"Origin": "https://a.example"}).status_code == 403
    )


def test_errors_have_ollama_s_shape(served, ask):
    with pytest.raises(ollama.ResponseError, match=r"^The model 'llama3' is not served") as raised:
        served.ollama.show("llama3")
    assert raised.value.status_code == 404
    with pytest.raises(ollama.ResponseError, match="inhouse pull"):
        served.ollama.pull("llama3")
    served.script(Scripted("Let me", then="die"))
    with pytest.raises(ollama.ResponseError, match="stopped answering"):
        ask()
