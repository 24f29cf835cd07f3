"""The engine protocol, spoken to llama-server's /completion route."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

import httpx2

from inhouse.hardware.errors import Problem
from inhouse.models.metadata.gguf_file import ModelFile
from inhouse.models.profile import Sampling
from inhouse.serving.chat import ContextFull, Usage
from inhouse.serving.engines.image_tokens import Piece, has_images, tokenize_pieces
from inhouse.serving.engines.llama.sight import SEPARATOR, Sight
from inhouse.serving.engines.process import EngineProcess
from inhouse.serving.engines.protocol import BrokeGrammar, Chunk, Constraint, End, Overloaded
from inhouse.serving.wire import Json, server_events

WORD_TRIGGER = 1
ANY_SEED = 2**32 - 1
LONG_PROMPT = 512


@dataclass(frozen=True)
class LlamaServer:
    process: EngineProcess
    context: int
    sight: Sight | None = None

    @property
    def sees(self) -> bool:
        return self.sight is not None

    @property
    def client(self) -> httpx2.AsyncClient:
        return self.process.client

    async def seeing(self, model: ModelFile) -> "LlamaServer":
        """Return a client that takes images, for an engine that was started with the projector of `model`."""
        with self.process.explained():
            properties = (await self.client.get("/props")).json()
        sight = Sight(self._post, model, properties["media_marker"])
        await sight.learn_vocabulary()
        return replace(self, sight=sight)

    async def tokenize(self, pieces: Sequence[Piece]) -> list[int]:
        return await tokenize_pieces(pieces, self._tokenize_texts, self.sight.images if self.sight else None)

    async def _tokenize_texts(self, texts: list[str]) -> list[int]:
        return list((await self._post("/tokenize", {"content": texts}))["tokens"])

    async def _post(self, route: str, body: Json) -> Json:
        with self.process.explained():
            response = await self.client.post(route, json=body)
            await _raise_for_status(response)
        return dict(response.json())

    async def slot(self, number: int, action: Literal["save", "restore", "erase"], file: str = "") -> bool:
        """Save a slot's state to `file`, restore it from there, or erase it. Return whether that succeeded."""
        with self.process.explained():
            response = await self.client.post(f"/slots/{number}", params={"action": action}, json={"filename": file})
        return response.is_success

    async def idle_slots(self) -> list[int]:
        """Return the slots that have no request, from the one that was given its last the longest ago."""
        with self.process.explained():
            response = await self.client.get("/slots")
        slots = sorted(response.json() if response.is_success else [], key=lambda slot: slot.get("id_task", -1))
        return [slot["id"] for slot in slots if not slot["is_processing"]]

    async def generate(
        self,
        ids: Sequence[int],
        sampling: Sampling,
        max_tokens: int,
        constraint: Constraint | None = None,
        fixed: Sequence[int] = (),
        slot: int | None = None,
    ) -> AsyncGenerator[Chunk | End]:
        """Continue `ids` in the given `slot`, or else in the one whose cache the engine finds most useful."""
        body: Json = {
            "prompt": list(ids),
            "n_predict": max_tokens,
            "stream": True,
            "cache_prompt": True,
            "return_tokens": True,
            "timings_per_token": True,
            "return_progress": True,
            **asdict(sampling),
            "seed": ANY_SEED if sampling.seed is None else sampling.seed % ANY_SEED,
        }
        separator = ""  # The model may copy one from its prompt, and it must not get into a file.
        if self.sight and has_images(ids):
            body["prompt"] = await self.sight.prompt(ids)
            separator = SEPARATOR
        if slot is not None:
            body["id_slot"] = slot
        if fixed:  # The worker makes checkpoints there. llama-server passes over a field that it does not know.
            body["fixed"] = list(fixed)
        if constraint:
            body["grammar"] = constraint.grammar
            if opener := constraint.opener:
                trigger = {"type": WORD_TRIGGER, "value": opener}
                body |= {"grammar_lazy": True, "grammar_triggers": [trigger], "preserved_tokens": [opener]}
        held: Chunk | None = None  # Only the next event tells whether a token ended the turn.
        count = 0
        with self.process.explained():
            async with self.client.stream("POST", "/completion", json=body) as response:
                await _raise_for_status(response)
                async for event in server_events(response):
                    if "error" in event:
                        raise _failure(event["error"])
                    if progress := event.get("prompt_progress"):
                        new = progress["total"] - progress["cache"]
                        if new > LONG_PROMPT:
                            yield Chunk("", (), reading=(progress["processed"] - progress["cache"], new))
                        continue
                    if held and event.get("stop_type") != "eos":
                        yield held
                    if event["stop"]:
                        yield End(_usage(event["timings"]), cut_off=event["stop_type"] == "limit")
                        return
                    tokens = event["tokens"]
                    if event["tokens_predicted"] - count > len(tokens):
                        # The stream leaves out the id of a token that ends in mid-character.
                        tokens = await self.tokenize([event["content"]])
                    held = Chunk(event["content"].replace(separator, ""), tuple(tokens), _usage(event["timings"]))
                    count = event["tokens_predicted"]
            raise httpx2.ReadError("the stream ended early")


def _usage(timings: Json) -> Usage:
    seconds = (round(timings[key] / 1000, 3) for key in ("prompt_ms", "predicted_ms"))
    return Usage(timings["cache_n"], timings["prompt_n"], timings["predicted_n"], *seconds)


async def _raise_for_status(response: httpx2.Response) -> None:
    if response.is_error:
        await response.aread()
        raise _failure(response.json()["error"])


def _failure(error: Json) -> Exception:
    message = str(error.get("message"))
    if error.get("type") == "exceed_context_size_error":
        return ContextFull(message)
    if "Context size has been exceeded" in message:
        return Overloaded(message)
    if "empty grammar stack" in message:
        return BrokeGrammar(message)
    return Problem(
        f"The engine refused a request: {message[:300]}",
        "If this is your own llama-server, update it, or take it off PATH to have inhouse build the pinned one.",
    )
