"""OpenAI's /v1/embeddings."""

import asyncio
import base64
import struct
from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import Field

from inhouse.models.catalog import EMBEDDER
from inhouse.runtime.api.bodies import BodyModel, listed
from inhouse.runtime.api.errors import Refusal, too_long, unsupported
from inhouse.runtime.api.service import Served
from inhouse.serving.wire import Json

router = APIRouter()
MAX_INPUTS = 2048
MAX_TOKENS = 512


class EmbeddingBody(BodyModel):
    model: str
    input: str | Annotated[list[str], Field(min_length=1, max_length=MAX_INPUTS)]
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None


@router.post("/v1/embeddings")
async def embeddings(body: EmbeddingBody, service: Served) -> Json:
    embedder = service.embedder
    if body.model.lower() != EMBEDDER or not embedder:
        remedy = f"Ask for {EMBEDDER}." if service.embedder else f"On the server, run: inhouse pull {EMBEDDER}"
        raise Refusal(f"The embedder {body.model!r} is not served here. {remedy}", 404, "model_not_found")
    data: list[Json] = []
    tokens = 0
    with service.place():
        for index, text in enumerate(listed(body.input)):
            ids = await asyncio.to_thread(embedder.tokenize, text)
            if len(ids) > MAX_TOKENS:
                raise too_long(f"Input {index} has {len(ids):,} tokens, and the limit is {MAX_TOKENS}. Split it.")
            vector = await asyncio.to_thread(embedder.embed, ids)
            tokens += len(ids)
            if body.dimensions not in (None, len(vector)):
                raise unsupported(f"A number of dimensions other than {len(vector)}")
            packed = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
            embedding = packed if body.encoding_format == "base64" else vector
            data.append({"object": "embedding", "index": index, "embedding": embedding})
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return {"object": "list", "model": EMBEDDER, "data": data, "usage": usage}
