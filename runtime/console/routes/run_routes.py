"""Starting, watching, answering and stopping tasks, and their diffs and undo."""

import asyncio
import socket
from typing import Annotated, Literal

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from inhouse.agent.events import Answered
from inhouse.agent.extensions import slash
from inhouse.agent.text.clipping import one_line
from inhouse.runtime.api.errors import Refusal
from inhouse.runtime.console.conversations import slash_commands
from inhouse.runtime.console.conversations.changes import changes
from inhouse.runtime.console.conversations.live import ConversationOptions, LiveConversation
from inhouse.runtime.console.conversations.tail import Tail
from inhouse.runtime.console.conversations.timeline import timeline
from inhouse.runtime.console.site import Here, Site, as_json
from inhouse.runtime.session import commands, session, undoing
from inhouse.serving.wire import Json

router = APIRouter()
Text = Annotated[str, Field(max_length=200_000)]
Words = Annotated[str, Field(max_length=200_000, pattern=r"\S")]
MOST_LISTED = 500
UNKNOWN = "No listed folder has such a conversation."


class TaskBody(BaseModel):
    task: Words
    check: Words | None = None
    folder: str = ""
    """Only a new conversation names its folder."""
    model: str = ""
    plan: bool = False
    yes: bool = False


class AnswerBody(BaseModel):
    question: str
    choice: Literal["yes", "always", "prefix", "save", "no"]
    text: Text = ""


class UndoBody(BaseModel):
    step: str | None = None
    on_conflict: Literal["stop", "skip", "overwrite"] = "stop"


@router.get("/overview")
async def overview(site: Here) -> Response:
    rows: dict[str, Json] = {}
    for name, turns in (await asyncio.to_thread(site.archive.conversations)).items():
        title = one_line(turns[0].record.start.task, 200)
        last = turns[-1]
        rows[name] = {"title": title, "folder": str(last.record.folder), "state": last.state, "at": last.record.began}
    for live in (live for live in site.registry.conversations if live.is_busy):
        new = {"title": one_line(live.task, 200), "folder": str(live.terms.folder), "at": None}
        rows[live.conversation] = rows.get(live.conversation, new) | {"state": "asking" if live.question else "running"}
    latest = sorted(({"id": name, **row} for name, row in rows.items()), key=lambda row: -(row["at"] or float("inf")))
    return as_json(conversations=latest[:MOST_LISTED])


@router.get("/choices")
def choices(site: Here) -> Response:
    folders = list(map(str, site.folders.places))
    return as_json(host=socket.gethostname(), folders=folders, models=site.models(), plan=site.settings.plan)


@router.post("/conversations")
async def begin(body: TaskBody, site: Here) -> Response:
    return await _say(site, None, body)


@router.post("/conversations/{name}")
async def go_on(name: str, body: TaskBody, site: Here) -> Response:
    return await _say(site, name, body)


@router.get("/conversations/{name}/feed")
async def feed(name: str, site: Here) -> Response:
    if not site.registry.find(name) and name not in await asyncio.to_thread(site.archive.conversations):
        raise Refusal(UNKNOWN, 404)
    lines = Tail(name, site.archive, site.registry).lines()
    return StreamingResponse(lines, media_type="application/x-ndjson", headers={"X-Accel-Buffering": "no"})


@router.post("/conversations/{name}/answer")
async def answer(name: str, given: AnswerBody, site: Here) -> Response:
    _running(site, name).answer(given.question, Answered(given.choice, given.text.strip()))
    return as_json()


@router.post("/conversations/{name}/stop")
async def stop(name: str, site: Here) -> Response:
    _running(site, name).stop()
    return as_json()


@router.get("/sessions/{name}/diff")
def diff(name: str, site: Here, step: str | None = None) -> Response:
    return as_json(**changes(site.paths, site.archive.session(name), step))


@router.get("/sessions/{name}/timeline")
def steps(name: str, site: Here) -> Response:
    return as_json(**timeline(site.archive.session(name).events()))


@router.post("/sessions/{name}/undo")
def undo(name: str, asked: UndoBody, site: Here) -> Response:
    notes: list[str] = []
    done = undoing.undo(site.paths, site.archive.session(name), notes.append, asked.step, asked.on_conflict)
    return _report(done, notes)


@router.post("/sessions/{name}/redo")
def redo(name: str, asked: UndoBody, site: Here) -> Response:
    notes: list[str] = []
    return _report(undoing.redo(site.paths, site.archive.session(name), notes.append, asked.on_conflict), notes)


def _report(done: undoing.Undone, notes: list[str]) -> Response:
    return as_json(verdict=done.verdict, summary=done.summary, lines=done.files, remarks=[*notes, *done.remarks])


async def _say(site: Site, name: str | None, body: TaskBody) -> Response:
    """Begin a turn, or carry out the slash command that was typed."""
    model = body.model or site.first.name
    await asyncio.to_thread(site.require, model)
    conversations = await asyncio.to_thread(site.archive.conversations)
    live = site.registry.find(name) if name else None
    turns = conversations.get(name or "")
    last = turns[-1].record if turns else None
    if name is None:
        folder = site.folders.named(body.folder)
    elif last and last.start.checkout and last.start.checkout.branch:
        raise Refusal("That run worked in a worktree of its own, so the console cannot go on from it.", 409)
    elif last:
        folder = site.folders.require_intact(last.folder)
    elif live:
        folder = site.folders.require_intact(live.terms.folder)
    else:
        raise Refusal(UNKNOWN, 404)
    command, rest = slash.split(body.task)
    if command == "help":
        return as_json(commands=await asyncio.to_thread(slash_commands.described, folder, site.paths, site.settings))
    if command in commands.COMMANDS:
        records = [turn.record for turn in turns or ()]
        held = live.hosted.conversation if live else None
        return as_json(said=await asyncio.to_thread(commands.run, command, rest, site.paths, records, held))
    if command:
        await asyncio.to_thread(slash_commands.require_known, command, folder, site.paths, site.settings)
    live = site.registry.open(name or session.new_name(), ConversationOptions(folder, model, body.yes), last)
    live.say(body.task, body.check, plan=body.plan)
    return as_json(id=live.conversation)


def _running(site: Site, name: str) -> LiveConversation:
    live = site.registry.find(name)
    if not live or not live.is_busy:
        raise Refusal("The console is running no task in that conversation.", 409)
    return live
