"""How a prompt with images is put to each engine."""

import asyncio
import base64
import pickle
import re
from dataclasses import replace
from pathlib import Path

import pytest

from inhouse.models.metadata.gguf_file import ModelFile
from inhouse.serving.engines.image_tokens import ImagePiece, tokenize_pieces
from inhouse.serving.engines.llama.sight import SEPARATOR, Sight
from inhouse.serving.images import prepare_image
from inhouse.serving.templates.template import ChatTemplate
from tests.pictures import picture

ADDED = ("<s>", "<end>")
MODEL = ModelFile(Path("m"), 0, 0, "", ADDED, "<s>", "<end>", adds_bos=True)
RED, BLUE = (ImagePiece(*prepare_image(picture(colour))) for colour in ("red", "blue"))


class Routes:
    """llama-server's routes for a vocabulary of characters, which may put a space before each text."""

    def __init__(self, space):
        self.space = space

    async def tokenize(self, texts):
        parts = (part for text in texts for part in re.split("(<s>|<end>)", text) if part)
        return [n for part in parts for n in ([ADDED.index(part)] if part in ADDED else map(ord, self.space + part))]

    async def post(self, route, body):
        if route == "/detokenize":
            return {"content": "".join(map(chr, body["tokens"]))}
        if route.endswith("input_tokens"):
            return {"input_tokens": 7 + 5 * len(body["messages"][0]["content"])}
        ids = await self.tokenize(body["content"])
        pieces = [{"id": token, "piece": ADDED[token] if token < len(ADDED) else chr(token)} for token in ids]
        return {"tokens": pieces if body.get("with_pieces") else ids}


@pytest.mark.parametrize("space", ["", " "])
@pytest.mark.parametrize(("adds_bos", "start"), [(True, ""), (False, "<s>")])
def test_llama_server_gets_a_string_in_which_only_the_structure_is_special(space, adds_bos, start):
    async def prompt():
        routes = Routes(space)
        sight = Sight(routes.post, replace(MODEL, adds_bos=adds_bos), "<media>")
        await sight.learn_vocabulary()
        ids = await tokenize_pieces(["<s> a", RED, RED, BLUE, "b<end>"], routes.tokenize, sight.images)
        assert sum(token < 0 for token in ids) == 15
        ids += map(ord, f"{space}<end> é <media>")
        return await sight.prompt(pickle.loads(pickle.dumps(ids)))

    assert asyncio.run(prompt()) == {
        "prompt_string": f"{start} a<media><media><media>b<end><{SEPARATOR}end> é <{SEPARATOR}media>",
        "multimodal_data": [base64.b64encode(piece.data).decode() for piece in (RED, RED, BLUE)],
    }


@pytest.mark.parametrize(
    ("name", "placeholder"), [("Qwen3.5-4B", "<|vision_start|><|image_pad|><|vision_end|>"), ("SmolLM2", "")]
)
def test_vllms_placeholder_is_the_templates_own(model_with, name, placeholder):
    assert ChatTemplate(model_with(name)).image_placeholder() == placeholder
