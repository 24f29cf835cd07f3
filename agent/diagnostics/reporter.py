"""Following a run's changes, whichever tool makes them, and saying in brief which diagnostics each has added."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from inhouse.agent.code.project_checks import find_checks
from inhouse.agent.diagnostics import HEADING
from inhouse.agent.diagnostics.diagnostic import Diagnostic, new_among
from inhouse.agent.diagnostics.duplicates import duplicates
from inhouse.agent.diagnostics.linting import LinterFailed, LinterTooSlow, ProjectLinter
from inhouse.agent.diagnostics.reading_commands import only_reads
from inhouse.agent.diagnostics.syntax import is_parsed, syntax_errors
from inhouse.agent.diagnostics.texts import texts_of, with_sources
from inhouse.agent.events import Edit, StepFinished
from inhouse.agent.permissions.effects import Effects
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.text.clipping import one_line
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.checkpoints.snapshot import is_granted
from inhouse.serving.chat import Call

SHOWN = 8
MESSAGE_CHARACTERS = 200
MOST_FILES = 50
"""How many of the files of one change are looked at."""


class DiagnosticsReporter:
    def __init__(
        self, guard: Guard, changes: Changes, tell: Callable[[str], None], *, is_trusted: bool = False
    ) -> None:
        self._is_trusted = is_trusted
        self._guard = guard
        self._changes = changes
        self._tell = tell
        self._notes: list[str] = []
        """What the model has yet to be told of linters that have failed."""
        self._failures: dict[ProjectLinter, str] = {}
        """The linters that have worked, each with how it failed the last time, if it did."""

    def begin_attempt(self) -> None:
        if self._changes.steps:
            for linter in self._linters:
                linter.begin_attempt()

    async def before(self, call: Call, effects: Effects, paths: Sequence[str]) -> None:
        """Have the linters of the whole project see it, once, before a call that may change their files."""
        if effects.is_shell and only_reads(call.arguments["command"]):
            return
        for linter in list(self._linters):
            if linter.lacks_baseline and (not effects.writes_path or any(map(linter.covers, paths))):
                with self._dropping_on_failure(linter):
                    await linter.take_baseline()

    async def after(self, steps: Sequence[StepFinished]) -> str:
        """Return what the model is told of a call that made these steps. That is nothing if all is well."""
        before, after = self._texts([edit for step in steps for edit in step.edits])
        found = []
        for linter in list(self._linters) if before or after else ():
            if any(map(linter.covers, [*before, *after])) and not linter.lacks_baseline:
                with self._dropping_on_failure(linter):
                    new = await linter.new_diagnostics(before, after)
                    found += [replace(each, message=f"{each.message} ({linter.name})") for each in new]
        explained = {each.path for each in found}
        flagged_lines = {(each.path, each.line) for each in found}
        found += [each for each in _new(duplicates, before, after) if (each.path, each.line) not in flagged_lines]
        found = [each for each in _new(syntax_errors, before, after) if each.path not in explained] + found
        found.sort(key=lambda each: each.path not in after)
        lines = [*self._described(found), *self._notes]
        self._notes = []
        return "\n".join(lines)

    @functools.cached_property
    def _linters(self) -> list[ProjectLinter]:
        """The project's linters that have not been dropped. They are its code, and run only where its tests may."""
        sandbox = self._guard.sandbox
        tools = find_checks(sandbox.workspace, self._changes.originals).lint_tools
        allowed = (tool for tool in tools if not self._guard.refusal_of_found(tool.name, is_trusted=self._is_trusted))
        return [ProjectLinter(tool, sandbox, self._changes.checkpoints) for tool in allowed]

    @contextlib.contextmanager
    def _dropping_on_failure(self, linter: ProjectLinter) -> Iterator[None]:
        """Leave a linter out of the rest of the run if it fails within the block, and say so.

        One that has worked before stays, since a change has stopped it, as halfway through an upgrade.
        """
        try:
            yield
            self._failures[linter] = ""
        except LinterFailed as failure:
            if linter in self._failures and not isinstance(failure, LinterTooSlow):
                if self._failures[linter] != str(failure):
                    self._notes.append(f"[After this change, {linter.name} {failure}.]")
                self._failures[linter] = str(failure)
                return
            self._linters.remove(linter)
            said = f"{linter.name} {failure}, so it is not run after each change."
            self._tell(said)
            if isinstance(failure, LinterTooSlow):
                self._notes.append(f"[{said}]")

    def _texts(self, edits: Sequence[Edit]) -> tuple[dict[str, str], dict[str, str]]:
        """Return the changed sources' texts from before and after, without build output and what the rules hide."""
        checkpoints = self._changes.checkpoints
        coverage = checkpoints.coverage

        def is_source(name: str) -> bool:
            if is_granted(name) or coverage.rebuildable(name):
                return False
            is_known = is_parsed(name) or any(linter.covers(name) for linter in self._linters)
            return is_known and not checkpoints.is_denied(name)

        chosen = [edit for edit in edits if is_source(edit.path)][:MOST_FILES]
        before = texts_of({edit.path: edit.before for edit in reversed(chosen)}, checkpoints.store)
        after = texts_of({edit.path: edit.after for edit in chosen}, checkpoints.store)
        return before, after

    def _described(self, found: Sequence[Diagnostic]) -> list[str]:
        lines = [HEADING] if found else []
        for each in found[:SHOWN]:
            place = f"{each.path}, line {each.line}" if each.line else each.path
            lines.append(one_line(self._guard.masked(f"{place}: {each.message}"), len(place) + MESSAGE_CHARACTERS))
        if len(found) > SHOWN:
            lines.append(f"and {len(found) - SHOWN:,} more")
        return lines


def _new(
    find: Callable[[str, str], list[Diagnostic]], before: Mapping[str, str], after: Mapping[str, str]
) -> list[Diagnostic]:
    """Return what `find`, given a path and a text, finds in the texts after a change and not in those before."""

    def errors_in(texts: Mapping[str, str]) -> list[Diagnostic]:
        return with_sources((each for name, text in texts.items() for each in find(name, text)), texts)

    now = errors_in(after)
    return new_among(now, errors_in(before)) if now else []
