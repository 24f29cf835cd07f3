"""One run from start to end: the model, the sandbox, memory and the log, wired to the loop."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from inhouse.agent.events import Finished, Recalled, RunStarted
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
from inhouse.runtime.paths import Paths
from inhouse.runtime.settings import Settings
from inhouse.runtime.sitting import Sitting

T = TypeVar("T")


@dataclass
class Session:
    paths: Paths
    settings: Settings
    memory: Memory | None
    progress: Progress
    watch: Watcher

    async def run(self, task: str, check: str | None, opener: Opener, sitting: Sitting) -> Finished:
        settings, name, time = self.settings, sitting.name, datetime.now().astimezone().isoformat(timespec="seconds")
        async with opener as backend:
            workspace = sitting.workspace()  # Only now is there an engine's socket to hide.
            sandbox = Sandbox(workspace, os.environ)
            recalled = self._with_memory(lambda memory: memory.recall(task)) or ()
            start = RunStarted(name, time, str(workspace.root), task, check, backend.name, backend.model.constrained)
            # Nothing is awaited between the log's first event and the loop, which always writes its last.
            with sitting.running(start, workspace, await source_files(sandbox), self.watch) as (changes, record):
                if recalled:
                    record(Recalled(recalled))
                limits = Limits(settings.max_steps, settings.max_calls, settings.max_tokens, settings.max_seconds)
                job = Job(task, check, settings.check_timeout, limits, backend.profile, recalled)
                bench = Bench(sandbox, settings.command_timeout, backend.profile.result_characters)
                end = await Loop(job, backend.model, bench, changes, record, sitting.events).run()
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
