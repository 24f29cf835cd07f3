"""Reviewing what the agent remembers in a listed folder."""

import contextlib
from typing import Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel

from inhouse.agent.memory.memory import Memory, StoredNote
from inhouse.agent.memory.scope import ScopeName
from inhouse.runtime.config.rules import project_at
from inhouse.runtime.console.site import Here, Site, as_json
from inhouse.runtime.knowledge import memories, notes
from inhouse.runtime.session.knowledge import EMBEDDING_SECONDS
from inhouse.serving.wire import Json

router = APIRouter()
MOST_FOUND = 20


class NoteBody(BaseModel):
    folder: str
    text: str
    kind: Literal["fact", "preference"] = "fact"
    scope: Literal["project", "user"] = "project"


class DecisionBody(BaseModel):
    folder: str
    id: str
    scope: ScopeName | None = None
    supersedes: list[str] = []
    """These are the texts that the page showed as those which approving would supersede."""


@router.get("/memory")
def everything(folder: str, site: Here) -> Response:
    with _memory(site, folder) as memory:

        def proposed(held: StoredNote) -> Json:
            return notes.described(held) | {"supersedes": notes.superseded_by(memory, held)}

        kept = list(map(notes.described, memory.notes()))
        waiting = list(map(proposed, memory.proposals()))
    return as_json(
        notes=kept, proposals=waiting, is_on=site.settings.memory, has_server=bool(site.settings.memory_server)
    )


@router.get("/memory/search")
def search(folder: str, query: str, site: Here) -> Response:
    project = project_at(site.folders.named(folder))
    with memories.opened(site.paths, site.settings, project, site.embedder(), EMBEDDING_SECONDS) as memory:
        found = notes.search(memory, query, MOST_FOUND, site.settings.recall_floor)
    return as_json(notes=list(map(notes.described, found)))


@router.post("/memory")
def add(body: NoteBody, site: Here) -> Response:
    with _memory(site, body.folder) as memory:
        added = notes.add(memory, body.text, body.kind, body.scope, site.folders.named(body.folder))
    return as_json(how=added.how, superseded=[old.text for old in added.superseded])


@router.post("/memory/{action}")
def decide(action: Literal["approve", "reject", "confirm", "forget"], decision: DecisionBody, site: Here) -> Response:
    with _memory(site, decision.folder) as memory:
        waiting = [held for held in memory.proposals() if held.note.id == decision.id]
        proposal = next((held for held in waiting if decision.scope in (None, held.scope.name)), None)
        if action == "forget":
            held = notes.known(memory, decision.id, decision.scope)[0]
            memory.forget(decision.id, held.scope.name)
        elif action == "confirm":
            for held in notes.known(memory, decision.id, decision.scope):
                memory.confirm(held)
        elif proposal and action == "approve":
            memory.approve(proposal, decision.supersedes)
        elif proposal:
            memory.reject(proposal)
        else:
            raise notes.unknown(decision.id, memory.proposals(), "review")
    return as_json()


def _memory(site: Site, folder: str) -> contextlib.AbstractContextManager[Memory]:
    return memories.opened(site.paths, site.settings, project_at(site.folders.named(folder)), None)
