"""What a run knows beyond its task: memory, the map and search by meaning, as far as its profile has them."""

import contextlib
import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from inhouse.agent import tools
from inhouse.agent.code.repo_map import repo_map
from inhouse.agent.events import Event
from inhouse.agent.memory import statements
from inhouse.agent.memory.recall import quoted
from inhouse.agent.memory.run_memory import RunMemory
from inhouse.agent.retrieval.passage import Embedder
from inhouse.agent.task import TaskSpec
from inhouse.agent.tools.context import ToolContext
from inhouse.hardware.errors import Problem
from inhouse.models.profile import Extra
from inhouse.runtime.config.rules import project_at, workspace_here
from inhouse.runtime.knowledge import indexing, memories
from inhouse.runtime.knowledge.embedding import embedder_for
from inhouse.runtime.provisioning.provisioner import Provisioner

EMBEDDING_SECONDS, MAP_SECONDS = 2, 0.5
"""That a run gives to indexes that are behind, before it goes on with what there is."""


@dataclass
class Knowledge:
    supplies: Provisioner
    folder: Path
    may_fetch: bool
    by_model: bool
    """Whether a model writes the tasks. Only the user's own words are kept without approval."""
    stack: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    """Closed when the run ends."""
    _memory: RunMemory | None = field(default=None, init=False)

    @functools.cached_property
    def _embedder(self) -> Embedder | None:
        return embedder_for(self.supplies, may_fetch=self.may_fetch and self.supplies.settings.memory)

    def __post_init__(self) -> None:
        if self.supplies.settings.memory:
            _ = self._embedder  # Before the run, where Ctrl-C can stop a download.

    def open(self, session: str, task: str) -> bool:
        """Keep what the task asks to have remembered, and say whether that was all of it."""
        paths, settings, tell = self.supplies.paths, self.supplies.settings, self.supplies.progress.note
        self._memory = None
        facts, rest = ([], task) if self.by_model else statements.split(task)
        if not settings.memory:
            if facts:
                tell("Memory is switched off, so nothing is remembered.")
            return False
        workspace = workspace_here(paths, self.folder)
        try:
            opener = memories.opened(paths, settings, project_at(workspace.root), self._embedder, EMBEDDING_SECONDS)
            memory = self.stack.enter_context(opener)
        except (Problem, OSError) as problem:
            tell(f"Memory is off for this run. {problem}")
            return False
        self._memory = RunMemory(memory, workspace.root, session, settings.recall_floor, tell)
        return self._memory.keep(facts) and not rest

    def equip(
        self, job: TaskSpec, bench: ToolContext, files: Collection[str], told: Collection[str] = ()
    ) -> tuple[TaskSpec, ToolContext]:
        """`told` are the sessions that the conversation tells of already."""
        settings, profile, extras = self.supplies.settings, job.profile, job.profile.extras
        if self._memory:
            budget = profile.recall_tokens if settings.recall_tokens is None else settings.recall_tokens
            chosen = self._memory.recall(job.task, budget, lessons=Extra.LESSONS in extras, told=told)
            recalled = tuple(bench.workspace.masks.masked_prose(quoted(held)) for held in chosen.shown)
            job = replace(job, recalled=recalled, knows=chosen.has_close_fact)
            if Extra.MEMORY_TOOLS in extras and not self._memory.failed:
                bench = replace(bench, memory=self._memory)
        search = functools.partial(indexing.code_search, self.supplies.paths, bench.workspace)
        try:
            if Extra.MAP in extras:
                code = search(None, files)
                code.index.refresh(MAP_SECONDS)
                job = replace(job, map=repo_map(code, job.task, settings.map_tokens))
            if Extra.FIND in extras:
                bench = replace(bench, code_search=functools.partial(search, self._embedder))
            if extras & {Extra.MAP, Extra.FIND}:
                self.stack.enter_context(indexing.in_background(self.folder))
        except Problem as problem:
            self.supplies.progress.note(f"Code search is off for this run. {problem}")
        lacking = {Extra.MEMORY_TOOLS: not bench.memory, Extra.FIND: not bench.code_search}
        return replace(job, tools=tools.offered([e for e in extras if not lacking.get(e)], plans=job.plans)), bench

    def learn(self, events: Sequence[Event]) -> None:
        if self._memory:
            self._memory.finish(events)
