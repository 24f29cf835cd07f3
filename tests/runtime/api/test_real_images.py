"""Images through the official clients, on llama-server with SmolVLM-256M."""

import base64
import contextlib

import pytest

from tests.pictures import data_url, picture
from tests.runtime.api.served import Served
from tests.scripted import Inhouse
from tests.serving.conftest import llama_server, seeing_model_for, supplies

__all__ = ["llama_server", "seeing_model_for", "supplies"]
pytestmark = pytest.mark.engines


@pytest.fixture(scope="module")
def real(tmp_path_factory, llama_server, seeing_model_for):
    with contextlib.closing(Inhouse(tmp_path_factory.mktemp("real"))) as inhouse:
        model = seeing_model_for("llama-server").path
        served = Served(inhouse, "--context", "2048", model=model, llama_server=llama_server, threads=1)
        yield served
        served.stop()


@pytest.mark.parametrize(
    ("colour", "word", "question"),
    [("blue", "", "What colour is this image?"), ("white", "TIGER", "What word is written in this image?")],
)
def test_both_clients_get_the_answer_and_the_image_is_encoded_once(real, colour, word, question):
    data = picture(colour, (512, 128), word=word)
    text = {"type": "text", "text": question}
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": data_url(data)}}, text]}]
    first = real.openai.chat.completions.create(model=real.model, messages=messages, max_tokens=24)
    assert (word or colour).lower() in first.choices[0].message.content.lower()
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(data).decode()}
    messages = [{"role": "user", "content": [{"type": "image", "source": source}, text]}]
    second = real.anthropic.messages.create(model=real.model, messages=messages, max_tokens=24)
    assert (word or colour).lower() in second.content[0].text.lower()
    counted = real.anthropic.messages.count_tokens(model=real.model, messages=messages).input_tokens
    assert counted == first.usage.prompt_tokens > 300
    assert second.usage.cache_read_input_tokens == counted - 1
