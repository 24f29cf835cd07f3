"""/commit: a draft for the page to show, and the commit that the user then agrees to."""

import asyncio
from dataclasses import asdict

from fastapi import APIRouter, Response
from pydantic import BaseModel

from inhouse.runtime.console.conversations.live import ConversationOptions
from inhouse.runtime.console.routes.run_routes import Text, going_on, require_idle
from inhouse.runtime.console.site import Here, as_json
from inhouse.runtime.session import committing

router = APIRouter()


class DraftBody(BaseModel):
    message: Text = ""
    model: str = ""
    yes: bool = False
    """With the model, this says whether the conversation that is open can stay so."""


class CommitBody(BaseModel):
    fingerprint: str
    message: Text


@router.post("/conversations/{name}/commit-draft")
async def draft(name: str, body: DraftBody, site: Here) -> Response:
    model = body.model or site.first.name
    await asyncio.to_thread(site.require, model)
    branch, folder = await asyncio.to_thread(going_on, site, name)
    require_idle(site, name, "commit")
    live = await site.registry.open(branch, ConversationOptions(folder, model, body.yes))
    live.hosted.go_on_in(branch)
    return as_json(**asdict(await live.hosted.draft_commit(body.message)))


@router.post("/conversations/{name}/commit")
def commit(name: str, body: CommitBody, site: Here) -> Response:
    require_idle(site, name, "commit")
    branch, _ = going_on(site, name)
    return as_json(said=committing.commit(site.paths, branch, body.fingerprint, body.message))
