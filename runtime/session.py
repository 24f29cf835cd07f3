"""One run from start to end: the model, the sandbox, memory and the log, wired to the loop."""

import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from inhouse.agent import log
from inhouse.agent.changes import Changes
from inhouse.agent.events import Event, Finished, Recalled, RunStarted
from inhouse.agent.job import Job
from inhouse.agent.limits import Limits
from inhouse.agent.loop import Loop, Watcher
from inhouse.agent.memory import Memory
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.tools.bench import Bench
from inhouse.agent.tools.search import source_files
from inhouse.hardware.errors import Problem
from inhouse.models.progress import Progress
from inhouse.runtime.backends import Opener
from inhouse.runtime.bounds import workspace_here
from inhouse.runtime.paths import Paths
from inhouse.runtime.settings import Settings
from inhouse.serving.chat import Delta

T = TypeVar("T")


@dataclass
class Session:
    paths: Paths
    settings: Settings
    memory: Memory | None
    progress: Progress
    watch: Watcher

    async def run(self, task: str, check: str | None, opener: Opener) -> Finished:
        settings, now = self.settings, datetime.now().astimezone()
        name = f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"
        async with opener as backend:
            workspace = workspace_here(self.paths)  # Only now is there an engine's socket to hide.
            sandbox = Sandbox(workspace, os.environ)
            # Nothing is awaited between the log's first event and the loop, which always writes its last.
            recalled = self._with_memory(lambda memory: memory.recall(task)) or ()
            changes = Changes(workspace, await source_files(sandbox), self.paths.sessions / name)
            with log.appending(self.paths.sessions / f"{name}.jsonl") as append:

                def record(event: Event | Delta) -> None:
                    try:
                        self.watch(event)
                    finally:  # A closed pipe must not cost the log, nor a full disk the report.
                        if not isinstance(event, Delta):
                            append(event)

                time, constrained = now.isoformat(timespec="seconds"), backend.model.constrained
                start = RunStarted(name, time, str(workspace.root), task, check, backend.name, constrained)
                record(start)
                if recalled:
                    record(Recalled(recalled))
                limits = Limits(settings.max_steps, settings.max_calls, settings.max_tokens, settings.max_seconds)
                job = Job(task, check, settings.check_timeout, limits, backend.profile, recalled)
                bench = Bench(sandbox, settings.command_timeout, backend.profile.result_characters)
                end = await Loop(job, backend.model, bench, changes, record).run()
        self._with_memory(lambda memory: memory.remember(start, end))
        return end

    def _with_memory(self, use: Callable[[Memory], T]) -> T | None:
        """Memory that fails costs one warning, never the run."""
        try:
            return use(self.memory) if self.memory else None
        except Problem as problem:
            self.progress.note(str(problem))
            self.memory = None
            return None
