"""The work that is watched: a note, a task and a search, with the user's settings but with state of their own."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from inhouse.agent import log
from inhouse.agent.events import Checked, Discarded, Finished, Recalled, Replied, ToolFinished
from inhouse.runtime.audit import tracer
from inhouse.runtime.audit.recording import Recording
from inhouse.runtime.config.paths import INHOUSE, Paths
from inhouse.runtime.daemon import address
from inhouse.serving.planning.kinds import EngineName

FILE = "server.conf"
CONTENT = "name = shop\nport = 80\nworkers = 4\n"
NOTE = f"The port of the shop is set in {FILE}."
TASK = f"Change the port in {FILE} to 8080."
CHECK = f"grep -q 'port = 8080' {FILE}"
SETTINGS = {"daemon": "true", "memory": "true", "plan": "false", "attempts": "1", "max_steps": "12"}
INSTALLED = ("models", "mcp", "mcp-sign-ins")
ENGINES = ("llama.cpp", *get_args(EngineName))
"""The names of the engines' files in the cache begin with these."""


@dataclass(frozen=True)
class WorkDone:
    """What was really done, since a run that did nothing would also have contacted nobody."""

    task: str
    outcome: str
    replies: int
    tool_calls: int
    checks: int
    notes_recalled: int
    engines: list[str]
    """These are the engines that the daemon had loaded."""


@dataclass(frozen=True)
class AuditHome:
    project: Path
    paths: Paths


@contextlib.contextmanager
def scratch(users: Paths) -> Iterator[AuditHome]:
    """Yield a new project and data folder.

    A daemon belongs to its data folder, so the user's, which nobody watches, is kept out of it.
    """
    with tempfile.TemporaryDirectory(prefix="inhouse-audit-", ignore_cleanup_errors=True) as name:
        top = Path(name).resolve()
        paths = Paths(users.config, top / "home", top / "home/cache")
        project = top / "project"
        project.mkdir()
        (project / FILE).write_text(CONTENT)
        paths.cache.mkdir(parents=True)
        for name in INSTALLED:
            (paths.data / name).symlink_to(users.data / name)
        for engine in (entry for entry in users.cache.glob("*") if entry.name.startswith(ENGINES)):
            (paths.cache / engine.name).symlink_to(engine)
        try:
            yield AuditHome(project, paths)
        finally:
            shutil.rmtree(address.folder(paths), ignore_errors=True)


def carry_out(place: AuditHome, task: str, check: str, settings: Mapping[str, str]) -> tuple[WorkDone, Recording]:
    own = {**SETTINGS, **settings, "home": str(place.paths.data), "config": str(place.paths.config)}
    variables = {**os.environ, **{f"INHOUSE_{name.upper()}": value for name, value in own.items()}}
    with tracer.watching(variables, place.project) as watch:

        def asked(*arguments: str) -> str:
            with tempfile.TemporaryFile() as output:
                watch.run([*INHOUSE, *arguments], output.fileno())
                output.seek(0)
                return output.read().decode()

        note = asked("memory", "add", NOTE).strip()
        watch.run([*INHOUSE, "run", f"--check={check}", "--", task])
        daemons = json.loads(asked("ps", "--json") or "{}").get("daemons", [])
        asked("search", NOTE)
        if note:  # A memory server would keep it.
            asked("memory", "forget", note)
        watch.run([*INHOUSE, "stop"], subprocess.DEVNULL)
    events = [event for file in place.paths.sessions.glob("*.jsonl") for event in log.read(file)]
    work = WorkDone(
        task,
        next((event.outcome for event in events if isinstance(event, Finished)), "not started"),
        sum(isinstance(event, Replied | Discarded) for event in events),
        sum(isinstance(event, ToolFinished) for event in events),
        sum(isinstance(event, Checked) for event in events),
        sum(len(event.episodes) for event in events if isinstance(event, Recalled)),
        [engine["title"] for daemon in daemons for engine in daemon["engines"]],
    )
    return work, watch.recording
