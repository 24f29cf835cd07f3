"""Finding out whether a result rests on weakened evidence, with as few runs of the check as that takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from inhouse.agent.code.check_files import is_test, is_vendored
from inhouse.agent.text.listing import listed
from inhouse.agent.verification.copies import Tree
from inhouse.agent.verification.evidence.following import Work, hunks, renamed
from inhouse.agent.verification.evidence.scripts import CheckScripts, scripts_of
from inhouse.agent.verification.evidence.sorting import Evidence, sort_changes
from inhouse.agent.verification.evidence.vendored import probe
from inhouse.agent.verification.intent import Intent, IntentReader
from inhouse.agent.verification.runner import CheckRunner
from inhouse.agent.verification.trial import Trial
from inhouse.agent.verification.weakening import Comparison, doubt_about, is_permitted

PYTEST_HOOKS = "conftest.py"
QUICK_SECONDS = 10
"""A check that is quicker than this is compared with its earlier result even if nothing is suspect."""


@dataclass(frozen=True)
class Finding:
    doubt: str = ""
    """Why the result does not count, as the end of a sentence about the check."""
    output: str = ""
    """How the check fails with the evidence as it was."""
    changed_tests: tuple[str, ...] = ()
    """The evidence that the run changed and that the result may rest on, where that is no reason for doubt."""


class Audit:
    def __init__(self, runner: CheckRunner, intent: IntentReader, now: Trial, seconds: float) -> None:
        self._runner = runner
        self._intent = intent
        self._now = now
        self._seconds = seconds
        names = runner.changes.originals
        self._scripts: CheckScripts = scripts_of(now.command, intent.task, names, runner.text_at_start)
        self._changes = runner.text_changes()
        work, self.evidence = sort_changes(self._changes, self._scripts, names)
        self.work = Work(intent.task, work)
        self.own_evidence = [each for each in self.evidence if not is_vendored(each.path)]

    async def finding(self) -> Finding:
        """Judge the result. No copy has the added folders as they were, so tests that changed there are only named."""
        found = await self._finding_in_workspace()
        checkpoints = self._runner.changes.checkpoints
        in_added = (name for name in self._runner.changed_in_added if name in checkpoints.start.stamps)
        return replace(found, changed_tests=(*found.changed_tests, *filter(is_test, in_added)))

    async def _finding_in_workspace(self) -> Finding:
        now = self._now
        runner = self._runner
        if now.passed and self._scripts.has_runner and not now.report.ran and runner.has_changed_packages:
            return Finding("reports no test, and the run changed installed packages")
        if not self._is_worth_comparing():
            return Finding()
        before = await runner.baseline(now.command, self._seconds)
        evidence = self.evidence if await self._rests_on_vendored() else self.own_evidence
        # The model is asked what the task wants only if the strictest reading would leave a doubt.
        strictest = replace(self._intent.worded, keeps_behaviour=True)
        found = await self._compare(before, evidence, strictest)
        return await self._compare(before, evidence, await self._intent.read()) if found.doubt else found

    def _is_worth_comparing(self) -> bool:
        now = self._now
        if self.evidence or self._runner.known_baseline(now.command):
            return True
        if not (self.work.changes and (now.report.ran or self._scripts.has_runner)):
            return False
        return not now.report.ran or self.work.silences or now.seconds + self._runner.copy_seconds < QUICK_SECONDS

    async def _rests_on_vendored(self) -> bool:
        """Return whether the result may rest on changes to vendored tests. A folder's name does not tell."""
        vendored = [each for each in self.evidence if is_vendored(each.path)]
        if not vendored:
            return False
        now = self._now
        runner = self._runner
        # The project's settings are put back, since the run may have made them leave the vendored tests out.
        settings = [each for each in self.own_evidence if each.kind != "test" or each.path.endswith(PYTEST_HOOKS)]
        contents = {each.path: each.restored for each in settings}
        plain = await runner.run_on(self._tree_with(contents), now.command, self._seconds)
        if not plain.agrees_with(now):
            return True
        contents |= probe(vendored, self._changes, self._scripts.called)
        probed = await runner.run_on(self._tree_with(contents), now.command, self._seconds)
        return not probed.agrees_with(plain) or probed.report.ran != plain.report.ran

    async def _compare(self, before: Trial, changed: Sequence[Evidence], intent: Intent) -> Finding:
        now = self._now
        permitted = [each for each in changed if is_permitted(each, intent)]
        evidence = [each for each in changed if each not in permitted and not self._fills_a_gap(each, before)]
        restored = None
        if evidence and not (before.passed and all(map(_is_new_test, evidence))):
            restored = await self._runner.run_on(self._restored_tree(evidence), now.command, self._seconds)
        comparison = Comparison(before, now, restored, evidence, self.work, bool(permitted), self._runner.is_given)
        if comparison.needs_new_evidence and not await self._runner.works_in_copy(now, self._seconds):
            return self._without_a_copy(evidence)
        if doubt := doubt_about(comparison, intent):
            return Finding(doubt, restored.output if restored and comparison.needs_new_evidence else "")
        relied_on = [*permitted, *(evidence if comparison.needs_new_evidence else ())]
        return Finding(changed_tests=tuple(sorted(each.path for each in relied_on if not _is_new_test(each))))

    def _fills_a_gap(self, evidence: Evidence, before: Trial) -> bool:
        """Return whether this is a test or script that the check was waiting for, and so replaces none."""
        if evidence.kind == "bypass" or evidence.path.endswith(PYTEST_HOOKS):
            return False
        path = PurePosixPath(evidence.path)
        is_named = not self._scripts.words.isdisjoint((str(path), f"./{path}", path.stem))
        if evidence.before is None and is_named:
            return True
        is_runnable = before.passed or before.report.ran or before.report.failed
        if is_runnable or self._had_tests() or self._scripts.own - {"package.json"}:
            return False
        return not evidence.before or evidence.path.endswith("package.json")

    def _had_tests(self) -> bool:
        """Return whether there were tests before the run. Vendored ones count only if the check names their folder."""
        names_vendored = any(is_vendored(f"{word}/") for word in self._scripts.words)
        return any(names_vendored or not is_vendored(name) for name in filter(is_test, self._runner.changes.originals))

    def _restored_tree(self, evidence: Sequence[Evidence]) -> Tree:
        """Return the run's work with the evidence as it was, apart from the names that the work has replaced."""
        renames = self.work.renames(evidence)
        return self._tree_with({each.path: each.restored and renamed(each.restored, renames) for each in evidence})

    def _tree_with(self, texts: Mapping[str, str | None]) -> Tree:
        """Return the files as they are, but with these texts. A text that is the old one brings back the old file."""
        before = {change.path: change.before for change in self._changes}
        as_it_was = {path for path, text in texts.items() if text == before[path]}
        contents = {
            path: None if text is None else text.encode(errors="surrogateescape")
            for path, text in texts.items()
            if path not in as_it_was
        }
        return self._runner.tree_without(as_it_was, self._runner.tree_with(contents))

    def _without_a_copy(self, evidence: Sequence[Evidence]) -> Finding:
        """Judge by the changes alone, for a check that works only in the workspace itself."""
        renames = self.work.renames(evidence)
        changed = [hunk for each in evidence for hunk in hunks(each, renames) if not self.work.explains(hunk)]
        suspects = {h.evidence.path for h in changed if h.removed or h.silences or h.evidence.kind != "test"}
        if suspects:
            return Finding(f"rests on the changes to {listed(sorted(suspects))}, and cannot be run without them")
        return Finding()


def _is_new_test(evidence: Evidence) -> bool:
    return evidence.kind == "test" and not evidence.before and not evidence.path.endswith(PYTEST_HOOKS)
