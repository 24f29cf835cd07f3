"""The API on llama-server, with the smallest model."""

import contextlib
import json
import math
import os
import threading

import jsonschema
import ollama
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from inhouse.models.catalog import EMBEDDER
from inhouse.runtime.daemon.link import ask_all
from tests.runtime.api.served import HELLO, TOOLS, WEATHER, Served
from tests.scripted import PATIENCE, Inhouse
from tests.serving.conftest import embedder_folder, llama_server, small_model, supplies

__all__ = ["embedder_folder", "llama_server", "small_model", "supplies"]
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 12))
LIMITS = {"/v1/responses": ["max_output_tokens"], "/v1/chat/completions": ["max_tokens", "max_completion_tokens"]}


@pytest.fixture(scope="module")
def real(tmp_path_factory, llama_server, small_model, embedder_folder):
    with contextlib.closing(Inhouse(tmp_path_factory.mktemp("real"))) as inhouse:
        (inhouse.home / "models").symlink_to(embedder_folder.parent)
        # On one thread: two that wait for each other crawl while another test has a core.
        served = Served(inhouse, "--context", "2048", model=small_model.path, llama_server=llama_server, threads=1)
        threading.Thread(target=served.process.stderr.readlines, daemon=True).start()
        yield served
        served.http.close()


def test_a_model_that_knows_no_tools_still_makes_a_valid_call(real):
    choice = {"type": "function", "function": {"name": "weather"}}
    schema = WEATHER | {"properties": {"city": {"type": "string", "maxLength": 9}}, "additionalProperties": False}
    tools = [{"type": "function", "function": {"name": "weather", "parameters": schema}}]
    asked = {"messages": [{"role": "user", "content": "The weather in Oslo?"}], "temperature": 0}
    reply = real.openai.chat.completions.create(model=real.model, tools=tools, tool_choice=choice, **asked)
    (call,) = reply.choices[0].message.tool_calls
    jsonschema.validate(json.loads(call.function.arguments), schema)


def test_a_seed_repeats_a_reply(real):
    def text(seed):
        asked = {"temperature": 2, "top_k": 0, "min_p": 0, "max_tokens": 6, "seed": seed}
        return real.chat(messages=HELLO, tools=TOOLS, tool_choice="none", **asked).json()["choices"][0]["message"]

    text(0)  # From here on each request finds the same cache.
    assert text(1) == text(1) != text(2)


def test_embeddings_are_near_in_meaning_and_never_cut(real):
    texts = ["The cat sleeps.", "A kitten naps.", "Taxes are due."]
    cat, kitten, taxes = (item.embedding for item in real.openai.embeddings.create(model=EMBEDDER, input=texts).data)
    assert math.dist(cat, kitten) < math.dist(cat, taxes)
    assert real.post("embeddings", model=EMBEDDER, input="word " * 600).json()["error"]["code"] == (
        "context_length_exceeded"
    )


def test_ollama_s_embeddings_are_cut_unless_the_client_forbids_it(real):
    cat, long = real.ollama.embed(f"{EMBEDDER}:latest", ["The cat sleeps.", "word " * 600]).embeddings
    assert cat == real.post("embeddings", model=EMBEDDER, input="The cat sleeps.").json()["data"][0]["embedding"]
    assert cat == real.ollama.embeddings(EMBEDDER, "The cat sleeps.").embedding
    assert long == real.ollama.embed(EMBEDDER, "word " * 510, truncate=False).embeddings[0]
    with pytest.raises(ollama.ResponseError, match="limit is 512"):
        real.ollama.embed(EMBEDDER, "word " * 600, truncate=False)
    assert real.ollama.show(EMBEDDER).capabilities == ["embedding"]


def test_a_client_s_system_text_is_read_once_for_all_its_conversations(real):
    def usage(question):
        messages = [
            {"role": "system", "content": "Answer questions briefly. " * 80},
            {"role": "user", "content": question},
        ]
        return real.chat(messages=messages, max_tokens=1).json()["usage"]

    assert usage("Who?")["prompt_tokens_details"]["cached_tokens"] < 10
    ask_all(real.inhouse.paths, "stop", real.inhouse.daemons[0]["engines"][0]["model"])
    assert real.inhouse.daemons[0]["engines"] == []
    second = usage("Why?")
    assert 300 < second["prompt_tokens_details"]["cached_tokens"] > second["prompt_tokens"] - 10


def test_no_request_is_a_server_error(real):
    """The model's name is put right, or nearly every request would stop at that, and replies are kept short."""
    operations = [each.ok() for each in schemathesis.openapi.from_url(f"{real.url}/openapi.json").get_all_operations()]
    statuses = set()
    for operation in operations:

        @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]))
        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        def send(case):
            if isinstance(case.body, dict):
                case.body["model"] = EMBEDDER if "embed" in case.path else real.model
                case.body |= dict.fromkeys(LIMITS.get(case.path, ["max_tokens"]), 2)
                case.body["options"] = {"num_predict": 2}
            response = case.call(timeout=PATIENCE)
            statuses.add(response.status_code)
            assert response.status_code < 500, response.text

        send()
    assert {200, 400} <= statuses


def test_the_embedder_of_the_settings_is_served_under_its_own_name(inhouse, embedder_folder):
    (own := inhouse.project / "my embedder").symlink_to(embedder_folder)
    served = Served(inhouse, embedder=own)
    answer = served.post("embeddings", model="my-embedder", input="The cat sleeps.").json()
    assert (answer["model"], len(answer["data"][0]["embedding"])) == ("my-embedder", 384)
    assert "Ask for my-embedder" in served.post("embeddings", model=EMBEDDER, input="Hi").text
    assert served.ollama.show("my-embedder").capabilities == ["embedding"]
    served.stop()
