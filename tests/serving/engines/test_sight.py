"""Images on the real engines, with SmolVLM-256M. The pictures are wide, since it then encodes the fewest tiles."""

import asyncio
import contextlib
from dataclasses import replace

import pytest

from inhouse.models.profile import Sampling
from inhouse.serving.chat import Message, Request, Tool
from inhouse.serving.engines.launch import loaded
from inhouse.serving.generation.local_model import LocalModel
from inhouse.serving.images import prepare_image
from inhouse.serving.wire import image_json
from tests.pictures import picture
from tests.serving.examples import STRING, collected, record
from tests.serving.families import continued
from tests.serving.launches import launch_on_one_core

pytestmark = pytest.mark.engines
VLLM_BLOCK = 128
IMAGES = dict(prepare_image(picture(size=(512, 128), **kind)) for kind in ({}, {"colour": "white", "word": "HOUSE"}))
RED, HOUSE = IMAGES
COLOUR = "What colour is this image?"
WORD = "What word is written in this image?"
PAINT = Tool("paint", "Paint the wall.", record({"colour": STRING | {"enum": ["red", "blue"]}}, "colour"))


@pytest.fixture(scope="module")
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture(scope="module", params=["llama-server", "vllm"])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def engine(run, name, program_of, seeing_model_for):
    stack = contextlib.AsyncExitStack()
    launch = launch_on_one_core(name, program_of(name), seeing_model_for(name).path, 2048)
    yield run(stack.enter_async_context(loaded(launch)))
    run(stack.aclose())


@pytest.fixture(scope="module")
def ask(run, engine, name, seeing_model_for):
    model = LocalModel(engine, seeing_model_for(name))
    return lambda request: run(collected(model.reply(request)))[-1]


def about(image, text, **options):
    messages = (Message("user", text, images=(image,)),)
    return Request(messages, sampling=Sampling(temperature=0), image_bytes=IMAGES.get, **{"max_tokens": 24} | options)


@pytest.mark.parametrize(("image", "question", "answer"), [(HOUSE, WORD, "house"), (RED, COLOUR, "red")])
def test_it_sees_and_answers_as_the_engines_own_chat_route_does(run, engine, ask, name, image, question, answer):
    reply = ask(about(image, question))
    assert answer in reply.message.text.lower()
    content = [image_json(image, IMAGES[image]), {"type": "text", "text": question}]
    body = {"messages": [{"role": "user", "content": content}], "temperature": 0, "max_tokens": 24}
    own = run(engine.process.client.post("/v1/chat/completions", json=body)).json()
    if name == "llama-server":
        assert reply.message.text == own["choices"][0]["message"]["content"].removesuffix("<end_of_utterance>").strip()
    # vLLM hands this template a list of parts, for which it writes no space before an image. Its words can then differ.
    assert reply.usage.prompt == own["usage"]["prompt_tokens"] + (name == "vllm")


def test_a_forced_call_is_well_formed_and_the_next_step_reads_only_its_new_tokens(ask, name):
    request = about(RED, "Paint the wall in this colour.", tools=(PAINT,), must_call=True, parallel_calls=False)
    first = ask(replace(request, max_tokens=200))
    (call,) = first.message.calls
    assert call.name == "paint" and call.arguments["colour"] in ("red", "blue")
    result = Message("tool", WORD, call_id=call.id, images=(HOUSE,))
    second = ask(replace(continued(request, first.message, result), must_call=False, allowed=()))
    # The call may be tokenised otherwise than it was written, and vLLM keeps whole blocks.
    kept = first.usage.prompt // VLLM_BLOCK * VLLM_BLOCK if name == "vllm" else first.usage.prompt
    assert second.usage.cached >= kept > 300
    assert "house" in second.message.text.lower()


def test_text_beside_an_image_stays_text(run, engine, ask, name):
    marker = run(engine.process.client.get("/props")).json().get("media_marker", "")
    plain = ask(about(RED, "Say", max_tokens=1))
    for text in ("<image>", "<end_of_utterance>", marker or "<__media__>"):
        usage = ask(about(RED, f"Say{text}", max_tokens=1)).usage
        assert usage.prompt >= plain.usage.prompt + 3
        if name == "llama-server":
            prompt = run(engine.sight.prompt(run(engine.tokenize([text[0], text[1:]]))))
            assert prompt["prompt_string"] == f"{text[0]}\u2063{text[1:]}"
