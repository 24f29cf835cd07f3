"""How far a run has got, from its events alone, and the summary that carries that across a compaction."""

import itertools
from collections.abc import Collection, Sequence

from inhouse.agent.context import prompts, todo_list
from inhouse.agent.events import Answered, Asked, AttemptStarted, Checked, Event, Noted, Steered, ToolFinished
from inhouse.serving.chat import Image

NAMED_FILES = 100
NAMED_CALLS = 8
CALL_CHARACTERS = 100
EARLIER = "Earlier in this conversation"


def exchanges(events: Sequence[Event], kind: str) -> list[tuple[Asked, Answered]]:
    """Return the questions of one kind that were put to the user, each with its answer."""
    return [
        (asked, answer)
        for asked, answer in itertools.pairwise(events)
        if isinstance(asked, Asked) and asked.kind == kind and isinstance(answer, Answered)
    ]


def user_messages(events: Sequence[Event]) -> list[str]:
    """Return the messages that the user has sent during the run."""
    return [event.text for event in events if isinstance(event, Steered)]


def user_images(events: Sequence[Event]) -> list[Image]:
    """Return the images of those messages."""
    return [image for event in events if isinstance(event, Steered) for image in event.images]


def plan(events: Sequence[Event]) -> str:
    """Return the plan that was last approved, if any was."""
    approved = (answer.text or asked.text for asked, answer in reversed(exchanges(events, "plan")) if answer.agrees)
    return next(approved, "")


def replans(events: Sequence[Event]) -> int:
    """Count the plans that have been proposed since the first was approved."""
    return len(list(itertools.dropwhile(lambda pair: not pair[1].agrees, exchanges(events, "plan")))) - 1


def carried_over(events: Sequence[Event], recap: str) -> list[str]:
    """Return the paragraphs that a new attempt is told of what came before it."""
    lessons = [event.text for event in events if isinstance(event, Noted) and event.about == "failure"]
    notes = {"Your notes on earlier attempts, which were undone": "\n".join(lessons)}
    return _sections({EARLIER: recap, **_from_the_user(events), **notes})


def summary(events: Sequence[Event], changed: Collection[str], recap: str) -> str:
    """Return the text that stands for the messages that a compaction drops. All but the notes are word for word."""
    start = max(index for index, event in enumerate(events) if isinstance(event, AttemptStarted))
    latest = events[:start:-1]  # The attempt's events, the newest first.
    results = [event for event in latest if isinstance(event, ToolFinished)]
    notes = (event.text for event in latest if isinstance(event, Noted) and event.about != "aside")
    files = list(itertools.islice(changed, NAMED_FILES))
    if len(changed) > NAMED_FILES:
        files.append(f"and {len(changed) - NAMED_FILES:,} more")
    parts = {
        EARLIER: recap,
        **_from_the_user(events),
        "Your to-do list": todo_list.current(events),
        "Files that you have changed": "\n".join(files),
        "Still failing": _open_failures(latest, results),
        "Your last calls": "\n".join(map(_brief, reversed(results[:NAMED_CALLS]))),
        "Your notes": next(notes, ""),
    }
    return "\n\n".join([prompts.COMPACTED, *_sections(parts)])


def _from_the_user(events: Sequence[Event]) -> dict[str, str]:
    answers = (f"{asked.text}\n> {answer.text}" for asked, answer in exchanges(events, "question") if answer.text)
    return {
        "The approved plan": plan(events),
        "The user's answers": "\n".join(answers),
        "What the user has added to the task, which prevails where they differ": "\n\n".join(user_messages(events)),
    }


def _open_failures(latest: Sequence[Event], results: Sequence[ToolFinished]) -> str:
    """Describe the check if it fails, and the last failed command that has not passed since."""
    verdict = next((event for event in latest if isinstance(event, Checked)), None)
    failures = [prompts.failure_text(verdict, verdict.output)] if verdict and not verdict.passed else []
    passed = set()
    for result in results:
        if result.call.name != "bash":
            continue
        command = result.call.arguments["command"]
        if not result.error:
            passed.add(command)
        elif command not in passed:
            failures.append(f"$ {command}\n{result.output}")
            break
    return "\n".join(failures)


def _brief(result: ToolFinished) -> str:
    subject = " ".join(str(next(iter(result.call.arguments.values()), "")).split())
    line = f"{result.call.name} {subject}"[:CALL_CHARACTERS]
    return f"{line} (failed)" if result.error else line


def _sections(parts: dict[str, str]) -> list[str]:
    return [f"{title}:\n{text}" for title, text in parts.items() if text]
