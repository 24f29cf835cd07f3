"""What a run knows beyond its task: memory, the map and search by meaning, as far as its profile has them."""

import contextlib
import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.agent.code.code_search import OpenCodeSearch
from inhouse.agent.code.repo_map import repo_map
from inhouse.agent.events import Event
from inhouse.agent.manuals.shelf import Shelf
from inhouse.agent.memory import statements
from inhouse.agent.memory.recall import quoted
from inhouse.agent.memory.run_memory import RunMemory
from inhouse.agent.retrieval.passage import Embedder
from inhouse.agent.workspace.files import Workspace
from inhouse.hardware.errors import Problem
from inhouse.models.profile import Extra, Profile
from inhouse.runtime.config.rules import project_at, workspace_here
from inhouse.runtime.knowledge import indexing, memories
from inhouse.runtime.knowledge.embedding import embedder_for
from inhouse.runtime.provisioning.provisioner import Provisioner

EMBEDDING_SECONDS = 2
"""How long a run waits for memory's index to catch up, before it goes on with what there is."""
MAP_SECONDS = 0.5
"""How long it waits for the code index."""


@dataclass(frozen=True)
class RunKnowledge:
    recalled: tuple[str, ...]
    has_close_fact: bool
    memory: RunMemory | None
    """The memory behind the tools `recall` and `remember`, if the run has them."""
    repo_map: str
    code_search: OpenCodeSearch | None
    """The search behind the tool `find`, if the run has it."""


@dataclass
class Knowledge:
    provisioner: Provisioner
    folder: Path
    may_fetch: bool
    by_model: bool
    """Whether a model writes the tasks. Only the user's own words are kept without approval."""
    stack: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    """Holds what is open, and is closed when the run ends."""
    _memory: RunMemory | None = field(default=None, init=False)

    @functools.cached_property
    def _embedder(self) -> Embedder | None:
        return embedder_for(self.provisioner, may_fetch=self.may_fetch and self.provisioner.settings.memory)

    def __post_init__(self) -> None:
        if self.provisioner.settings.memory:
            _ = self._embedder  # Before the run, where Ctrl-C can stop a download.

    def open(self, session: str, task: str) -> bool:
        """Keep what the task asks to have remembered, and say whether that was all of it."""
        paths = self.provisioner.paths
        settings = self.provisioner.settings
        tell = self.provisioner.progress.note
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

    def remember_from(self, message: str) -> None:
        """Keep what a message that is sent during the run asks to have remembered."""
        if self._memory and not self.by_model:
            self._memory.keep(statements.split(message)[0])

    def gather(
        self, task: str, profile: Profile, workspace: Workspace, files: Collection[str], told: Collection[str]
    ) -> RunKnowledge:
        """Recall notes, and open the code index. `told` are the sessions that the conversation tells of already."""
        settings = self.provisioner.settings
        recalled: tuple[str, ...] = ()
        has_close_fact = False
        memory = None
        if self._memory:
            budget = profile.recall_tokens if settings.recall_tokens is None else settings.recall_tokens
            chosen = self._memory.recall(task, budget, lessons=Extra.LESSONS in profile.extras, told=told)
            recalled = tuple(workspace.masks.masked_prose(quoted(held)) for held in chosen.shown)
            has_close_fact = chosen.has_close_fact
            if Extra.MEMORY_TOOLS in profile.extras and not self._memory.failed:
                memory = self._memory

        search = functools.partial(indexing.code_search, self.provisioner.paths, workspace)
        map_text = ""
        code_search = None
        try:
            if Extra.MAP in profile.extras:
                code = search(None, files, converts=False)
                code.index.refresh(MAP_SECONDS)
                map_text = repo_map(code, task, settings.map_tokens)
            if Extra.FIND in profile.extras:
                code_search = functools.partial(search, self._embedder)
            if profile.extras & {Extra.MAP, Extra.FIND}:
                self.stack.enter_context(indexing.in_background(self.folder))
        except Problem as problem:
            self.provisioner.progress.note(f"Code search is off for this run. {problem}")
        return RunKnowledge(recalled, has_close_fact, memory, map_text, code_search)

    def shelf(self) -> Shelf:
        return indexing.open_shelf(self.provisioner.paths, self._embedder)

    def learn(self, events: Sequence[Event]) -> None:
        if self._memory:
            self._memory.finish(events)
