"""OpenAI's /v1/embeddings."""

import asyncio
import base64
import struct
from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import Field

from inhouse.runtime.api.address import is_called, served_name
from inhouse.runtime.api.bodies import BodyModel, listed
from inhouse.runtime.api.errors import Refusal, too_long, unsupported
from inhouse.runtime.api.service import Served, Service
from inhouse.serving.wire import Json

router = APIRouter()
MAX_INPUTS = 2048
MAX_TOKENS = 512


class EmbeddingInput(BodyModel):
    model: str
    input: str | Annotated[list[str], Field(min_length=1, max_length=MAX_INPUTS)]
    dimensions: int | None = None


class EmbeddingBody(EmbeddingInput):
    encoding_format: Literal["float", "base64"] = "float"


@router.post("/v1/embeddings")
async def embeddings(body: EmbeddingBody, service: Served) -> Json:
    vectors, tokens = await embedded(body, service, truncate=False)
    data: list[Json] = []
    for index, vector in enumerate(vectors):
        packed = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
        embedding = packed if body.encoding_format == "base64" else vector
        data.append({"object": "embedding", "index": index, "embedding": embedding})
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "model": served_name(service.embedder_entry.name), "data": data, "usage": usage}


async def embedded(body: EmbeddingInput, service: Service, *, truncate: bool) -> tuple[list[list[float]], int]:
    """Return a vector for each input, and how many tokens were read. One that is too long is cut, or else refused."""
    embedder = service.embedder
    entry = service.embedder_entry
    if not (embedder and is_called(entry, body.model)):
        repair = "correct the setting `embedder`." if entry.path else f"run: inhouse pull {entry.name}"
        remedy = f"Ask for {served_name(entry.name)}." if embedder else f"On the server, {repair}"
        raise Refusal(f"The embedder {body.model!r} is not served here. {remedy}", 404, "model_not_found")
    vectors = []
    tokens = 0
    with service.place():
        for index, text in enumerate(listed(body.input)):
            ids = await asyncio.to_thread(embedder.tokenize, text)
            if len(ids) > MAX_TOKENS:
                if not truncate:
                    raise too_long(f"Input {index} has {len(ids):,} tokens, and the limit is {MAX_TOKENS}. Split it.")
                del ids[MAX_TOKENS - 1 : -1]  # The last token marks the end.
            vectors.append(await asyncio.to_thread(embedder.embed, ids))
            tokens += len(ids)
            if body.dimensions not in (None, len(vectors[-1])):
                raise unsupported(f"A number of dimensions other than {len(vectors[-1])}")
    return vectors, tokens
