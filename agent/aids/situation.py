"""What the aids know of a run."""

import contextlib
import re
from dataclasses import dataclass

from inhouse.agent.aids import brief, harm
from inhouse.agent.changes import Changes
from inhouse.agent.events import Checked
from inhouse.agent.job import Job
from inhouse.agent.workspace import ToolError, Workspace
from inhouse.models.profile import Aid

QUESTION = re.compile(
    r"(?is)\s*(?!please|(can|could|would|will) you)"
    r"(.*\?\s*$|(explain|describe|summari[sz]e|review|list|show|tell|count)\b)"
)


@dataclass(frozen=True)
class Situation:
    job: Job
    workspace: Workspace
    changes: Changes
    aids: frozenset[Aid]
    failure: Checked | None
    """Of the check, before anything was changed."""

    @property
    def is_question(self) -> bool:
        return not self.job.check and bool(QUESTION.match(self.job.task))

    def guards(self, path: str) -> bool:
        """Whether `path` judges the work, in a run that set out to make a failing check pass."""
        if not (Aid.GUARD_TESTS in self.aids and self.failure):
            return False
        with contextlib.suppress(ToolError, ValueError):
            path = str(self.workspace.locate(path).relative_to(self.workspace.root))
        check = self.failure.command
        is_judge = harm.is_test(path) or path == (check.split() * 2)[1].removeprefix("./")
        return is_judge and not brief.named(self.job.task.replace(check, ""), [path])

    def excerpts(self, failure: Checked | None) -> list[brief.Excerpt]:
        files = {}
        for name in sorted({*self.changes.originals, *self.changes.touched}):
            with contextlib.suppress(ToolError, OSError):
                if not self.guards(name):
                    files[name] = self.workspace.read(name)
        return brief.excerpts(files, self.job.task, brief.essence(failure.output) if failure else "")
