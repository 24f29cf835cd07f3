"""What Ollama's API says of the models, and its embeddings."""

import time
from datetime import UTC, datetime
from importlib.metadata import version

from fastapi import Request
from pydantic import AliasChoices, Field

from inhouse.hardware.digests import fingerprint
from inhouse.runtime.api.bodies import BodyModel
from inhouse.runtime.api.errors import Refusal
from inhouse.runtime.api.formats.model_lists import listing_of
from inhouse.runtime.api.formats.ollama.output import NANOSECONDS
from inhouse.runtime.api.formats.ollama.routing import ollama_router
from inhouse.runtime.api.formats.openai_embeddings import MAX_TOKENS, EmbeddingInput, embedded
from inhouse.runtime.api.served_models import Listing
from inhouse.runtime.api.service import Served
from inhouse.runtime.daemon.request import RAM
from inhouse.serving.wire import Json

router = ollama_router()
OLLAMA_VERSION = "0.32.0"
"""The release of Ollama whose API these routes follow. Clients refuse a server whose version is too low."""
ARCHITECTURE = "unknown"
"""Clients read the architecture to form the key under which they find the context."""


class ShowBody(BodyModel):
    model: str = Field(validation_alias=AliasChoices("model", "name"))


class EmbedBody(EmbeddingInput):
    truncate: bool = True


class OneEmbeddingBody(BodyModel):
    model: str
    prompt: str


@router.get("/version")
async def api_version() -> Json:
    return {"version": OLLAMA_VERSION, "inhouse": version("inhouse")}


@router.get("/tags")
async def tags(request: Request) -> Json:
    return {"models": [_model(listing) for listing in await request.app.state.served_models.listings()]}


@router.get("/ps")
async def ps(request: Request) -> Json:
    """List the loaded models, with the memory that their plans give them."""
    served_models = request.app.state.served_models
    listings = {listing.entry.name: listing for listing in await served_models.listings()}
    models = []
    for engine in await served_models.loaded():
        if listing := listings.get(engine["model"]):
            size = sum(engine["memory"].values())
            memory = {"size": size, "size_vram": size - engine["memory"].get(RAM, 0)}
            models.append(_model(listing) | memory | {"context_length": engine["context"]})
    return {"models": models}


@router.post("/show")
async def show(body: ShowBody, request: Request) -> Json:
    listing = await listing_of(body.model, request)
    capabilities = ["embedding"]
    context: int | None = MAX_TOKENS
    if listing.entry.kind == "chat":
        service = await request.app.state.served_models.service(body.model)
        optional = {"thinking": service.backend.model.thinks, "vision": service.backend.model.sees}
        capabilities = ["completion", "tools", "insert", *(name for name, has_it in optional.items() if has_it)]
        context = listing.context
    model = _model(listing)
    return {
        "details": model["details"],
        "modified_at": model["modified_at"],
        "capabilities": capabilities,
        "model_info": {
            "general.architecture": ARCHITECTURE,
            "general.basename": listing.name,
            "general.parameter_count": listing.parameters,
            f"{ARCHITECTURE}.context_length": context,
        },
    }


@router.post("/embed")
async def embed(body: EmbedBody, service: Served) -> Json:
    started = time.monotonic()
    vectors, tokens = await embedded(body, service, truncate=body.truncate)
    duration = round((time.monotonic() - started) * NANOSECONDS)
    return {"model": body.model, "embeddings": vectors, "total_duration": duration, "prompt_eval_count": tokens}


@router.post("/embeddings")
async def one_embedding(body: OneEmbeddingBody, service: Served) -> Json:
    """Embed one text. Ollama has superseded this route, but clients still use it."""
    (vector,), _ = await embedded(EmbeddingInput(model=body.model, input=body.prompt), service, truncate=True)
    return {"embedding": vector}


@router.post("/pull", include_in_schema=False)
async def pull() -> Json:
    raise Refusal("A client cannot have a model downloaded. On the server, run: inhouse pull MODEL", 404)


def _model(listing: Listing) -> Json:
    """Describe a model. Its name has a tag, since clients add one to a name that has none."""
    name = f"{listing.name}:latest"
    modified = listing.file.stat().st_mtime
    millions = listing.parameters / 10**6
    parameters = f"{millions / 1000:.1f}B" if millions >= 1000 else f"{millions:.0f}M"
    return {
        "name": name,
        "model": name,
        "modified_at": datetime.fromtimestamp(modified, UTC).isoformat(),
        "size": listing.size,
        "digest": fingerprint((listing.name, listing.size, modified), 64),
        "details": {
            "parent_model": "",
            "format": listing.entry.form if listing.entry.kind == "chat" else "onnx",
            "family": ARCHITECTURE,
            "families": [ARCHITECTURE],
            "parameter_size": parameters if listing.parameters else "",
            "quantization_level": listing.entry.known_quantisation if listing.entry.kind == "chat" else "",
            "context_length": listing.context,
        },
    }
