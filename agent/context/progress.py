"""How far a run has got, from its events alone, and the summary that carries that across a compaction."""

import itertools
from collections.abc import Collection, Sequence

from inhouse.agent.context import prompts
from inhouse.agent.events import Answered, Asked, AttemptStarted, Checked, Event, Noted, RunStarted, ToolFinished
from inhouse.agent.text import clipping

NAMED_FILES, NAMED_CALLS, CALL_CHARACTERS = 100, 8, 100


def exchanges(events: Sequence[Event], kind: str) -> list[tuple[Asked, Answered]]:
    pairs = itertools.pairwise(events)
    return [(a, b) for a, b in pairs if isinstance(a, Asked) and a.kind == kind and isinstance(b, Answered)]


def plan(events: Sequence[Event]) -> str:
    """The one that was last approved."""
    approved = (answer.text or asked.text for asked, answer in reversed(exchanges(events, "plan")) if answer.agrees)
    return next(approved, "")


def replans(events: Sequence[Event]) -> int:
    """Plans proposed since the first was approved."""
    return len(list(itertools.dropwhile(lambda pair: not pair[1].agrees, exchanges(events, "plan")))) - 1


def carried_over(events: Sequence[Event], recap_characters: int) -> list[str]:
    """To a new attempt."""
    lessons = [event.text for event in events if isinstance(event, Noted) and event.about == "failure"]
    notes = {"Your notes on earlier attempts, which were undone": "\n".join(lessons)}
    return _sections({**_recap(events, recap_characters), **_from_the_user(events), **notes})


def summary(events: Sequence[Event], changed: Collection[str], recap_characters: int) -> str:
    """All but the notes are word for word. The task stays where it is, ahead of this."""
    start = max(index for index, event in enumerate(events) if isinstance(event, AttemptStarted))
    latest, attempt = events[:start:-1], events[start]
    assert isinstance(attempt, AttemptStarted)
    results = [event for event in latest if isinstance(event, ToolFinished)]
    todo = (event.call.arguments["items"] for event in results if event.call.name == "todo" and not event.error)
    notes = (event.text for event in latest if isinstance(event, Noted))
    more = [f"and {len(changed) - NAMED_FILES:,} more"] * (len(changed) > NAMED_FILES)
    parts = {
        **_recap(events, recap_characters if attempt.earlier else 0),
        **_from_the_user(events),
        "Your to-do list": next(todo, ""),
        "Files that you have changed": "\n".join([*itertools.islice(changed, NAMED_FILES), *more]),
        "Still failing": _open_failures(latest, results),
        "Your last calls": "\n".join(map(_brief, reversed(results[:NAMED_CALLS]))),
        "Your notes": next(notes, ""),
    }
    return "\n\n".join([prompts.COMPACTED, *_sections(parts)])


def _recap(events: Sequence[Event], characters: int) -> dict[str, str]:
    recap = next((event.recap for event in events[:1] if isinstance(event, RunStarted) and characters), "")
    return {"Earlier in this conversation": clipping.latest(recap, characters)}


def _from_the_user(events: Sequence[Event]) -> dict[str, str]:
    answers = (f"{asked.text}\n> {answer.text}" for asked, answer in exchanges(events, "question") if answer.text)
    return {"The approved plan": plan(events), "The user's answers": "\n".join(answers)}


def _open_failures(latest: Sequence[Event], results: Sequence[ToolFinished]) -> str:
    """The check, and the last failed command that has not passed since."""
    verdict = next((event for event in latest if isinstance(event, Checked)), None)
    failures = [prompts.failure_text(verdict, verdict.output)] if verdict and not verdict.passed else []
    passed = set()
    for result in (result for result in results if result.call.name == "bash"):
        if not result.error:
            passed.add(result.call.arguments["command"])
        elif (command := result.call.arguments["command"]) not in passed:
            return "\n".join([*failures, f"$ {command}\n{result.output}"])
    return "\n".join(failures)


def _brief(result: ToolFinished) -> str:
    subject = " ".join(str(next(iter(result.call.arguments.values()), "")).split())
    return f"{result.call.name} {subject}"[:CALL_CHARACTERS] + " (failed)" * result.error


def _sections(parts: dict[str, str]) -> list[str]:
    return [f"{title}:\n{text}" for title, text in parts.items() if text]
