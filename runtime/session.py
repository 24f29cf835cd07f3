"""One run from start to end: the model, the sandbox, memory and the log, wired to the loop."""

import asyncio
import contextlib
from dataclasses import dataclass, replace
from datetime import datetime

from inhouse.agent.events import Finished, Recalled, RunStarted
from inhouse.agent.job import Job
from inhouse.agent.limits import Limits
from inhouse.agent.loop import Loop, Watcher
from inhouse.agent.tools.bench import Bench
from inhouse.agent.tools.outputs import Outputs
from inhouse.agent.tools.search import source_files
from inhouse.agent.user import Ask
from inhouse.runtime import fences
from inhouse.runtime.backends import Opener
from inhouse.runtime.knowledge import Knowledge
from inhouse.runtime.settings import Settings
from inhouse.runtime.sitting import Sitting
from inhouse.serving.chat import Usage


@dataclass
class Session:
    settings: Settings
    knowledge: Knowledge
    watch: Watcher
    ask: Ask
    yes: bool

    async def run(self, task: str, check: str | None, opener: Opener, sitting: Sitting) -> Finished:
        settings, name, time = self.settings, sitting.name, datetime.now().astimezone().isoformat(timespec="seconds")
        if self.knowledge.open(name, task) and not check:  # A small model would look for something to change.
            workspace, end = sitting.workspace(), Finished("done", "", "Remembered.", "unchecked", (), 0, Usage(), 0)
            start = RunStarted(name, time, str(workspace.root), task, None, "", False)
            with sitting.running(start, workspace, (), self.watch) as (_, record):
                record(end)
            return end
        async with opener as backend, contextlib.AsyncExitStack() as stack:
            workspace = sitting.workspace()  # Only now is there an engine's socket to hide.
            guard = fences.guard_for(workspace, sitting.paths, sitting.tell, yes=self.yes)
            stack.callback(guard.close)
            files = await source_files(guard.sandbox)
            limits = Limits(settings.max_steps, settings.max_calls, settings.max_tokens, settings.max_seconds)
            profile = backend.profile if settings.extras is None else replace(backend.profile, extras=settings.extras)
            job = Job(task, check, settings.check_timeout, limits, profile, plans=settings.plan)
            # At about four characters to a token, no result takes more than an eighth of the context.
            characters = min(profile.result_characters, max(2000, (backend.model.context or 2**20) // 2))
            outputs = Outputs(sitting.paths.sessions / name)
            bench = Bench(guard, settings.command_timeout, characters, ask=self.ask, outputs=outputs)
            job, bench = await asyncio.to_thread(self.knowledge.equip, job, bench, files)
            start = RunStarted(name, time, str(workspace.root), task, check, backend.name, backend.model.constrained)
            # Nothing is awaited between the log's first event and the loop, which always writes its last.
            with sitting.running(start, workspace, files, self.watch) as (changes, record):
                if job.recalled:
                    record(Recalled(job.recalled))
                end = await Loop(job, backend.model, bench, changes, record, sitting.events).run()
        self.knowledge.learn(sitting.events)
        return end
