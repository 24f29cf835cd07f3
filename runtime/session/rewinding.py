"""Going back to an earlier turn, and redoing what was undone. No log loses anything by either."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from inhouse.agent.events import StepFinished
from inhouse.agent.text.clipping import one_line
from inhouse.hardware.errors import UsageProblem
from inhouse.runtime.config.paths import Paths
from inhouse.runtime.session import history, undoing
from inhouse.runtime.session.branch import Branch
from inhouse.runtime.session.history import SessionRecord
from inhouse.runtime.session.session import Tell
from inhouse.runtime.session.undoing import PAST_CONFLICTS, Undone

PARTS = ("files", "conversation")
USAGE = "To go back to before a turn, type: /rewind N. Add files or conversation to take back only that."
NO_TURN = "There has been no turn yet."
FORKED = "This is now a copy of the conversation, in the same folder."
REDONE = {
    "undone": "Redone.",
    "partly": "Redone in part.",
    "nothing": "There is nothing to redo.",
    "failed": "Nothing was redone.",
    "stopped": "Nothing was redone, so as to keep those changes.",
}
NOTHING_REDONE = Undone("nothing", REDONE["nothing"], ())


@dataclass(frozen=True)
class Rewound:
    undone: Undone
    """What became of the files."""
    fork: Branch | None
    """The conversation to go on in, if that has gone back too."""
    task: str
    """The message that began the first of the turns that were taken back."""


def rewind(
    paths: Paths, branch: Branch, tell: Tell, number: int, *, files: bool, conversation: bool, on_conflict: str
) -> Rewound:
    """Go back to before the turn with that number, counted from 1. If a conflict stops the files, nothing goes back."""
    if not 1 <= number <= len(branch.turns):
        known = f"The last is turn {len(branch.turns)}." if branch.turns else NO_TURN
        raise UsageProblem(f"There is no turn {number}.", known)
    later = branch.turns[number - 1 :]
    undone = Undone("nothing", "The files stay as they are.", ())
    if files:
        undone = undo_turns(paths, later, tell, on_conflict)
    fork = branch.fork(number - 1) if conversation and undone.verdict != "stopped" else None
    return Rewound(undone, fork, later[0].start.task)


def rewind_as_typed(paths: Paths, branch: Branch, tell: Tell, words: str) -> Rewound:
    """Carry out a conversation's /rewind. `words` are what was typed after it, and begin with a turn's number."""
    number, *options = words.split()
    if not (number.isdecimal() and len(number) < 10):
        raise UsageProblem(f"There is no turn {number}.", USAGE)
    if unknown := [word for word in options if word not in (*PARTS, *PAST_CONFLICTS)]:
        raise UsageProblem(f"/rewind does not take {unknown[0]!r}.", USAGE)
    parts = [word for word in options if word in PARTS] or list(PARTS)
    on_conflict = next((word for word in options if word in PAST_CONFLICTS), "stop")
    files = "files" in parts
    conversation = "conversation" in parts
    done = rewind(paths, branch, tell, int(number), files=files, conversation=conversation, on_conflict=on_conflict)
    if done.undone.verdict == "stopped":
        hint = f"/rewind {words} skip undoes the rest, and /rewind {words} overwrite undoes these too."
        return replace(done, undone=replace(done.undone, remarks=(hint,)))
    return done


def fork(branch: Branch) -> Branch:
    """Return a copy of a conversation, for /fork."""
    if not branch.turns:
        raise UsageProblem(NO_TURN, "Send a message first.")
    return branch.fork()


def position(rewound: Branch) -> str:
    """Say how far a conversation has gone back."""
    return f"The conversation is as it was before turn {len(rewound.turns) + 1}."


def numbered(turns: Sequence[SessionRecord]) -> dict[str, str]:
    """Return each turn's message in one line, by the number that /rewind takes."""
    return {str(number): one_line(turn.start.task, 200) for number, turn in enumerate(turns, 1)}


def undo_turns(paths: Paths, turns: Sequence[SessionRecord], tell: Tell, on_conflict: str = "stop") -> Undone:
    """Take back the changes of a conversation's last turns. If a conflict stops that, no file is left changed."""
    results: list[Undone] = []
    ways_back: list[tuple[SessionRecord, str]] = []
    with undoing.staying_in(paths, turns):
        for turn, steps in reversed(undoing.changed_turns(paths, turns, tell)):
            undone = undoing.undo(paths, turn, tell, None, on_conflict)
            if undone.verdict == "stopped":
                for later, span in reversed(ways_back):
                    undoing.undo(paths, later, tell, span)
                return undone
            if undone.way_back:
                ways_back.append((turn, f"{len(steps) + 1}-"))
            results.append(undone)
    return _together(results)


def redo(paths: Paths, turn: SessionRecord, tell: Tell, on_conflict: str = "stop") -> Undone:
    """Bring back all that has been undone of a turn, by undoing the undo steps with which its log ends.

    A redo is an undo step too. Together with what it took back, it comes to nothing.
    """
    if not (steps := _last_undos(turn)):
        return NOTHING_REDONE
    redone = undoing.undo(paths, turn, tell, f"{steps[0].number}-", on_conflict)
    return replace(redone, summary=REDONE[redone.verdict])


def redo_last(paths: Paths, turns: Sequence[SessionRecord], tell: Tell, how: str = "") -> Undone:
    """Redo the turn that was undone last, unless another has begun since. `how` is what was typed after /redo."""
    on_conflict = undoing.conflict_choice("/redo", how)
    touched = (turn for turn in turns if turn.file.stat().st_mtime >= turns[-1].began)
    undos = [(steps[-1].at, turn) for turn in touched if (steps := _last_undos(turn))]
    with undoing.staying_in(paths, turns):
        for at, turn in sorted(undos, key=lambda pair: pair[0], reverse=True):
            if at < turns[-1].began:
                break
            redone = redo(paths, turn, tell, on_conflict)
            if redone.verdict == "stopped":
                return replace(redone, remarks=("/redo skip redoes the rest, and /redo overwrite redoes these too.",))
            if redone.verdict != "nothing":
                return redone
    return NOTHING_REDONE


def _last_undos(turn: SessionRecord) -> list[StepFinished]:
    """Return the undo steps with which a turn's log ends."""
    newest_first = reversed(history.steps(turn.events()))
    return list(itertools.takewhile(lambda step: step.kind == "undo", newest_first))[::-1]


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
