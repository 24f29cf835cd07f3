"""One run from start to end: the model, the sandbox, memory and the log, wired to the loop."""

import asyncio
import contextlib
import os
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from inhouse.agent import log
from inhouse.agent.changes import Changes
from inhouse.agent.events import Event, Finished, Recalled, RunStarted
from inhouse.agent.job import Job
from inhouse.agent.limits import Limits
from inhouse.agent.loop import Loop, Watcher
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.tools.bench import Bench
from inhouse.agent.tools.search import source_files
from inhouse.runtime.backends import Opener
from inhouse.runtime.bounds import workspace_here
from inhouse.runtime.knowledge import Knowledge
from inhouse.runtime.paths import Paths
from inhouse.runtime.settings import Settings
from inhouse.serving.chat import Delta, Usage


@dataclass
class Session:
    paths: Paths
    settings: Settings
    knowledge: Knowledge
    watch: Watcher
    _events: list[Event] = field(default_factory=list)

    async def run(self, task: str, check: str | None, opener: Opener) -> Finished:
        settings, now = self.settings, datetime.now().astimezone()
        name, time = f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}", now.isoformat(timespec="seconds")
        if self.knowledge.open(name, task) and not check:  # A small model would look for something to change.
            end = Finished("done", "", "Remembered.", "unchecked", (), 0, Usage(), 0)
            with self._recording(name) as record:
                record(RunStarted(name, time, str(workspace_here(self.paths).root), task, None, "", False))
                record(end)
            return end
        async with opener as backend:
            workspace = workspace_here(self.paths)  # Only now is there an engine's socket to hide.
            sandbox = Sandbox(workspace, os.environ)
            files = await source_files(sandbox)
            limits = Limits(settings.max_steps, settings.max_calls, settings.max_tokens, settings.max_seconds)
            job = Job(task, check, settings.check_timeout, limits, backend.profile)
            bench = Bench(sandbox, settings.command_timeout, backend.profile.result_characters)
            job, bench = await asyncio.to_thread(self.knowledge.equip, job, bench, files)
            changes = Changes(workspace, files, self.paths.sessions / name)
            # Nothing is awaited between the log's first event and the loop, which always writes its last.
            with self._recording(name) as record:
                record(
                    RunStarted(name, time, str(workspace.root), task, check, backend.name, backend.model.constrained)
                )
                if job.recalled:
                    record(Recalled(job.recalled))
                end = await Loop(job, backend.model, bench, changes, record).run()
        self.knowledge.learn(self._events)
        return end

    @contextlib.contextmanager
    def _recording(self, name: str) -> Iterator[Watcher]:
        with log.appending(self.paths.sessions / f"{name}.jsonl") as append:

            def record(event: Event | Delta) -> None:
                try:
                    self.watch(event)
                finally:  # A closed pipe must not cost the log, nor a full disk the report.
                    if not isinstance(event, Delta):
                        self._events.append(event)
                        append(event)

            yield record
