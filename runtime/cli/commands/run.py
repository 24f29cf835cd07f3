"""inhouse run"""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from inhouse.agent.events import Event, Finished
from inhouse.agent.log import to_line
from inhouse.agent.text.quoting import fenced
from inhouse.agent.user import Watcher
from inhouse.runtime.cli import piped
from inhouse.runtime.config.paths import Paths, locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.display.screen.asking import Asker
from inhouse.runtime.display.screen.transcript import Transcript
from inhouse.runtime.display.terminal import Terminal
from inhouse.runtime.session import added_folders, history, session
from inhouse.runtime.session.conversation import Conversation, require
from inhouse.runtime.session.frontend import Frontend
from inhouse.runtime.session.history import SessionRecord
from inhouse.runtime.session.session import Session
from inhouse.serving.chat import Delta


def run(
    task: str,
    check: str | None,
    flags: Mapping[str, object],
    *,
    yes: bool,
    stdin: bool | None,
    as_json: bool = False,
    worktree: bool = False,
    commit: bool = False,
    goes_on: bool = False,
    add: Sequence[Path] = (),
) -> int:
    paths = locate()
    terminal = Terminal()
    here = Path.cwd()
    settings = load(paths.settings, **flags)
    require(task, check, here, paths)
    last = history.latest_turn(paths, history.find(paths, None)) if goes_on else None
    kept = added_folders.still_there(last.added if last else (), terminal.note)
    added = added_folders.with_more(kept, add, here.resolve(), paths, terminal.note)
    text = "" if stdin is False else piped.read(terminal.note, insists=bool(stdin))
    if text:
        task = f"{task}\n\n{fenced(text)}"
    with session.new(
        here, paths, settings, terminal.note, wait=True, in_worktree=worktree, commits=commit, added=added
    ) as turn:
        return carry_out(task, check, turn, terminal, yes=yes, as_json=as_json, follows=last)


def carry_out(
    task: str,
    check: str | None,
    turn: Session,
    terminal: Terminal,
    *,
    yes: bool,
    as_json: bool,
    follows: SessionRecord | None = None,
) -> int:
    watch = watcher(turn.paths, terminal, as_json)
    frontend = Frontend(watch, Asker(terminal, as_json), terminal)
    conversation = Conversation(
        Path.cwd(), turn.paths, turn.settings, frontend, yes=yes, follows=follows, may_download=True
    )

    async def one_turn() -> Finished:
        async with contextlib.aclosing(conversation):
            return await conversation.carry_out(task, check, turn)

    with terminal.live(watch.draw if isinstance(watch, Transcript) else None):
        return 0 if asyncio.run(one_turn()).outcome == "done" else 1


def watcher(paths: Paths, terminal: Terminal, as_json: bool) -> Watcher:
    return _print_json if as_json else Transcript(terminal, paths.sessions)


def _print_json(event: Event | Delta) -> None:
    if not isinstance(event, Delta):
        print(to_line(event), end="", flush=True)
