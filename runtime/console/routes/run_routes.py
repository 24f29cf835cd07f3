"""Starting, watching, steering, answering and stopping tasks."""

import asyncio
import socket
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from inhouse.agent.events import Answered
from inhouse.agent.extensions import slash
from inhouse.agent.text.clipping import one_line
from inhouse.models.profile import Effort
from inhouse.runtime.api.errors import Refusal
from inhouse.runtime.config.settings import Settings, locked
from inhouse.runtime.console.conversations import slash_commands
from inhouse.runtime.console.conversations.live import ConversationOptions, LiveConversation
from inhouse.runtime.console.conversations.tail import Tail
from inhouse.runtime.console.conversations.timeline import timeline
from inhouse.runtime.console.site import Here, Site, as_json
from inhouse.runtime.session import added_folders, attached_images, commands
from inhouse.runtime.session.branch import Branch
from inhouse.runtime.session.context_use import LEGEND, NOT_COUNTED, context_use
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
    think: Effort | None = None
    yes: bool = False


class AnswerBody(BaseModel):
    question: str
    choice: Literal["yes", "always", "prefix", "save", "no"]
    text: Text = ""


class TakeBackBody(BaseModel):
    number: int


@router.get("/overview")
async def overview(site: Here) -> Response:
    rows: dict[str, Json] = {}
    for name, turns in (await asyncio.to_thread(site.archive.conversations)).items():
        first = turns[0].record.start
        title = _title(f"(fork) {first.task}" if first.forked_from else first.task)
        last = turns[-1]
        rows[name] = {"title": title, "folder": str(last.record.folder), "state": last.state, "at": last.record.began}
    for live in (live for live in site.registry.conversations if live.is_busy):
        new = {"title": _title(live.task), "folder": str(live.terms.folder), "at": None}
        rows[live.conversation] = rows.get(live.conversation, new) | {"state": "asking" if live.question else "running"}
    latest = sorted(({"id": name, **row} for name, row in rows.items()), key=lambda row: -(row["at"] or float("inf")))
    return as_json(conversations=latest[:MOST_LISTED])


@router.get("/choices")
def choices(site: Here) -> Response:
    folders = list(map(str, site.folders.places))
    thinking = {
        "efforts": [site.settings.think] if "think" in locked() else commands.EFFORTS,
        "think": site.settings.think,
        "unrecordedEffort": Settings.model_fields["think"].default,
    }
    return as_json(
        host=socket.gethostname(), folders=folders, models=site.models(), plan=site.settings.plan, **thinking
    )


@router.post("/conversations")
async def begin(body: TaskBody, site: Here) -> Response:
    return await _say(site, None, body)


@router.post("/conversations/{name}")
async def go_on(name: str, body: TaskBody, site: Here) -> Response:
    return await _say(site, name, body)


@router.get("/conversations/{name}/feed")
async def feed(name: str, site: Here) -> Response:
    if not site.registry.find(name) and not (await asyncio.to_thread(site.archive.branch, name)).folder:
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


@router.post("/conversations/{name}/take-back")
async def take_back(name: str, asked: TakeBackBody, site: Here) -> Response:
    _running(site, name).take_back(asked.number)
    return as_json()


@router.get("/sessions/{name}/timeline")
def steps(name: str, site: Here) -> Response:
    return as_json(**timeline(site.archive.session(name).events()))


def going_on(site: Site, name: str) -> tuple[Branch, Path]:
    """Return a conversation that the console can go on with, and its folder. This blocks."""
    branch = site.archive.branch(name)
    checkout = branch.last.start.checkout if branch.last else None
    if checkout and checkout.branch:
        raise Refusal("That run worked in a worktree of its own, so the console cannot go on from it.", 409)
    live = site.registry.find(name)
    folder = branch.folder or (live.terms.folder if live else None)
    if not folder:
        raise Refusal(UNKNOWN, 404)
    site.folders.require_held(filter(added_folders.is_intact, branch.added))
    return branch, site.folders.require_intact(folder)


def require_idle(site: Site, name: str, command: str) -> None:
    live = site.registry.find(name)
    if live and live.is_busy:
        raise Refusal(str(commands.during_a_turn(command)), 409)


async def _say(site: Site, name: str | None, body: TaskBody) -> Response:
    """Begin a turn, steer the one that is running, or carry out the slash command that was typed."""
    model = body.model or site.first.name
    await asyncio.to_thread(site.require, model)
    if name is None:
        branch = Branch()
        folder = site.folders.named(body.folder)
    else:
        branch, folder = await asyncio.to_thread(going_on, site, name)
    command, rest = slash.split(body.task)
    if command == "help":
        return as_json(commands=await asyncio.to_thread(slash_commands.described, folder, site.paths, site.settings))
    if command and command not in commands.COMMANDS:
        await asyncio.to_thread(slash_commands.require_known, command, folder, site.paths, site.settings)
    commands.refuse_unread(command, rest)
    live = site.registry.find(branch.name)
    held = live.hosted.conversation if live else None
    if command == "context":  # The page draws it, also during a turn.
        notes = list[str]()
        size = held.context if held else None
        parts = await asyncio.to_thread(context_use, site.paths, branch.last, size, notes.append)
        return as_json(context=parts, notes=[*notes, LEGEND]) if parts else as_json(said=NOT_COUNTED)
    terms = ConversationOptions(folder, model, body.yes)
    if command in commands.COMMANDS:
        if command != "jobs":
            require_idle(site, branch.name, command)
        if command == "add-dir":
            site.folders.require_held(added_folders.place_of(each, folder) for each in added_folders.typed_names(rest))
            live = await site.registry.open(branch, live.terms if live else terms)
            return as_json(said=await live.hosted.add_folder(rest), id=live.conversation)
        await asyncio.to_thread(site.registry.record_job_writes)
        return as_json(said=await asyncio.to_thread(commands.run, command, rest, site.paths, branch.turns, held))
    if live and live.is_busy:
        live.steer(body.task)
    else:
        live = await site.registry.open(branch, terms)
        live.hosted.go_on_in(branch)
        live.say(body.task, body.check, plan=body.plan, think=body.think or site.settings.think)
    return as_json(id=live.conversation)


def _title(task: str) -> str:
    return one_line(attached_images.MARK.sub("[image]", task), 200)


def _running(site: Site, name: str) -> LiveConversation:
    live = site.registry.find(name)
    if not live or not live.is_busy:
        raise Refusal("The console is running no task in that conversation.", 409)
    return live
