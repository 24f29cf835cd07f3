"""Asking before a call or the check does what undo cannot take back, or leaves something that runs by itself."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from inhouse.agent.permissions.effects import Effects
from inhouse.agent.permissions.guard import Guard
from inhouse.agent.permissions.hints import sandbox_hint
from inhouse.agent.permissions.judge import is_outside, path_arguments
from inhouse.agent.rules.policy import Level
from inhouse.agent.rules.rule import Act
from inhouse.agent.text.listing import listed
from inhouse.agent.user import Ask
from inhouse.agent.workspace.changes import Changes
from inhouse.agent.workspace.files import ToolError
from inhouse.agent.workspace.undo import hard_links, protected
from inhouse.agent.workspace.undo.attribution import Author
from inhouse.agent.workspace.undo.protected import SetAside
from inhouse.serving.chat import Call

NAMED_SINGLY = 10
"""An ignored folder with more such files is asked about as a whole."""
REFUSED_WRITE = re.compile("(?i)read-?only|EROFS|resource busy")
BEYOND_UNDO = (
    "It tries to change {}, which undo could not restore: that is too large, unreadable, or hard-linked to a file "
    "elsewhere. A rule that allows the path agrees to this for good."
)


@dataclass
class Safeguards:
    guard: Guard
    changes: Changes
    ask: Ask
    can_go_outside: bool = False
    """Whether the model can ask to run a command outside the sandbox."""
    agreed: set[str] = field(default_factory=set)
    """The names that the user has let this run change beyond undo."""
    _refused: set[str] = field(default_factory=set)
    _considered: set[SetAside] = field(default_factory=set)

    def attach(self) -> None:
        """Have the sandbox protect what undo does not cover, and tell the steps what its commands write."""
        sandbox = self.guard.sandbox
        sandbox.writes()  # Those from before this run are none of its own.
        self.changes.writes = sandbox.writes
        sandbox.git.is_enabled = True
        sandbox.git.refusals.clear()
        if not self.changes.only_files:
            self.changes.git = sandbox.git
        sandbox.guarded = lambda: [sandbox.workspace.root / name for name in self.guarded()]

    def guarded(self) -> list[str]:
        """Return the files and folders that commands may not change until the user agrees."""
        checkpoints = self.changes.checkpoints
        linked = filter(checkpoints.is_in_workspace, checkpoints.scanner.linked_from_elsewhere())
        return self._not_agreed(self._without_own(checkpoints.uncovered).union(linked))

    def paths_of(self, call: Call) -> list[str]:
        """Return the names of the files that a call's arguments lead to."""
        workspace = self.guard.sandbox.workspace
        names = []
        for path in path_arguments(call):
            with contextlib.suppress(ToolError, ValueError):
                names.append(workspace.name_of(workspace.resolve(path)))
        return names

    def detach_packages(self, keep: Collection[str] = ()) -> None:
        """Take a checkpoint, and keep the commands that follow from reaching a package cache through a hard link."""
        self.changes.catch_up(keep)
        if hard_links.detach(self.changes.checkpoints):
            self.changes.catch_up(keep)

    async def admit(self, call: Call, effects: Effects) -> None:
        """Take the checkpoint that a call's step starts from. Raise ToolError if the user refuses its risk."""
        names = [] if effects.runs_code else self.paths_of(call)  # The sandbox keeps code from what is not covered.
        if effects.writes_path:
            self.changes.catch_up(keep=names)
        else:
            self.detach_packages(keep=names)
        if at_risk := self._not_agreed(self._without_own(self.changes.checkpoints.uncovered.intersection(names))):
            if not await self._agrees(call, at_risk):
                raise ToolError(f"Not run, since undo does not cover {listed(at_risk)}, and the user has not agreed.")
            self.changes.catch_up(keep=names)  # The user may have saved a file while being asked.

    async def admit_check(self, command: str) -> None:
        """Raise ToolError unless the user agrees to run the project's code where the sandbox leaves .git open."""
        call = Call("bash", {"command": command}, "check")
        sandbox = self.guard.sandbox
        if not sandbox.tier.protects_workspace and sandbox.tier.name != "none":
            await self.guard.admit_check(call, self.ask)

    async def review(self, call: Call, output: str, *, failed: bool) -> str:
        """Ask about what the last step was kept from doing, and return a note for the model."""
        blocked = self._blocked(output) if failed or REFUSED_WRITE.search(output) else []
        notes = []
        if blocked and await self._agrees(call, blocked):
            notes.append(f"[{listed(blocked)} was read-only. The user now allows changing it, so repeat that part.]")
        elif blocked:
            notes.append(f"[{listed(blocked)} is read-only: undo does not cover it, and the user has not agreed.]")
        elif self.changes.just_tried and not is_outside(call):
            notes.append(self.hint(call, output, failed=failed))
        for file in list(self.changes.set_aside):
            if file not in self._considered:
                notes.append(await self._review_new(call, file))
        notes += self.guard.sandbox.git.take_notes()
        return "\n".join(filter(None, notes))

    def hint(self, call: Call, output: str, *, failed: bool) -> str:
        """Return a note for the model if the sandbox is behind what a call's commands gave."""
        line = str(call.arguments.get("command", ""))
        if not (line or failed or call.name == "poll"):
            return ""
        can_go_outside = self.can_go_outside and not self.guard.sandbox.protected.is_offline
        return sandbox_hint(self.guard.sandbox, line, output, failed=failed, can_go_outside=can_go_outside)

    async def _review_new(self, call: Call, file: SetAside) -> str:
        self._considered.add(file)
        question = f"It made {file.name}. {file.why}"
        if file.may_ask and await self.guard.agrees(call, self.ask, "call", file.name, question):
            with self.changes.step("call", Author([file.name, f"{file.name}/"])):
                if protected.put_back(self.guard.sandbox.workspace, file):
                    self.changes.set_aside.remove(file)
                    return ""
        return f"[{file.name} was removed again, since no command may make it without permission. {file.why}]"

    async def _agrees(self, call: Call, names: Collection[str]) -> bool:
        if not self._refused.issuperset(names):
            subject = listed(list(names))
            agrees = await self.guard.agrees(call, self.ask, "irreversible", subject, BEYOND_UNDO.format(subject))
            (self.agreed if agrees else self._refused).update(names)
        return self.agreed.issuperset(names)

    def _blocked(self, output: str) -> list[str]:
        """Return the guarded names that the last step's commands tried to change."""
        sandbox = self.guard.sandbox
        tried = self.changes.just_tried
        if sandbox.tier.name == "none":
            return []
        if not all(writes.is_traced for writes in tried):
            return [name for name in self.guarded() if Path(name).name in output and REFUSED_WRITE.search(output)]
        root = sandbox.workspace.root
        return [name for name in self.guarded() if any(writes.reach(str(root / name)) for writes in tried)]

    def _without_own(self, names: set[str]) -> set[str]:
        """Leave out the files that are as the run itself last wrote them."""
        now = self.changes.checkpoints.last
        edits = (edit for step in self.changes.steps for edit in step.edits if edit.path in names) if names else ()
        return names - {edit.path for edit in edits if edit.after == now.version(edit.path)}

    def _not_agreed(self, names: Iterable[str]) -> list[str]:
        by_entry = defaultdict[str, list[str]](list)
        for name in names:
            by_entry[self.changes.checkpoints.coverage.ignored_entry(name)].append(name)
        found = []
        for entry, files in by_entry.items():
            is_whole = entry and len(files) > NAMED_SINGLY and not self.changes.checkpoints.coverage.rebuildable(entry)
            if entry not in self.agreed:
                found += [entry] if is_whole else files
        return sorted(name for name in found if name not in self.agreed and not self._is_allowed(name))

    def _is_allowed(self, name: str) -> bool:
        """Return whether a rule of the user's, or a trusted one, allows writing to this very path."""
        workspace = self.guard.sandbox.workspace
        path = f"{name}*" if name.endswith("/") else name
        verdicts = (workspace.policy.specific(Act("write", spelling)) for spelling in workspace.spellings(path))
        return all(verdict.decision == "allow" and verdict.level > Level.DEFAULT for verdict in verdicts)
