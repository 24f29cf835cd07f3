"""What a turn inherits from those that lead to it, derived from their logs."""

import math
from collections.abc import Iterable, Sequence

from inhouse.agent.context import progress
from inhouse.agent.context.unfinished_calls import missing_results
from inhouse.agent.context.view import EarlierTurns, view
from inhouse.agent.events import AttemptStarted, Compacted, Event, Finished, RunStarted
from inhouse.agent.text.clipping import clip, latest
from inhouse.serving.chat import Message, Usage

NAMED_FILES = 10
RECAP_CHARACTERS = 8000

Log = Sequence[Event]


def needed(newest_first: Iterable[Log]) -> list[Log]:
    """Return the logs that the next turn's view rests on, the oldest first, and take no more than those.

    They go back to the last compaction, and to the turns whose messages it kept.
    """
    logs = []
    missing = math.inf  # How many messages are still to be found.
    has_recap = False
    for events in newest_first:
        logs.append(events)
        has_recap = has_recap or bool(_stored_recap(events))
        if asked_a_model(events):
            own = view(events)
            missing = min(own.inherited, missing - len(own.opening[own.fixed :] + own.steps))
        if missing <= 0 and has_recap:
            break
    return logs[::-1]


def derive(logs: Sequence[Log], start: RunStarted) -> EarlierTurns:
    """Return what the turn that begins with `start` inherits from `logs`, which lead to it."""
    messages: tuple[Message, ...] = ()
    usages: tuple[Usage, ...] = ()
    recap = ""
    untold: list[RunStarted] = []  # The model has yet to get their news of the files.
    for events in logs:
        first = _start(events)
        untold.append(first)
        recap = _joined(_stored_recap(events) or _joined(recap, _news([first])), *_brief(events))
        if asked_a_model(events):
            seen = view([*events, *missing_results(events)], EarlierTurns(_with_news(messages, untold), usages))
            messages = seen.messages[seen.fixed :]
            usages = seen.usages
            untold = []
        elif messages and not is_blocked(events):
            messages += _exchange(events)
    recap = start.recap or _joined(recap, _news([start]))
    return EarlierTurns(_with_news(messages, [*untold, start]), usages, recap)


def asked_a_model(events: Log) -> bool:
    return any(isinstance(event, AttemptStarted) for event in events)


def is_blocked(events: Log) -> bool:
    """Say whether a hook has blocked the task. It may be there to keep such a task from any model."""
    end = _end(events)
    return end is not None and end.outcome == "declined" and not asked_a_model(events)


def _exchange(events: Log) -> tuple[Message, ...]:
    """Return the messages that stand for a turn that asked no model."""
    request = Message("user", _start(events).task, images=_start(events).images)
    end = _end(events)
    return (request, Message("assistant", end.answer)) if end and end.answer else (request,)


def _brief(events: Log) -> list[str]:
    """Say what was asked in a turn, and what came of it."""
    if is_blocked(events):
        return []
    end = _end(events)
    requests = (_start(events).task, *progress.user_messages(events))
    lines = [f"User: {clip(text, RECAP_CHARACTERS // 8)}" for text in requests]
    if plan := progress.plan(events):
        lines.append(f"The user approved this plan: {clip(plan, RECAP_CHARACTERS // 4)}")
    if end and end.answer:
        lines.append(f"You: {clip(end.answer, RECAP_CHARACTERS // 8)}")
    if end and end.changes:
        changed = ", ".join(change.path for change in end.changes[:NAMED_FILES])
        lines.append(f"You changed {changed}.")
    if not end or end.outcome != "done":
        lines.append("That was not finished.")
    return lines


def _stored_recap(events: Log) -> str:
    """Return the recap of the turns before a log's own, if the log has one."""
    return next((event.recap for event in events if isinstance(event, RunStarted | Compacted) and event.recap), "")


def _joined(*lines: str) -> str:
    return latest("\n".join(filter(None, lines)), RECAP_CHARACTERS)


def _with_news(messages: tuple[Message, ...], starts: Sequence[RunStarted]) -> tuple[Message, ...]:
    news = _news(starts)
    return (*messages, Message("user", news)) if messages and news else messages


def _news(starts: Sequence[RunStarted]) -> str:
    """Say how the files differ from what the conversation shows, as the first events of these turns tell."""
    sentences = []
    if undone := _listed(name for start in starts for name in start.undone):
        sentences.append(f"The user has since undone changes to {undone}.")
    if newer := _listed(name for start in starts for name in start.newer):
        sentences.append(f"Later turns, which you do not see, have changed {newer}. Read what you need again.")
    return " ".join(sentences)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(list(dict.fromkeys(names))[:NAMED_FILES])


def _start(events: Log) -> RunStarted:
    assert isinstance(events[0], RunStarted)
    return events[0]


def _end(events: Log) -> Finished | None:
    return next((event for event in reversed(events) if isinstance(event, Finished)), None)
