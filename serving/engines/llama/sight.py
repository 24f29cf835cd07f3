"""Prompts with images for llama-server, which takes those only as one string with a marker for each image."""

import asyncio
import base64
import secrets
from collections.abc import Awaitable, Callable, Sequence

from inhouse.models.metadata.gguf_file import ModelFile
from inhouse.serving.engines.image_tokens import ImagePiece, ImageTokenizer, runs_of
from inhouse.serving.templates.added_tokens import AddedTokens
from inhouse.serving.wire import Json

SEPARATOR = "\u2063"
"""An invisible character. It stands inside an added token that is content, since the engine would match that anew."""
Post = Callable[[str, Json], Awaitable[Json]]


class Sight:
    def __init__(self, post: Post, model: ModelFile, marker: str) -> None:
        self._post = post
        self._model = model
        self._marker = marker
        self._added = AddedTokens([*model.added_tokens, marker])
        self._added_by_id: dict[int, str] = {}
        self._boundary = f"#{secrets.token_hex()}#"
        self._boundary_ids: list[int] = []
        self._leading_space = ""
        """What the vocabulary puts in front of each text, and would put there a second time."""
        self.images = ImageTokenizer(self._count)

    async def learn_vocabulary(self) -> None:
        """Ask the engine for the ids of the added tokens."""
        tokens = await self._post("/tokenize", {"content": list(self._added.tokens), "with_pieces": True})
        pieces = ((token["id"], str(token["piece"])) for token in tokens["tokens"])
        self._added_by_id = {token: text for token, text in pieces if text in self._added.tokens}
        self._boundary_ids = (await self._post("/tokenize", {"content": [self._boundary]}))["tokens"]
        spelt = await self._detokenize(self._boundary_ids)
        self._leading_space = spelt.removesuffix(self._boundary)

    async def prompt(self, ids: Sequence[int]) -> Json:
        """Return the prompt as a string and its images. Only what was an added token in `ids` becomes one again."""
        plain: list[int] = []
        structure = []
        images = []
        for run in runs_of(ids):
            if isinstance(run, ImagePiece):
                plain += self._boundary_ids
                structure.append(self._marker)
                images.append(base64.b64encode(run.data).decode())
                continue
            for token in run:
                if token in self._added_by_id:
                    plain += self._boundary_ids
                    structure.append(self._added_by_id[token])
                else:
                    plain.append(token)
        texts = (await self._detokenize(plain)).split(self._leading_space + self._boundary)
        text = await asyncio.to_thread(self._joined, texts, structure)
        return {"prompt_string": text, "multimodal_data": images}

    def _joined(self, texts: Sequence[str], structure: Sequence[str]) -> str:
        contents = (self._added.broken(text.removeprefix(self._leading_space), SEPARATOR) for text in texts)
        whole = "".join(content + token for content, token in zip(contents, [*structure, ""], strict=True))
        return whole.removeprefix(self._model.bos) if self._model.adds_bos else whole  # The engine adds it.

    async def _detokenize(self, ids: list[int]) -> str:
        return str((await self._post("/detokenize", {"tokens": ids}))["content"])

    async def _count(self, messages: list[Json]) -> int:
        return int((await self._post("/v1/chat/completions/input_tokens", {"messages": messages}))["input_tokens"])
