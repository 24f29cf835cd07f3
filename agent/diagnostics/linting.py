"""Running one of the project's linters, and comparing what it says around a change."""

import os
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from inhouse.agent.code.project_checks import LintTool
from inhouse.agent.diagnostics.diagnostic import Diagnostic, new_among
from inhouse.agent.diagnostics.linters import LINTERS
from inhouse.agent.diagnostics.texts import texts_of, with_sources
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.text.clipping import one_line
from inhouse.agent.workspace.checkpoints.recorder import Checkpoints

SECONDS = 10
"""How long a linter may take for one change. The first time, when its cache is empty, it may take twice as long."""
OUTPUT_CHARACTERS = 2**22
MOST_COMPARED = 5
"""For how many of a change's files a linter of single files is run again, on their text from before."""
NOT_FOUND = 127


class LinterFailed(Exception):
    """A linter gave no usable result. The message says why, as the rest of a sentence that starts with its name."""


class LinterTooSlow(LinterFailed):
    pass


class ProjectLinter:
    """A linter as it is set up in one folder."""

    def __init__(self, tool: LintTool, sandbox: Sandbox, checkpoints: Checkpoints) -> None:
        self.name = tool.name
        self._tool = tool
        self._linter = LINTERS[tool.name]
        self._sandbox = sandbox
        self._checkpoints = checkpoints
        self._seconds = 2 * SECONDS
        self._first: list[Diagnostic] | None = None
        """What it said of the whole project before the first change."""
        self._last: list[Diagnostic] = []

    def covers(self, path: str) -> bool:
        return path.startswith(self._tool.folder) and path.endswith(self._linter.suffixes)

    @property
    def lacks_baseline(self) -> bool:
        """Whether it looks at the whole project, and has yet to see that before a change."""
        return not self._linter.for_input and self._first is None

    async def take_baseline(self) -> None:
        self._first = await self._lint(self._linter.command, self._tool.arguments, time.monotonic())
        self._seconds = SECONDS

    def begin_attempt(self) -> None:
        self._last = []

    async def new_diagnostics(self, before: Mapping[str, str], after: Mapping[str, str]) -> list[Diagnostic]:
        """Return what a change has added. The mappings have the texts of the files that it changed."""
        if self._linter.for_input:
            found = await self._in_files(before, after)
            self._seconds = SECONDS
            return found
        if self._first is None:
            return []
        now = await self._lint(self._linter.command, self._tool.arguments, time.monotonic())
        last = self._last
        self._last = now
        # A syntax error hides all other diagnostics. Those that were there at first are not new when they come back.
        since_last = set(new_among(now, last))
        return [each for each in new_among(now, self._first) if each in since_last]

    async def _in_files(self, before: Mapping[str, str], after: Mapping[str, str]) -> list[Diagnostic]:
        """Lint the changed files, and then the old texts of those that have diagnostics or may have been moved."""
        started = time.monotonic()
        names = [self._from_folder(name) for name in after if self.covers(name)]
        now = await self._lint(self._linter.command, names, started) if names else []
        if not now:
            return []
        flagged = dict.fromkeys(each.path for each in now)
        sources = {each.source for each in now if each.path not in before}
        origins = [name for name, text in before.items() if any(source in text for source in sources)]
        wanted = [name for name in dict.fromkeys([*flagged, *origins]) if name in before and self.covers(name)]
        earlier = []
        for name in wanted[:MOST_COMPARED]:
            earlier += await self._lint(
                self._linter.for_input, [self._from_folder(name)], started, {name: before[name]}
            )
        # Nothing is said of a file whose old diagnostics are unknown.
        if any(name in origins for name in wanted[MOST_COMPARED:]):
            now = [each for each in now if each.path in before]
        return new_among([each for each in now if each.path not in wanted[MOST_COMPARED:]], earlier)

    async def _lint(
        self, command: str, arguments: Sequence[str], started: float, given: Mapping[str, str] = {}
    ) -> list[Diagnostic]:
        """Run the linter within the time that is left. It may be `given` one file's text on its standard input."""
        folder = self._tool.folder
        cache = shlex.quote(f"inhouse-lint/{folder}{self.name.split()[0]}")
        line = f'cache="${{TMPDIR:-/tmp}}"/{cache}; cd ./{shlex.quote(folder)} || exit; {command}'
        tier = self._sandbox.tier
        is_confined = tier.name != "none"
        # Without a sandbox, the usual temporary folder is shared with other projects and users.
        variables = {} if is_confined else {"TMPDIR": str(tier.scratch)}
        result, errors = await self._sandbox.consult(
            ["bash", "-c", line, "bash", *arguments],
            "".join(given.values()).encode(),
            max(0, self._seconds - (time.monotonic() - started)),
            OUTPUT_CHARACTERS,
            {"NO_COLOR": "1", **variables},
            read_only=is_confined,
        )
        if result.status is None:
            raise LinterTooSlow(f"took over {self._seconds:g} s")
        if result.status == NOT_FOUND:
            raise LinterFailed("is not installed")
        found = self._read(f"{result.output}\n{errors}")
        if result.status and not found:
            said = self._sandbox.workspace.masks.masked(errors.strip() or result.output)
            raise LinterFailed(f"failed ({one_line(said, 120)})")
        now = self._checkpoints.last
        versions = {each.path: now.version(each.path) for each in found}
        return with_sources(found, given or texts_of(versions, self._checkpoints.store))

    def _read(self, output: str) -> list[Diagnostic]:
        """Return the diagnostics in an output, each once, with paths from the workspace."""
        root = self._sandbox.workspace.root
        try:
            found = dict.fromkeys(self._linter.read(output))
        except (ValueError, KeyError, TypeError) as error:
            raise LinterFailed("printed a report that cannot be read") from error
        return [replace(each, path=os.path.relpath(Path(root, self._tool.folder, each.path), root)) for each in found]

    def _from_folder(self, name: str) -> str:
        return name.removeprefix(self._tool.folder)
