"""What the aids know of a run."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from inhouse.agent.aids import brief, harm
from inhouse.agent.aids.intent import Intent, intent_of
from inhouse.agent.aids.source import stubs
from inhouse.agent.events import Checked
from inhouse.agent.extensions.instructions import extends_the_agent
from inhouse.agent.task import TaskSpec
from inhouse.agent.text.quoting import without_code_blocks
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.files import ToolError, Workspace
from inhouse.models.profile import Aid


@dataclass(frozen=True)
class Situation:
    job: TaskSpec
    workspace: Workspace
    changes: Changes
    aids: frozenset[Aid]
    failure: Checked | None
    """Of the check, before anything was changed."""

    @cached_property
    def intent(self) -> Intent:
        intent = intent_of(self.job.task, self._exists, self.spaced)
        return Intent("change") if self.failure and intent.kind in ("lookup", "question", "other") else intent

    @cached_property
    def spaced(self) -> list[str]:
        return brief.spaced(self.job.task, self.changes.at_start)

    @cached_property
    def missing(self) -> str:
        """A file that the task speaks of as if it were there. A weak model would work on one like it instead."""
        free = self.failure or self.intent.kind == "creation"
        return "" if free else brief.missing(self.job.task, self.changes.at_start)

    @cached_property
    def stub(self) -> brief.Excerpt | None:
        """The function that the failing check is waiting for."""
        if not (Aid.FILL in self.aids and self.failure and self.intent.kind == "change"):
            return None
        stub = stubs.stub_in(self.excerpts(self.failure), self.job.task, self.failure.output)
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
        yield from (word for word in brief.PATH.findall(self.job.task) if "/" in word)
        yield from brief.named(self.job.task, self.changes.originals)
        if self.aids & {Aid.ANSWER, Aid.BRIEF, Aid.REWRITE}:
            yield from (excerpt.path for excerpt in self.excerpts(self.failure))

    @property
    def is_question(self) -> bool:
        return self.intent.kind in ("lookup", "question")

    @property
    def is_about_quotation(self) -> bool:
        """A question that brings its own subject, as with piped input, and names no file."""
        words = without_code_blocks(self.job.task)
        return self.is_question and words != self.job.task and not brief.named(words, self.changes.originals)

    def _exists(self, name: str) -> bool:
        """Before the run, even if this is a resumed one."""
        with contextlib.suppress(ToolError, OSError, ValueError):
            if brief.named(name, self.changes.originals):
                return True
            place = self.workspace.locate(name)
            if (path := str(place.relative_to(self.workspace.root))) in self.changes.touched:
                return path in self.changes.at_start
            return place.exists()
        return False

    def guards(self, path: str) -> bool:
        """Whether `path` is to be left alone, in a run that set out to make a failing check pass."""
        return bool(Aid.GUARD_TESTS in self.aids and self.failure and self._judges(path, self.failure.command))

    def _judges(self, path: str, check: str) -> bool:
        with contextlib.suppress(ToolError, ValueError):
            path = str(self.workspace.locate(path).relative_to(self.workspace.root))
        is_judge = harm.is_test(path) or path == (check.split() * 2)[1].removeprefix("./")
        return is_judge and not brief.named(self.job.task.replace(check, ""), [path])

    def excerpts(self, failure: Checked | None) -> list[brief.Excerpt]:
        if self.missing:
            return []
        files = {}
        for name in sorted({*self.changes.originals, *self.changes.touched}):
            with contextlib.suppress(ToolError, OSError):
                is_aside = extends_the_agent(name) and not brief.named(self.job.task, [name])
                if not (is_aside or (failure and self._judges(name, failure.command))):
                    files[name] = self.workspace.read(name)
        return brief.excerpts(files, self.job.task, brief.essence(failure.output) if failure else "")
