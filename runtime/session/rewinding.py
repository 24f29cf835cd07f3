"""Going back to an earlier turn, and redoing what was undone. No log loses anything by either."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from inhouse.agent.events import StepFinished
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.session import history, undoing
from inhouse.runtime.session.history import SessionRecord
from inhouse.runtime.session.session import Tell
from inhouse.runtime.session.undoing import Undone


def undo_turns(paths: Paths, turns: Sequence[SessionRecord], tell: Tell, on_conflict: str = "stop") -> Undone:
    """Take back the changes of a conversation's last turns. If a conflict stops that, no file is left changed."""
    changed = [turn for turn in turns if undoing.has_changes(paths, turn, tell)]
    step_counts = [len(history.steps(turn.events())) for turn in changed]
    results: list[Undone] = []
    with undoing.staying_in(paths, turns):
        for turn in reversed(changed):
            undone = undoing.undo(paths, turn, tell, None, on_conflict)
            if undone.verdict == "stopped":
                for later, count in zip(changed, step_counts, strict=True):
                    if len(history.steps(later.events())) > count:
                        undoing.undo(paths, later, tell, f"{count + 1}-")
                return undone
            results.append(undone)
    return _together(results)


def redo_last(paths: Paths, turns: Sequence[SessionRecord], tell: Tell, how: str = "") -> Undone:
    """Bring back the turn that was undone last, unless another has begun since. `how` is what was typed after /redo."""
    on_conflict = undoing.conflict_choice("/redo", how)
    undos = [(turn, steps) for turn in turns if (steps := _last_undos(turn, since=turns[-1].began))]
    with undoing.staying_in(paths, turns):
        for turn, steps in sorted(undos, key=lambda pair: pair[1][-1].at, reverse=True):
            # A redo is an undo step too. Together with what it took back, it comes to nothing.
            redone = undoing.undo(paths, turn, tell, f"{steps[0].number}-", on_conflict)
            if redone.verdict == "nothing":
                continue
            summary = undoing.REDONE[redone.verdict]
            hint = "/redo skip redoes the rest, and /redo overwrite redoes these too."
            return replace(redone, summary=summary, remarks=(hint,) if redone.verdict == "stopped" else ())
    return Undone("nothing", undoing.NOTHING_TO_REDO, ())


def _last_undos(turn: SessionRecord, since: float) -> list[StepFinished]:
    """Return the undo steps with which a turn's log ends, as far as they were made after a time."""
    if turn.file.stat().st_mtime < since:
        return []
    newest_first = reversed(history.steps(turn.events()))
    return list(itertools.takewhile(lambda step: step.kind == "undo" and step.at >= since, newest_first))[::-1]


def _together(results: Sequence[Undone]) -> Undone:
    """Return one report for several undos."""
    files = tuple(dict.fromkeys(line for each in results for line in each.files))
    remarks = tuple(dict.fromkeys(line for each in results for line in each.remarks))
    verdicts = {each.verdict for each in results} - {"nothing"}
    if not verdicts:
        return Undone("nothing", "No file had to be put back.", files, remarks)
    verdict: undoing.Verdict = "partly"
    if verdicts == {"undone"}:
        verdict = "undone"
    elif verdicts == {"failed"}:
        verdict = "failed"
    return Undone(verdict, undoing.UNDONE[verdict], files, remarks)
