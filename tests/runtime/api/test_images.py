"""Images in each of the APIs, for a model that sees."""

import base64
import contextlib

import pytest

from inhouse.runtime.api.images import MAX_IMAGES
from inhouse.serving.images import prepare_image
from tests.models import loopback
from tests.pictures import data_url, picture
from tests.runtime.api.served import HELLO, Served
from tests.runtime.api.test_history import ANSWER, called, prompt_for
from tests.scripted import Inhouse
from tests.scripted_engine import MEDIA_MARKER, image_text
from tests.scripted_models import write_projector

RED = picture("red")
BLUE = picture("blue")
BOTH = "".join(image_text(prepare_image(data)[1]) for data in (RED, BLUE))
LOOK = {"type": "text", "text": "Look."}


def chat_part(url):
    return {"type": "image_url", "image_url": {"url": url}}


def anthropic_part(data):
    return {"type": "image", "source": {"type": "base64", "data": base64.b64encode(data).decode()}}


def user(*content):
    return {"role": "user", "content": list(content)}


CHAT = [chat_part(data_url(RED)), LOOK, chat_part(data_url(BLUE))]
ANTHROPIC = [anthropic_part(RED), anthropic_part(BLUE), LOOK]
RESPONSES = [*({"type": "input_image", "image_url": data_url(data)} for data in (RED, BLUE)), LOOK]
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "look"}]}
CALL = {"type": "function_call", "call_id": "c1", "name": "look"}


@pytest.fixture(scope="module")
def seeing(tmp_path_factory):
    with contextlib.closing(Inhouse(tmp_path_factory.mktemp("seeing"))) as inhouse:
        write_projector(inhouse.model)
        served = Served(inhouse, "--context", "4096")
        yield served
        served.stop()


@pytest.mark.parametrize(
    ("route", "role", "history"),
    [
        ("chat/completions", "user", [user(*CHAT)]),
        ("chat/completions", "tool", [*HELLO, called()[0], called()[1] | {"content": CHAT}]),
        ("messages", "user", [user(*ANTHROPIC)]),
        ("messages", "tool", [*HELLO, USE, user({"type": "tool_result", "tool_use_id": "c1", "content": ANTHROPIC})]),
        ("responses", "user", [user(*RESPONSES)]),
        ("responses", "tool", [*HELLO, CALL, {"type": "function_call_output", "call_id": "c1", "output": RESPONSES}]),
    ],
)
def test_images_reach_the_model_in_their_order(seeing, route, role, history):
    prompt = prompt_for(seeing, route, **{"input" if route == "responses" else "messages": history})
    assert f"<|im_start|>{role}\n{BOTH}Look.<|im_end|>" in prompt


def test_ollamas_routes_take_images_and_clients_are_told_that_the_model_sees(seeing):
    seeing.script("One.", "Two.")
    seeing.ollama.chat(seeing.model, [{"role": "user", "content": "Look.", "images": [RED, BLUE]}])
    seeing.ollama.generate(seeing.model, "Look.", images=[RED, BLUE])
    assert [f"{BOTH}Look." in request["prompt"] for request in seeing.requests] == [True, True]
    assert "vision" in seeing.ollama.show(seeing.model).capabilities
    assert seeing.http.get("/v1/codex/models").json()["models"][0]["input_modalities"] == ["text", "image"]


def test_images_are_counted_and_then_found_in_the_cache(seeing):
    seeing.script("Hi.", "Bye.")
    first = seeing.chat(messages=[user(*CHAT)]).json()["usage"]
    counted = seeing.post("messages/count_tokens", messages=[user(*ANTHROPIC)]).json()["input_tokens"]
    assert first["prompt_tokens"] == counted == len(seeing.requests[0]["prompt"])
    second = seeing.chat(messages=[user(*CHAT), ANSWER, *HELLO]).json()["usage"]
    assert second["prompt_tokens_details"]["cached_tokens"] >= counted + len("Hi.")


def test_the_engines_marker_in_a_text_is_no_image(seeing):
    history = [user(*CHAT, {"type": "text", "text": MEDIA_MARKER})]
    assert f"{BOTH}Look.\n\n{MEDIA_MARKER}" in prompt_for(seeing, "chat/completions", messages=history)


def test_a_separator_that_the_model_copies_is_taken_out(seeing):
    seeing.script("<\u2063b>")
    assert seeing.chat(messages=[user(*CHAT)]).json()["choices"][0]["message"]["content"] == "<b>"


def test_an_images_url_is_never_fetched(seeing):
    asked = []
    with loopback.serving(asked.append) as url:
        by_url = {"type": "image", "source": {"type": "url", "url": f"{url}/a.png"}}
        for route, part in (("chat/completions", chat_part(f"{url}/a.png")), ("messages", by_url)):
            response = seeing.post(route, messages=[user(part)], max_tokens=9)
            assert (response.status_code, "no URL or file is ever fetched" in response.text) == (400, True)
    assert not asked


@pytest.mark.parametrize(("data", "words"), [(RED[:60], "cut short"), (b"text", "not a PNG")])
def test_a_bad_image_is_refused_when_it_is_new_and_later_becomes_a_note(seeing, data, words):
    bad = user(anthropic_part(data))
    response = seeing.post("messages", messages=[bad], max_tokens=9)
    assert response.status_code == 400
    assert "Could not process image" in response.text and words in response.text
    assert words in prompt_for(seeing, "messages", messages=[bad, ANSWER, *HELLO])


def test_too_many_images_are_too_long_a_prompt(seeing):
    error = seeing.chat(messages=[user(*[CHAT[0]] * (MAX_IMAGES + 1))]).json()["error"]
    assert (error["code"], f"{MAX_IMAGES} images" in error["message"]) == ("context_length_exceeded", True)
