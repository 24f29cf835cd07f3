"""inhouse memory"""

import contextlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import typer

from inhouse.agent.memory import sharing
from inhouse.agent.memory.memory import Added, Memory, StoredNote
from inhouse.agent.memory.note import Kind
from inhouse.agent.memory.scope import ScopeName
from inhouse.agent.text.clipping import one_line
from inhouse.agent.workspace.files import SHARED_MEMORY
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.repositories import main_checkout
from inhouse.runtime.config.rules import project_at
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.knowledge import memories, notes
from inhouse.runtime.knowledge.catching_up import catch_up
from inhouse.runtime.knowledge.notes import described, known, unknown

terminal = Terminal()


def add(text: str, kind: str, scope: str | None, files: Sequence[Path], replaces: str, agent: str | None) -> None:
    if missing := [file for file in files if not file.is_file()]:
        raise UsageProblem(f"There is no file at {missing[0]}.", "Give --file the path of one that exists.")
    with _memory(agent) as memory:
        owners = [held.scope.name for held in known(memory, replaces)] if replaces else []
        if owners and scope not in (None, *owners):
            raise UsageProblem(f"{replaces} is in the scope {owners[0]}, not {scope}.", "Leave out --scope.")
        usual = "agent" if agent else "project"
        owner = owners[0] if owners and usual not in owners else usual
        where = cast(ScopeName, scope or owner)
        _report(notes.add(memory, text, cast(Kind, kind), where, Path.cwd(), files, replaces))


def search(query: str, limit: int, as_json: bool, agent: str | None) -> None:
    if not query.strip():
        raise UsageProblem("The query is empty.", "Say what to find, or run: inhouse memory list")
    with _memory(agent, by_meaning=True) as memory:
        for scope in memory.scopes.values():
            if scope.files.store.folder.exists():
                scope.files.sync()
                catch_up(scope.files.index, terminal)
        found = notes.search(memory, query, limit, load(locate().settings).recall_floor)
    for held in found:
        _show(held, as_json)
    if not found:
        terminal.note("No memory matches.")


def list_all(as_json: bool, agent: str | None) -> None:
    with _memory(agent) as memory:
        kept = memory.notes()
        for held in sorted(kept, key=lambda held: (held.scope.name, held.note.kind, held.note.date)):
            _show(held, as_json)
        if not kept:
            terminal.note("Nothing is remembered here yet. To start, run: inhouse memory add TEXT")
        for scope in memory.scopes.values():
            store = scope.files.store
            if store.folder.exists():
                terminal.note(f"The {scope.name}'s files are in {store.folder.resolve()}", "dim")
                for name in sorted(store.stamps().keys() - {held.note.id for held in kept}):
                    terminal.note(f"{name}.md was passed over: it is empty, unreadable or over 1 MiB.", "yellow")
                scope.files.sync()
        if waiting := len(memory.proposals()):
            terminal.note(f"Notes that wait for your approval: {waiting}. Run: inhouse memory review")


def forget(name: str, agent: str | None, scope: str | None = None) -> None:
    with _memory(agent) as memory:
        if agent and not scope and memory.find(name, "agent"):
            scope = "agent"
        erased = memory.forget(name, cast(ScopeName | None, scope))
        if not erased:
            raise unknown(name, [held for held in memory.notes() if scope in (None, held.scope.name)])
        spared = [held.scope.name for held in memory.find(name)]
    for note in erased:
        terminal.result(f"Forgot {note.id}")
    for other in spared:
        terminal.note(f"The {other}'s note with that id stays. To forget it too, repeat this with --scope {other}.")


def confirm(name: str, agent: str | None) -> None:
    with _memory(agent) as memory:
        for held in known(memory, name):
            memory.confirm(held)
    terminal.result(f"Confirmed {name}")


def share() -> None:
    with _memory(None) as memory:
        folder = main_checkout(memory.project) / SHARED_MEMORY
        sharing.share(memory.scopes["project"].files, folder)
    terminal.result(f"This project's memory is now in {folder}, for you to commit.")


def review(approve: Sequence[str], reject: Sequence[str], agent: str | None) -> None:
    with _memory(agent) as memory:
        waiting = memory.proposals()
        for name in {*approve, *reject} - {"all", *(held.note.id for held in waiting)}:
            raise unknown(name, waiting, "review")
        if both := set(approve) & set(reject):
            raise UsageProblem(f"{min(both)} cannot be both approved and rejected.", "Choose one.")
        verdicts = dict.fromkeys(approve, "y") | dict.fromkeys(reject, "n")
        asks = sys.stdin.isatty()
        for held in waiting:
            verdict = verdicts.get(held.note.id) or verdicts.get("all")
            outdated = notes.superseded_by(memory, held)
            if not verdicts:
                _show(held, as_json=False)
                for text in outdated:
                    terminal.result(f"  It would supersede: {one_line(text, 200)}", "yellow")
                verdict = typer.prompt("Keep it? [y]es, [n]o or [l]ater", "l", err=True)[:1].lower() if asks else None
            if verdict == "y" and verdicts and held.note.id not in verdicts:  # With "all", it may be unseen.
                _report(memory.approve(held))
                for text in outdated:
                    terminal.note(f"This stays too, though the new note may correct it: {one_line(text, 200)}")
            elif verdict == "y":
                _report(memory.approve(held, outdated))
            elif verdict == "n":
                memory.reject(held)
                terminal.note(f"Rejected {held.note.id}")
    if not waiting:
        terminal.note("Nothing waits for approval.")
    elif not (verdicts or asks):
        terminal.note("To decide, add --approve ID or --reject ID. The ID may be: all")


def _memory(agent: str | None, *, by_meaning: bool = False) -> contextlib.AbstractContextManager[Memory]:
    paths = locate()
    settings = load(paths.settings, agent=agent)
    embedder = None
    if by_meaning:
        from inhouse.runtime.knowledge.embedding import stored_embedder  # Slow to import.

        embedder = stored_embedder(paths, settings, terminal)
    return memories.opened(paths, settings, project_at(Path.cwd()), embedder)


def _report(added: Added) -> None:
    terminal.result(added.note.id)
    if added.how == "merged" and not added.superseded:
        terminal.note(f"Merged with what was remembered: {one_line(added.note.text, 200)}")
    for old in added.superseded:
        terminal.note(f"It supersedes {old.id}: {one_line(old.text, 200)}")
    if added.note.files:
        terminal.note(f"It goes stale when this changes: {one_line(', '.join(added.note.files), 200)}", "dim")


def _show(held: StoredNote, as_json: bool) -> None:
    note = held.note
    if as_json:
        print(json.dumps({"format": 1, **described(held)}))
        return
    stale = f"  STALE: {one_line(', '.join(held.stale), 100)} changed" if held.stale else ""
    terminal.result(f"{note.id}  ({held.scope.name} {note.kind}, {note.date}){stale}", "yellow" if stale else "bold")
    terminal.result("\n".join(f"  {line}" for line in (held.excerpt or note.text).splitlines() if line.strip()))
