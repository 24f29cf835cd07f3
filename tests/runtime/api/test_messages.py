"""/v1/messages, through Anthropic's own client."""

import anthropic
import pytest

from tests.runtime.api.served import FUNCTIONS, HELLO
from tests.scripted import call

TOOLS = [{"name": f["name"], "description": f["description"], "input_schema": f["parameters"]} for f in FUNCTIONS]
THINKING = {"type": "enabled", "budget_tokens": 100}


@pytest.fixture(params=["streamed", "whole"])
def ask(request, served):
    def ask(messages=HELLO, **options):
        options = {"model": served.model, "messages": messages, "max_tokens": 500, **options}
        if request.param == "whole":
            return served.anthropic.messages.create(**options)
        with served.anthropic.messages.stream(**options) as stream:
            return stream.get_final_message()

    return ask


def test_a_round_trip(served, ask):
    served.script(f"<think>Hm.</think>Let me see. {call('weather', city='Tromsø')}", "No luck.")
    first = ask(tools=TOOLS, thinking=THINKING)
    thought, text, use = first.content
    assert (thought.thinking, text.text, use.name, use.input) == ("Hm.", "Let me see.", "weather", {"city": "Tromsø"})
    result = {"type": "tool_result", "tool_use_id": use.id, "content": "Offline", "is_error": True}
    history = [*HELLO, {"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
    second = ask(history, tools=TOOLS, thinking=THINKING)
    assert [first.stop_reason, second.stop_reason, second.content[0].text] == ["tool_use", "end_turn", "No luck."]
    assert "Error: Offline" in served.requests[1]["prompt"]
    assert second.usage.cache_read_input_tokens > first.usage.input_tokens + first.usage.cache_read_input_tokens


def test_a_client_that_asked_for_no_thinking_gets_the_text_first(served, ask):
    served.script("<think>Hm.</think>One. Two.")
    message = ask(stop_sequences=[" Two"])
    assert [block.text for block in message.content] == ["One."]
    assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", " Two")


def test_one_tool_can_be_required(served, ask):
    served.script(call("clock"))
    assert ask(tools=TOOLS, tool_choice={"type": "tool", "name": "clock"}).content[0].input == {}
    assert "weather" not in served.requests[0]["grammar"]


def test_the_count_is_that_of_the_prompt(served):
    served.script("Hi.")
    asked = {"model": served.model, "messages": HELLO, "tools": TOOLS, "system": "Be brief."}
    count = served.anthropic.messages.count_tokens(**asked).input_tokens
    served.anthropic.messages.create(max_tokens=9, **asked)
    assert count == len(served.requests[0]["prompt"])


def test_a_request_for_no_tokens_only_warms_the_cache(served, ask):
    served.script("", "Hi.")
    warming = ask(tools=TOOLS, max_tokens=0)
    assert (warming.content, warming.stop_reason, warming.usage.output_tokens) == ([], "max_tokens", 0)
    assert ask(tools=TOOLS).usage.input_tokens == 1


def test_an_error_has_anthropic_s_shape(ask):
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long") as raised:
        ask([{"role": "user", "content": "x" * 5000}])
    assert (raised.value.body["type"], raised.value.body["error"]["type"]) == ("error", "invalid_request_error")
