"""The worker's routes. The model runs on the event loop's own thread, to which MLX ties its streams."""

import asyncio
import codecs
import json
import time
import traceback
from collections.abc import AsyncIterator, Iterator
from typing import Any

import numpy as np
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from inhouse.serving.engines.worker.cache import Backend, Cache
from inhouse.serving.engines.worker.mask import Mask
from inhouse.serving.engines.worker.sampling import Sampling, sample
from inhouse.serving.engines.worker.vocabulary import Vocabulary

Json = dict[str, Any]
ANY_SEED = 2**32 - 1


class Pieces(BaseModel):
    content: list[str]


class Completion(Sampling):
    prompt: list[int] = Field(min_length=1)
    n_predict: int
    seed: int = ANY_SEED
    grammar: str = ""
    grammar_triggers: tuple[Json, ...] = ()
    fixed: tuple[int, ...] = ()


def application(backend: Backend, context: int, batch: int, checkpoints: int) -> FastAPI:
    app = FastAPI(openapi_url=None)
    cache = Cache(backend, batch, checkpoints)
    lock = asyncio.Lock()

    @app.get("/health")
    @app.get("/props")
    async def properties() -> Json:
        return {"default_generation_settings": {"n_ctx": context}}

    @app.post("/tokenize")
    async def tokenize(pieces: Pieces) -> Json:
        return {"tokens": [token for piece in pieces.content for token in backend.vocabulary.encode(piece)]}

    @app.post("/completion")
    async def complete(completion: Completion, request: Request) -> StreamingResponse:
        async def stream() -> AsyncIterator[str]:
            async with lock:
                for event in _guarded(_events(completion, backend.vocabulary, cache, context), cache):
                    yield f"data: {json.dumps(event)}\n\n" if event else ":\n\n"
                    await asyncio.sleep(0)
                    if await request.is_disconnected():
                        return

        return StreamingResponse(stream(), media_type="text/event-stream")

    return app


def _guarded(events: Iterator[Json | None], cache: Cache) -> Iterator[Json | None]:
    """Yield `events`, and lock an exception into an error event."""
    try:
        yield from events
    except Exception as error:  # A library can fail in any way, and leave its cache half written.
        traceback.print_exc()
        cache.clear()
        yield {"error": {"message": f"{type(error).__name__}: {error}"}}


def _events(completion: Completion, vocabulary: Vocabulary, cache: Cache, context: int) -> Iterator[Json | None]:
    """Yield the events of one completion. None marks a pause in which the request can be cancelled."""
    ids = list(completion.prompt)
    length = len(completion.prompt)
    if length >= context:
        message = f"The prompt takes {length:,} of the context's {context:,} tokens."
        yield {"error": {"type": "exceed_context_size_error", "message": message}}
        return
    opener = "".join(trigger["value"] for trigger in completion.grammar_triggers[:1])
    mask = Mask(vocabulary, completion.grammar, opener) if completion.grammar else None
    random = np.random.default_rng(None if completion.seed == ANY_SEED else completion.seed)
    began = time.monotonic()
    cached = cache.reuse(ids)
    yield from cache.read_up_to_last(ids, completion.fixed)
    read = time.monotonic()

    def event(**more: object) -> Json:
        count = len(ids) - length
        timings = {"cache_n": cached, "prompt_n": length - cached, "predicted_n": count}
        timings |= {"prompt_ms": round(1000 * (read - began)), "predicted_ms": round(1000 * (time.monotonic() - read))}
        return {"stop": False, "tokens_predicted": count, "timings": timings, **more}

    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    sent = length
    while len(ids) < min(length + completion.n_predict, context):
        logits = cache.read(ids[-1:])[: len(vocabulary.pieces)]  # Many models pad their output beyond their tokens.
        if mask:
            mask.apply(logits)
        token = sample(logits, completion, ids, random)
        ids.append(token)
        if token in vocabulary.ends:
            yield event(content="", tokens=[token])
            yield event(stop=True, stop_type="eos")
            return
        try:
            if mask:
                mask.advance(token)
        except ValueError as error:
            yield {"error": {"message": str(error)}}
            return
        if text := decoder.decode(vocabulary.pieces[token]):
            yield event(content=text, tokens=ids[sent:])
            sent = len(ids)
        else:
            yield None
    yield event(stop=True, stop_type="limit")
