"""/v1/chat/completions and /v1/completions, through OpenAI's own client."""

import json

import openai
import pydantic
import pytest
from anthropic.types import ModelInfo

from tests.runtime.api.served import HELLO, TOOLS, Served
from tests.scripted import call

OSLO, CLOCK = call("weather", city="Tromsø"), call("clock")
BOTH = OSLO + CLOCK


@pytest.fixture(params=["streamed", "whole"])
def ask(request, served):
    def ask(messages=HELLO, **options):
        completions, options = served.openai.chat.completions, {"model": served.model, "messages": messages, **options}
        if request.param == "whole":
            return completions.create(**options)
        with completions.stream(stream_options={"include_usage": True}, **options) as stream:
            return stream.get_final_completion()

    return ask


def calls_of(completion):
    return [(c.function.name, json.loads(c.function.arguments)) for c in completion.choices[0].message.tool_calls]


def test_a_round_trip_with_two_calls_reads_nothing_twice(served, ask):
    served.script(f"<think>Both.</think>Let me see. {BOTH}", "Cold, at noon.")
    first = ask(tools=TOOLS)
    message = first.choices[0].message
    assert (message.reasoning_content, message.content) == ("Both.", "Let me see.")
    assert calls_of(first) == [("weather", {"city": "Tromsø"}), ("clock", {})]
    results = [{"role": "tool", "tool_call_id": c.id, "content": f"Result {c.id}"} for c in message.tool_calls]
    second = ask([*HELLO, message, *results], tools=TOOLS)
    assert [c.choices[0].finish_reason for c in (first, second)] == ["tool_calls", "stop"]
    assert second.choices[0].message.content == "Cold, at noon."
    assert all(result["content"] in served.requests[1]["prompt"] for result in results)
    assert second.usage.prompt_tokens_details.cached_tokens == first.usage.total_tokens - 1


@pytest.mark.parametrize(
    ("choice", "reply", "callable", "forced"),
    [
        ("auto", "Hi.", {"weather", "clock"}, False),
        ("none", "Hi.", set(), True),
        ("required", CLOCK, {"weather", "clock"}, True),
        ({"type": "function", "function": {"name": "clock"}}, CLOCK, {"clock"}, True),
        ({"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": TOOLS[:1]}}, "Hi.", {"weather"}, False),
    ],
)
def test_tool_choice_narrows_the_grammar_and_not_the_prompt(served, choice, reply, callable, forced):
    served.script(reply)
    assert served.chat(tools=TOOLS, tool_choice=choice).is_success
    (request,) = served.requests
    assert {name for name in ("weather", "clock") if name in request["grammar"]} == callable
    assert request.get("grammar_lazy", False) != forced
    assert "The forecast." in request["prompt"]


def test_parallel_calls_can_be_forbidden(served):
    served.script(BOTH)
    served.chat(tools=TOOLS, parallel_tool_calls=False)
    assert "forbids" in served.requests[0]["refusal"]
    served.script()


def test_a_call_that_only_validation_can_refuse_is_decoded_again(served, ask):
    served.script("Well. " + call("weather", city="Oslo", days=8), call("weather", city="Oslo", days=7))
    completion = ask(tools=TOOLS)
    assert calls_of(completion) == [("weather", {"city": "Oslo", "days": 7})]
    assert completion.choices[0].message.content == "Well."


def test_a_call_that_never_validates_is_never_sent(served, ask):
    served.script(*[call("weather", city="Oslo", days=8)] * 4)
    with pytest.raises(openai.UnprocessableEntityError, match="multiple of 7"):
        ask(tools=TOOLS)


@pytest.mark.small_model
def test_an_empty_list_of_calls_becomes_an_answer_in_words(inhouse):
    """Only SmolLM2's dialect can write one."""
    served = Served(inhouse, aids="none", replies=["<tool_call>[]</tool_call>", "No tool fits."] * 2)
    completions = served.openai.chat.completions
    options = {"model": served.model, "messages": HELLO, "tools": TOOLS}
    assert completions.create(**options).choices[0].message.content == "No tool fits."
    with completions.stream(**options) as stream:
        assert stream.get_final_completion().choices[0].message.content == "No tool fits."
    served.stop()


def test_a_call_that_is_cut_off_is_never_sent(served):
    served.script(OSLO)
    (choice,) = served.chat(tools=TOOLS, max_tokens=40).json()["choices"]
    assert (choice["finish_reason"], choice["message"]) == ("length", {"role": "assistant", "content": ""})


def test_a_structured_reply_is_validated_before_any_of_it_is_sent(served):
    class Week(pydantic.BaseModel):
        days: int = pydantic.Field(multiple_of=7)

    served.script('{"days": 8}', '{"days": 14}')
    with served.openai.chat.completions.stream(model=served.model, messages=HELLO, response_format=Week) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == Week(days=14)


def test_stop_strings_and_sampling(served, ask):
    served.script("One. Two. Three.")
    settings = {"temperature": 1.5, "top_p": 0.5, "seed": 7, "presence_penalty": 1}
    assert ask(stop=["Nine", ". Th"], **settings).choices[0].message.content == "One. Two"
    assert settings.items() <= served.requests[0].items()


def test_leading_system_messages_merge_and_later_ones_stay_in_place_as_the_user_s(served):
    served.script("Hi.")
    roles = ["system", "developer", "user", "assistant", "system"]
    served.chat(messages=[{"role": role, "content": f"M{n}"} for n, role in enumerate(roles)])
    turns = served.requests[0]["prompt"].replace("<|im_start|>", "").split("<|im_end|>\n")
    assert turns == ["system\nM0\n\nM1", "user\nM2", "assistant\nM3", "user\nM4", "assistant\n"]


@pytest.mark.parametrize("stream", [True, False])
def test_a_completion_fills_the_gap_and_ends_where_the_suffix_begins(served, stream):
    served.script("a + b\nprint(add(1, 2))\nmore")
    gap = {"prompt": "def add(a, b):\n    return ", "suffix": "\nprint(add(1, 2))\n", "max_tokens": 50}
    reply = served.openai.completions.create(model=served.model, stream=stream, **gap)
    assert "".join(part.choices[0].text for part in (reply if stream else [reply])) == "a + b"
    assert served.requests[0]["prompt"].endswith(gap["prompt"])


def test_thinking_is_switched_off_as_vllm_s_clients_do_it(served):
    served.script("Hi.")
    assert served.chat(chat_template_kwargs={"enable_thinking": False}, max_tokens=-1).is_success
    assert served.requests[0]["prompt"].endswith("<think>\n\n</think>\n\n")


def test_the_model_is_listed_for_both_clients(served):
    (listed,) = served.http.get("/v1/models").json()["data"]
    assert ModelInfo.model_validate(listed).max_input_tokens == listed["max_model_len"] == 4096
    for client in (served.openai, served.anthropic):
        assert [model.id for model in client.models.list()] == [client.models.retrieve(served.model).id]


@pytest.mark.parametrize(("limit", "length"), [(None, 16), (-1, 40)])
def test_a_completion_is_short_unless_its_limit_is_lifted(served, limit, length):
    served.script("x" * 40)
    assert served.post("completions", prompt="x", max_tokens=limit).json()["choices"][0]["text"] == "x" * length
