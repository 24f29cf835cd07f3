"""/v1/responses, through OpenAI's own client."""

import json

import pytest
from openai.types.responses import Response

from tests.runtime.api.served import FUNCTIONS, HELLO
from tests.scripted import call

TOOLS = [{"type": "function", **function} for function in FUNCTIONS]


@pytest.fixture(params=["streamed", "whole"])
def ask(request, served):
    def ask(given=HELLO, **options):
        responses, options = served.openai.responses, {"model": served.model, "input": given, **options}
        if request.param == "whole":
            return responses.create(**options)
        with responses.stream(**options) as stream:
            return stream.get_final_response()

    return ask


def test_a_round_trip(served, ask):
    served.script(f"<think>Hm.</think>Let me see. {call('weather', city='Tromsø')}", "Cold.")
    first = ask(tools=TOOLS, instructions="Be brief.")
    thought, _, made = first.output
    assert (thought.content[0].text, first.output_text) == ("Hm.", "Let me see.")
    assert first.usage.output_tokens_details.reasoning_tokens == len("Hm.</think>")
    assert (made.name, json.loads(made.arguments)) == ("weather", {"city": "Tromsø"})
    result = {"type": "function_call_output", "call_id": made.call_id, "output": "Snow"}
    second = ask([*HELLO, *first.output, result], tools=TOOLS, instructions="Be brief.")
    assert (second.status, second.output_text) == ("completed", "Cold.")
    assert all(words in served.requests[1]["prompt"] for words in ("Be brief.", "Snow"))
    assert second.usage.input_tokens_details.cached_tokens == first.usage.total_tokens - 1


def test_namespaces_are_flattened_and_hosted_tools_skipped_with_a_note(served):
    served.script(call("home__clock"))
    tools = [{"type": "namespace", "name": "home", "tools": TOOLS}, {"type": "web_search"}]
    response = served.post("responses", input="Time?", tools=tools)
    (made,) = response.json()["output"]
    assert (made["namespace"], made["name"]) == ("home", "clock")
    assert response.headers["Inhouse-Skipped-Tools"] == '["web_search"]'


def test_a_freeform_tool_takes_and_gives_plain_text(served, ask):
    patch = '*** Begin Patch\n+"é"\n*** End Patch'
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: PATCH"}
    tools = [{"type": "custom", "name": "apply_patch", "description": "Edits files.", "format": grammar}]
    served.script(call("apply_patch", input=patch), "Done.")
    first = ask(tools=tools, tool_choice={"type": "custom", "name": "apply_patch"})
    (made,) = first.output
    assert (made.type, made.name, made.input) == ("custom_tool_call", "apply_patch", patch)
    result = {"type": "custom_tool_call_output", "call_id": made.call_id, "output": "Applied"}
    second = ask([*HELLO, made, result], tools=tools)
    assert all(words in served.requests[1]["prompt"] for words in ("start: PATCH", "Applied"))
    assert second.usage.input_tokens_details.cached_tokens == first.usage.total_tokens - 1


def test_codex_s_catalog_offers_apply_patch_and_the_true_context(served):
    (model,) = served.http.get("/v1/codex/models?client_version=1").json()["models"]
    assert (model["slug"], model["context_window"], model["apply_patch_tool_type"]) == (served.model, 4096, "freeform")


def test_one_function_can_be_required(served, ask):
    served.script(call("clock"))
    assert ask(tools=TOOLS, tool_choice={"type": "function", "name": "clock"}).output[0].name == "clock"
    assert "weather" not in served.requests[0]["grammar"]


def test_a_reply_that_is_cut_off_is_incomplete(served):
    served.script("One two three.")
    response = Response.model_validate(served.post("responses", input="Count.", max_output_tokens=3).json())
    assert (response.output_text, response.incomplete_details.reason) == ("One", "max_output_tokens")
