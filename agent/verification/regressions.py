"""Deciding which failures of a project's own tests stand in the way of a task. Nothing here runs anything."""

import re
from collections.abc import Collection, Mapping

from inhouse.agent.verification.evidence.following import Work
from inhouse.agent.verification.intent import Intent
from inhouse.agent.verification.reports import short_name
from inhouse.agent.verification.trial import Trial


def new_failures(before: Trial, now: Trial, renames: Mapping[str, str], *, has_new_tests: bool) -> list[str]:
    """Return the tests that fail now and did not before, or the command if it does worse and names none."""
    known = set(before.report.failed)
    for old, new in renames.items():
        known.update([name.replace(old, new) for name in known])
    failed = now.report.failed - known
    runs_less = now.report.ran < before.report.ran
    if before.report.names_all and not (before.passed or has_new_tests or runs_less):
        failed &= before.report.passed  # The others were hidden by an earlier failure.
    if failed:
        return sorted(failed)
    has_stopped = runs_less and not now.report.failed
    return [now.command] if not now.passed and (before.passed or has_stopped) else []


def failures_to_fix(now: Trial, intent: Intent, work: Work) -> list[str]:
    """Return those of the failures from before the run that the task is about."""
    is_only_lead = intent.hunts_fault and not work.is_where_the_task_points
    if now.passed or not (intent.fixes_tests or is_only_lead):
        return []
    return sorted(now.report.failed) or [now.command]


def named_in(task: str, tests: Collection[str]) -> set[str]:
    """Return the tests that a task names, by themselves or by their file."""
    words = {word for word in re.findall(r"\w+", task) if re.search(r"_|[a-z][A-Z]", word)}
    return {test for test in tests if short_name(test) in words or not words.isdisjoint(re.split(r"[./:]", test))}
