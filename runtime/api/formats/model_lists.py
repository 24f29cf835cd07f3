"""The list of models: for the clients of OpenAI and Anthropic, and as Codex's catalog."""

import time

from fastapi import APIRouter, Request

from inhouse.runtime.api.address import is_called
from inhouse.runtime.api.served_models import Listing
from inhouse.runtime.api.service import not_served
from inhouse.serving.wire import Json

router = APIRouter()
STARTED = time.time()
CODEX_INSTRUCTIONS = (
    "You are a coding agent that works in the user's project through the tools that you are given. "
    "Read the code that a task concerns before you change it, and follow the project's conventions and any AGENTS.md. "
    "Change files with apply_patch, and run other commands in the shell. "
    "Leave changes that you did not make as they are, and run nothing destructive unless you are asked to. "
    "Check your work with the project's own tests. "
    "Go on until the task is done, and then say briefly what you changed and what you could not do."
)
"""The system text of a model in Codex's catalog. Codex has none of its own for such a model."""
CODEX_OUTPUT_BYTES = 16_000


@router.get("/v1/models")
async def models(request: Request) -> Json:
    """List the models, with the fields of both OpenAI and Anthropic."""
    data = [_model(listing) for listing in await request.app.state.served_models.listings()]
    return {"object": "list", "data": data, "has_more": False, "first_id": data[0]["id"], "last_id": data[-1]["id"]}


@router.get("/v1/models/{name:path}")
async def model(name: str, request: Request) -> Json:
    return _model(await listing_of(name, request))


@router.get("/v1/codex/models")
async def codex_models(request: Request) -> Json:
    """List the chat models as Codex's catalog, without which it offers a model no apply_patch."""
    listings = await request.app.state.served_models.listings()
    return {"models": [_codex_model(listing, rank) for rank, listing in enumerate(listings) if listing.context]}


async def listing_of(name: str, request: Request) -> Listing:
    listings: list[Listing] = await request.app.state.served_models.listings()
    for listing in listings:
        if is_called(listing.entry, name):
            return listing
    raise not_served(name, listings[0].name)


def _model(listing: Listing) -> Json:
    return {
        "id": listing.name,
        "object": "model",
        "type": "model",
        "display_name": listing.name,
        "owned_by": "inhouse",
        "lifecycle": "active",
        "created": int(STARTED),
        "created_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(STARTED)),
        **dict.fromkeys(("max_model_len", "max_input_tokens", "max_tokens"), listing.context),
    }


def _codex_model(listing: Listing, rank: int) -> Json:
    efforts = ("none", "low", "medium", "high")
    return {
        "slug": listing.name,
        "display_name": listing.name,
        "priority": rank,
        "visibility": "list",
        "supported_in_api": True,
        "base_instructions": CODEX_INSTRUCTIONS,
        "context_window": listing.context,
        "input_modalities": ["text", "image"] if listing.sees else ["text"],
        "supported_reasoning_levels": [{"effort": each, "description": f"Thinking: {each}"} for each in efforts],
        "supports_reasoning_summaries": False,
        "support_verbosity": False,
        "shell_type": "unified_exec",
        "apply_patch_tool_type": "freeform",
        "supports_parallel_tool_calls": True,
        "experimental_supported_tools": [],
        "truncation_policy": {"mode": "bytes", "limit": CODEX_OUTPUT_BYTES},
    }
