"""The engine protocol, spoken to vLLM's /v1/completions. Text is tokenised and decoded here, token by token."""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import httpx2

from inhouse.hardware.errors import Problem
from inhouse.models.metadata.gguf_file import ModelFile
from inhouse.models.profile import Sampling
from inhouse.serving.chat import ContextFull, Usage
from inhouse.serving.engines.image_tokens import ImagePiece, ImageTokenizer, Piece, has_images, runs_of, tokenize_pieces
from inhouse.serving.engines.process import EngineProcess
from inhouse.serving.engines.protocol import Chunk, Constraint, End
from inhouse.serving.grammar.gbnf import literal
from inhouse.serving.templates.template import ChatTemplate
from inhouse.serving.wire import Json, image_json, server_events

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

LEAD_IN = 8
"""How many of the prompt's last tokens the decoder sees. Some tokenizers drop a space at the start of a text."""


@dataclass(frozen=True)
class Vllm:
    process: EngineProcess
    context: int
    tokenizer: "CompiledTokenizer"
    speculates: bool = False
    images: ImageTokenizer | None = None
    placeholder: Sequence[int] = ()
    """The tokens that stand for an image in a request. vLLM expands them."""

    @property
    def sees(self) -> bool:
        return self.images is not None

    def seeing(self, model: ModelFile) -> "Vllm":
        """Return a client that takes images, for an engine that was started with the encoder of `model`."""
        placeholder = ChatTemplate(model).image_placeholder()
        if not placeholder:
            raise Problem(f"The chat template of {model.path} has no place for an image.", "Try: --engine llama-server")
        return replace(self, images=ImageTokenizer(self._count), placeholder=self._encode(placeholder))

    async def tokenize(self, pieces: Sequence[Piece]) -> list[int]:
        with self.process.explained():  # Tokenising is also how the pool learns whether the engine is alive.
            if (await self.process.client.get("/health")).is_error:
                raise httpx2.ReadError("its core has died")
        return await tokenize_pieces(pieces, self._tokenize_texts, self.images)

    async def _tokenize_texts(self, texts: list[str]) -> list[int]:
        return await asyncio.to_thread(lambda: [token for text in texts for token in self._encode(text)])

    async def _count(self, messages: list[Json]) -> int:
        with self.process.explained():
            response = await self.process.client.post("/tokenize", json={"messages": messages})
        if response.is_error:
            raise self._failure(response.text)
        return int(response.json()["count"])

    def _encode(self, text: str) -> Sequence[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, padding=None, truncation=None).ids

    async def generate(
        self,
        ids: Sequence[int],
        sampling: Sampling,
        max_tokens: int,
        constraint: Constraint | None = None,
        fixed: Sequence[int] = (),
    ) -> AsyncGenerator[Chunk | End]:
        """Continue `ids`.

        vLLM has no lazy grammar, so it is stopped at the opener, and writes that again under the grammar.
        """
        if len(ids) >= self.context:
            raise ContextFull(f"The prompt takes {len(ids):,} of the context's {self.context:,} tokens.")
        prompt = list(ids)
        limit = min(len(ids) + max_tokens, self.context)
        grammar = constraint.grammar if constraint else None
        opener = constraint.opener if constraint else None
        before = None
        if constraint and opener:
            held: list[Chunk] = []
            async with aclosing(self._request(ids, sampling, limit, {"stop": [opener]})) as output:
                async for item in output:
                    if isinstance(item, End):
                        break
                    held.append(item)
                    while held and len(held[0].text) <= _start_of(opener, _text(held)):
                        prompt += held[0].ids
                        yield held.pop(0)
            assert isinstance(item, End)
            if opener not in _text(held):
                for chunk in held:
                    yield chunk
                yield item
                return
            lead = _text(held).partition(opener)[0]  # In the same token as the opener's start.
            grammar = _after(lead, constraint.grammar)
            before = replace(item.usage, generated=len(prompt) - len(ids))
        more = {"structured_outputs": {"grammar": grammar}} if grammar else {}
        async with aclosing(self._request(prompt, sampling, limit, more)) as output:
            async for item in output:
                yield replace(item, usage=_continued(before, item.usage)) if before else item

    async def _request(
        self, ids: Sequence[int], sampling: Sampling, limit: int, more: Json
    ) -> AsyncGenerator[Chunk | End]:
        settings = {"max_tokens": limit - len(ids), **_sampling(sampling), **more}
        if self.speculates:  # vLLM then refuses a request with any other.
            settings["min_p"] = 0
        settings |= {"skip_special_tokens": False, "spaces_between_special_tokens": False}
        if has_images(ids):  # The usual route takes none.
            route = "/inference/v1/generate"
            body = self._with_images(ids) | {"sampling_params": settings}
        else:
            route = "/v1/completions"
            body = {"prompt": list(ids), "return_token_ids": True, **settings}
        body |= {"stream": True, "stream_options": {"include_usage": True}}
        decoder = self.tokenizer.decode_stream([token for token in ids[-LEAD_IN:] if token >= 0])
        pending = list[int]()
        began = time.monotonic()
        read = 0.0
        count = 0
        cut_off = False

        def usage(cached: int = 0) -> Usage:
            return Usage(cached, len(ids) - cached, count, round(read - began, 3), round(time.monotonic() - read, 3))

        with self.process.explained():
            async with self.process.client.stream("POST", route, json=body) as response:
                if response.is_error:
                    raise self._failure((await response.aread()).decode(errors="replace"))
                async for event in server_events(response):
                    read = read or time.monotonic()
                    if "error" in event:
                        raise self._failure(str(event["error"]))
                    if not event["choices"]:
                        yield End(
                            usage(event["usage"].get("prompt_tokens_details", {}).get("cached_tokens", 0)), cut_off
                        )
                        return
                    (choice,) = event["choices"]
                    ended = choice["finish_reason"] == "stop" and not isinstance(choice["stop_reason"], str)
                    for token in choice["token_ids"][:-1] if ended else choice["token_ids"]:
                        count += 1
                        pending.append(token)
                        if text := decoder.step(token):
                            yield Chunk(text, tuple(pending), usage())
                            pending = []
                    if ended:  # The token that ends the turn is counted, but not passed on.
                        count += 1
                    cut_off = choice["finish_reason"] == "length"
            raise httpx2.ReadError("the stream ended early")

    def _with_images(self, ids: Sequence[int]) -> Json:
        tokens: list[int] = []
        parts = []
        for run in runs_of(ids):
            if isinstance(run, ImagePiece):
                tokens += self.placeholder
                parts.append({"type": "image_url", **image_json(run.image, run.data)["image_url"]})
            else:
                tokens += run
        return {"token_ids": tokens, "content_parts": parts}

    def _failure(self, message: str) -> Problem:
        return Problem(
            f"vLLM refused a request: {message[:300]}{self.process.log_tail()}",
            "If memory ran out, lower --context. Otherwise try: --engine llama-server",
        )


def _text(chunks: Sequence[Chunk]) -> str:
    return "".join(chunk.text for chunk in chunks)


def _start_of(opener: str, text: str) -> int:
    """Return where `opener` starts in `text`, or where it may yet turn out to."""
    return next(at for at in range(len(text) + 1) if opener.startswith(text[at : at + len(opener)]))


def _after(lead: str, grammar: str) -> str:
    """Return `grammar` with the text `lead` in front. No rule of ours refers to the root, which stands first."""
    return f"root ::= {literal(lead)} opened\nopened{grammar.removeprefix('root')}" if lead else grammar


def _continued(first: Usage, second: Usage) -> Usage:
    """Return the usage of a reply that took two requests. The second one's reading counts as decoding."""
    return first + Usage(generated=second.generated, decode_seconds=second.prompt_seconds + second.decode_seconds)


def _sampling(sampling: Sampling) -> Json:
    """Return the sampling settings, clamped to the ranges that vLLM accepts."""
    penalties = {name: min(max(getattr(sampling, name), -2), 2) for name in ("presence_penalty", "frequency_penalty")}
    return penalties | {
        "temperature": sampling.temperature,
        "top_p": min(max(sampling.top_p, 1e-6), 1),
        "top_k": max(sampling.top_k, 0),
        "min_p": sampling.min_p,
        "seed": None if sampling.seed is None else sampling.seed % 2**63,
    }
