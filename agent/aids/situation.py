"""What the aids know of a run."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from inhouse.agent.aids import brief
from inhouse.agent.aids.intent import Intent, intent_of
from inhouse.agent.aids.source import stubs
from inhouse.agent.code.check_files import is_test, possible_scripts
from inhouse.agent.events import Checked
from inhouse.agent.extensions.instructions import extends_the_agent
from inhouse.agent.run.strategy import StartingPoint
from inhouse.agent.task import TaskSpec
from inhouse.agent.text.file_names import mentioned_paths, named, spaced
from inhouse.agent.text.quoting import without_code_blocks
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.files import ToolError, Workspace
from inhouse.models.profile import Aid, Profile


@dataclass(frozen=True)
class Situation:
    start: StartingPoint
    aids: frozenset[Aid]
    """Those of the profile's aids that work with this model."""
    failure: Checked | None
    """The check's result from before anything was changed, if it failed."""

    @property
    def task(self) -> TaskSpec:
        return self.start.task

    @property
    def profile(self) -> Profile:
        return self.start.actor.profile

    @property
    def workspace(self) -> Workspace:
        return self.start.workspace

    @property
    def changes(self) -> Changes:
        return self.start.changes

    def writes_path(self, name: str) -> bool:
        """Say whether the tool of this name writes the file that it is given."""
        tool = self.start.tools.by_name.get(name)
        return tool is not None and tool.effects.writes_path

    @cached_property
    def intent(self) -> Intent:
        intent = intent_of(self.task.text, self._exists, self.spaced)
        return Intent("change") if self.failure and intent.kind in ("lookup", "question", "other") else intent

    @cached_property
    def spaced(self) -> list[str]:
        return spaced(self.task.text, self.changes.at_start)

    @cached_property
    def missing(self) -> str:
        """A file that the task speaks of as if it were there. A small model would work on one like it instead."""
        free = self.failure or self.intent.kind == "creation"
        return "" if free else brief.missing(self.task.text, self.changes.at_start)

    @cached_property
    def stub(self) -> brief.Excerpt | None:
        """The function that the failing check is waiting for."""
        if not (Aid.FILL in self.aids and self.failure and self.intent.kind == "change"):
            return None
        stub = stubs.stub_in(self.excerpts(self.failure), self.task.text, self.failure.output)
        return stub if stub and stub.is_copyable else None

    @cached_property
    def to_repair(self) -> list[brief.Excerpt]:
        return self.rewritable(self.failure) if self.failure else []

    def rewritable(self, failure: Checked | None) -> list[brief.Excerpt]:
        rewrites = Aid.REWRITE in self.aids and self.intent.kind == "change"
        return [excerpt for excerpt in self.excerpts(failure) if excerpt.is_rewritable] if rewrites else []

    @property
    def subjects(self) -> Iterator[str]:
        """The files that the task names or that an aid will show."""
        yield from mentioned_paths(self.task.text, self.changes.originals)
        if self.aids & {Aid.ANSWER, Aid.BRIEF, Aid.REWRITE}:
            yield from (excerpt.path for excerpt in self.excerpts(self.failure))

    @property
    def is_question(self) -> bool:
        return self.intent.kind in ("lookup", "question")

    @property
    def is_about_quotation(self) -> bool:
        """Whether the task is a question that brings its own subject, as with piped input, and names no file."""
        words = without_code_blocks(self.task.text)
        return self.is_question and words != self.task.text and not named(words, self.changes.originals)

    def _exists(self, name: str) -> bool:
        """Say whether a file existed before the run, even if this is a resumed one."""
        with contextlib.suppress(ToolError, OSError, ValueError):
            if named(name, self.changes.originals):
                return True
            place = self.workspace.locate(name)
            path = self.workspace.name_of(place)
            if path in self.changes.touched:
                return path in self.changes.at_start
            return place.exists()
        return False

    def _is_part_of_check(self, path: str, check: str) -> bool:
        with contextlib.suppress(ToolError, ValueError):
            path = self.workspace.name_of(self.workspace.locate(path))
        is_part = is_test(path) or path in possible_scripts(check)[-1:]
        return is_part and not named(self.task.text.replace(check, ""), [path])

    def excerpts(self, failure: Checked | None) -> list[brief.Excerpt]:
        if self.missing:
            return []
        files = {}
        for name in sorted({*self.changes.originals, *self.changes.touched}):
            is_aside = extends_the_agent(name) and not named(self.task.text, [name])
            if is_aside or (failure and self._is_part_of_check(name, failure.command)):
                continue
            if (text := self.start.read(name)) is not None:
                files[name] = text
        return brief.excerpts(files, self.task.text, brief.essence(failure.output) if failure else "")
