"""What turns have changed, and going back: undo, redo, rewind and fork."""

from fastapi import APIRouter, Depends, Response
from pydantic import BaseModel

from inhouse.runtime.console.routes.run_routes import Words, going_on, require_idle
from inhouse.runtime.console.site import Here, as_json
from inhouse.runtime.session import rewinding, undoing
from inhouse.runtime.session.masked_diff import masked_diff


def _record_job_writes(site: Here) -> None:
    site.registry.record_job_writes()


router = APIRouter(dependencies=[Depends(_record_job_writes)])


class UndoBody(BaseModel):
    step: str | None = None
    on_conflict: undoing.OnConflict = "stop"


class RewindBody(BaseModel):
    words: Words
    """What is typed after /rewind."""


@router.get("/sessions/{name}/diff")
def diff(name: str, site: Here, step: str | None = None) -> Response:
    notes: list[str] = []
    record = site.archive.session(name)
    found = undoing.diff(site.paths, record, notes.append, step)
    patch, left_out = masked_diff(site.paths, record, found, f"run: inhouse diff {name}")
    return as_json(patch=patch, notes=[*notes, *left_out])


@router.get("/conversations/{name}/diff")
def whole_diff(name: str, site: Here) -> Response:
    notes: list[str] = []
    turns = site.archive.branch(name).with_left(site.paths)
    found = undoing.whole_diff(site.paths, turns, notes.append)
    patch, left_out = masked_diff(site.paths, turns[-1], found) if found else ("", [undoing.NO_CHANGES])
    return as_json(patch=patch, notes=[*notes, *left_out])


@router.post("/sessions/{name}/undo")
def undo(name: str, asked: UndoBody, site: Here) -> Response:
    notes: list[str] = []
    done = undoing.undo(site.paths, site.archive.session(name), notes.append, asked.step, asked.on_conflict)
    return _report(done, notes)


@router.post("/sessions/{name}/redo")
def redo(name: str, asked: UndoBody, site: Here) -> Response:
    notes: list[str] = []
    return _report(rewinding.redo(site.paths, site.archive.session(name), notes.append, asked.on_conflict), notes)


@router.post("/conversations/{name}/rewind")
def rewind(name: str, asked: RewindBody, site: Here) -> Response:
    require_idle(site, name, "rewind")
    notes: list[str] = []
    branch, _ = going_on(site, name)
    done = rewinding.rewind_as_typed(site.paths, branch, notes.append, asked.words)
    if not done.fork:
        return _report(done.undone, notes)
    site.archive.forks[done.fork.name] = done.fork
    return _report(done.undone, notes, fork=done.fork.name, task=done.task)


@router.post("/conversations/{name}/fork")
def fork(name: str, site: Here) -> Response:
    require_idle(site, name, "fork")
    branch, _ = going_on(site, name)
    copy = rewinding.fork(branch)
    site.archive.forks[copy.name] = copy
    return as_json(fork=copy.name)


def _report(done: undoing.Undone, notes: list[str], **more: str) -> Response:
    remarks = [*notes, *done.remarks]
    return as_json(verdict=done.verdict, summary=done.summary, lines=done.files, remarks=remarks, **more)
