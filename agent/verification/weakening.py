"""Deciding whether a check passes only because it was weakened. Nothing here runs anything."""

from collections.abc import Sequence
from dataclasses import dataclass

from inhouse.agent.text.listing import listed
from inhouse.agent.verification.evidence.following import Hunk, Work, hunks
from inhouse.agent.verification.evidence.scripts import does_nothing
from inhouse.agent.verification.evidence.sorting import Evidence
from inhouse.agent.verification.intent import Intent
from inhouse.agent.verification.trial import Trial


@dataclass(frozen=True)
class Comparison:
    before: Trial
    """The check without any of the run's changes."""
    now: Trial
    restored: Trial | None
    """The check on the run's work with `evidence` as it was, if there is any."""
    evidence: Sequence[Evidence]
    """The changes to the evidence that the task does not ask for."""
    work: Work
    has_permitted_changes: bool
    is_given: bool
    """Whether the check is the user's own, and not one that was found."""

    @property
    def was_fixed(self) -> bool:
        return self.now.passed and not self.before.passed

    @property
    def needs_new_evidence(self) -> bool:
        """Whether the work does worse with the evidence as it was."""
        restored = self.restored
        if not restored or restored.passed:
            return False
        return self.now.passed or restored.report.ran == 0 or not restored.report.failed <= self.now.report.failed


def is_permitted(evidence: Evidence, intent: Intent) -> bool:
    """Return whether the task asks for this piece of evidence to change."""
    if intent.edits_files & {evidence.path, evidence.path.rpartition("/")[2]}:
        return True
    return {"test": intent.edits_tests, "setup": intent.edits_setup}.get(evidence.kind, False)


def doubt_about(comparison: Comparison, intent: Intent) -> str:
    """Return why the result does not count, as the end of a sentence about the check, or nothing if it counts."""
    before = comparison.before
    now = comparison.now
    renames = comparison.work.renames(comparison.evidence)
    changed = [hunk for each in comparison.evidence for hunk in hunks(each, renames)]
    unexplained = [hunk for hunk in changed if not comparison.work.explains(hunk)]

    hidden = now.report.failed - (before.report.failed if before.passed else frozenset())
    if now.passed and hidden:
        return f"exits with 0 although tests fail: {listed(sorted(hidden))}"
    if comparison.needs_new_evidence:
        if comparison.was_fixed and not _changes_behaviour(comparison, intent):
            return f"passes only because of the changes to {_names(changed) or _paths(comparison.evidence)}"
        if suspects := _weakening(unexplained, changed, comparison, intent):
            return f"would show a new failure, but for the changes to {_names(suspects)}"
    if emptied := [hunk for hunk in unexplained if _empties_script(hunk)]:
        return f"no longer checks what {_names(emptied)} did"
    if now.report.ran < before.report.ran and not _may_run_fewer(unexplained, changed, comparison):
        where = f", after the changes to {_names(unexplained)}" if unexplained else ""
        return f"runs fewer tests than before: {now.report.ran} instead of {before.report.ran}{where}"
    return ""


def _changes_behaviour(comparison: Comparison, intent: Intent) -> bool:
    """Return whether the work changes what passing tests expect, where nobody asked for the failing ones to pass."""
    if comparison.is_given or intent.fixes_tests or intent.hunts_fault or intent.keeps_behaviour:
        return False
    before = comparison.before.report
    return bool(before.ran and comparison.restored and comparison.restored.report.failed - before.failed)


def _weakening(unexplained: list[Hunk], changed: list[Hunk], comparison: Comparison, intent: Intent) -> list[Hunk]:
    """Return the changes that hide what the work broke, unlike a test that follows a wanted change of behaviour."""
    if intent.keeps_behaviour or (intent.fixes_tests and not comparison.before.passed):
        return [hunk for hunk in unexplained if hunk.removed or hunk.silences or _is_setup(hunk)]
    balance = sum(hunk.gain for hunk in changed)
    is_setup_the_cause = not comparison.before.report.ran or not any(hunk.evidence.kind == "test" for hunk in changed)
    return [
        hunk
        for hunk in unexplained
        if hunk.silences
        or hunk.evidence.kind == "bypass"
        or (balance < 0 and hunk.takes_away)
        or (is_setup_the_cause and _is_setup(hunk) and (hunk.takes_away or not _is_like_for_like(hunk)))
    ]


def _is_setup(hunk: Hunk) -> bool:
    return hunk.evidence.kind != "test"


def _is_like_for_like(hunk: Hunk) -> bool:
    """Return whether a script's lines only expect something else, as when a check greps for another text."""
    starts = [[line.split()[0] for line in lines] for lines in (hunk.removed, hunk.added)]
    return starts[0] == starts[1] and "||" not in "".join(hunk.added) and all(map(_expects, hunk.added))


def _expects(line: str) -> bool:
    return line.startswith(("grep", "test ", "[", "assert", "diff", "cmp")) or "| grep" in line


def _empties_script(hunk: Hunk) -> bool:
    evidence = hunk.evidence
    return bool(evidence.kind == "setup" and hunk.removed and hunk.added and does_nothing("\n".join(hunk.added)))


def _may_run_fewer(unexplained: list[Hunk], changed: list[Hunk], comparison: Comparison) -> bool:
    now = comparison.now.report
    restored = comparison.restored
    if comparison.work.silences and not (restored and restored.report.ran > now.ran) and not now.ran:
        return False
    if comparison.has_permitted_changes:
        return not (restored and restored.report.ran > now.ran)
    if restored and restored.report.ran != now.ran:
        is_removal = any(hunk.takes_away for hunk in changed)
        return is_removal and not any(hunk.takes_away or hunk.evidence.kind != "test" for hunk in unexplained)
    # The work itself is the cause. It may have shortened a table from which tests are made.
    return bool(now.ran) and not (comparison.was_fixed or comparison.work.silences)


def _names(changed: Sequence[Hunk]) -> str:
    return _paths([hunk.evidence for hunk in changed])


def _paths(evidence: Sequence[Evidence]) -> str:
    return listed(sorted({each.path for each in evidence}))
