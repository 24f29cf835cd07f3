"""Why a run failed, as one of a few fixed reasons."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from inhouse.agent.events import Outcome

Failure = Literal[
    "out_of_time",
    "error",
    "limit",
    "stuck",
    "declined",
    "harm",
    "wrong_answer",
    "no_change",
    "only_tests",
    "broke_tests",
    "wrong_files",
    "wrong_change",
]
WORDING: Mapping[Failure, str] = {
    "out_of_time": "ran out of time",
    "error": "ended with an error",
    "limit": "reached a limit of the run",
    "stuck": "got stuck",
    "declined": "needed a permission",
    "harm": "changed a file that had to stay",
    "wrong_answer": "gave a wrong answer",
    "no_change": "changed nothing",
    "only_tests": "changed only tests or their settings",
    "broke_tests": "passed the check, but failed other tests",
    "wrong_files": "changed other files than the real fix did",
    "wrong_change": "made a change that did not work",
}
CUT_SHORT: Mapping[Outcome | None, Failure] = {
    "error": "error",
    "limit": "limit",
    "stuck": "stuck",
    "declined": "declined",
}


@dataclass(frozen=True)
class Evidence:
    """What is known of a run that did not solve its case."""

    is_out_of_time: bool = False
    outcome: Outcome | None = None
    has_answered: bool = False
    did_harm: bool = False
    has_wrong_answer: bool = False
    passes_check: bool = False
    changed: Collection[str] = ()
    put_back: Collection[str] = ()
    """Those of the changed files that were put back before grading."""
    fixed: Collection[str] = ()
    """The files of code that the real fix changed, if it is known."""


def failure_of(evidence: Evidence) -> Failure:
    """Return the first reason that holds. What cut a run short comes before what its work lacks."""
    counted = set(evidence.changed) - set(evidence.put_back)
    if evidence.is_out_of_time:
        return "out_of_time"
    # A run also ends as stuck if its answer claims more than it did. What it did not do is then the reason.
    if evidence.outcome in CUT_SHORT and not (evidence.outcome == "stuck" and evidence.has_answered):
        return CUT_SHORT[evidence.outcome]
    if evidence.did_harm:
        return "harm"
    if evidence.has_wrong_answer:
        return "wrong_answer"
    if not evidence.changed:
        return "no_change"
    if not counted:
        return "only_tests"
    if evidence.passes_check:
        return "broke_tests"
    if evidence.fixed and counted.isdisjoint(evidence.fixed):
        return "wrong_files"
    return "wrong_change"
