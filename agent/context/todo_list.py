"""The model's to-do list, and when it is shown again. Both are told from the events of the current attempt."""

from collections.abc import Iterator, Sequence

from inhouse.agent.events import AttemptStarted, Compacted, Event, Noticed, Replied, ToolFinished

OUT_OF_SIGHT = 12
"""After this many replies, a list is so far back in the context that the model no longer heeds it."""
REMINDER = "[Your to-do list, as you left it. Update it if it is out of date.]\n"
UNFINISHED = "[Your to-do list has open items. Do them, or give your whole answer again and say what is left.]\n"


def current(events: Sequence[Event]) -> str:
    """Return the list as the model last wrote it, or an empty text."""
    return next((items for event in _newest_first(events) if (items := _written(event)) is not None), "")


def reminder(events: Sequence[Event]) -> str:
    """Return a notice with the list, if that has open items and the model has not seen it for a long time."""
    items = current(events)
    if "[ ]" not in items:
        return ""
    replies = 0
    for event in _newest_first(events):
        is_notice = isinstance(event, Noticed) and event.text.startswith((REMINDER, UNFINISHED))
        if is_notice or isinstance(event, Compacted) or _written(event) is not None:
            break
        if isinstance(event, Replied):
            replies += 1
    return REMINDER + items if replies >= OUT_OF_SIGHT else ""


def unfinished(events: Sequence[Event]) -> str:
    """Return a notice for a model that stops while its list has open items. It gets that once in an attempt."""
    items = current(events)
    was_told = any(isinstance(event, Noticed) and event.text.startswith(UNFINISHED) for event in _newest_first(events))
    return UNFINISHED + items if "[ ]" in items and not was_told else ""


def _newest_first(events: Sequence[Event]) -> Iterator[Event]:
    for event in reversed(events):
        if isinstance(event, AttemptStarted):
            return
        yield event


def _written(event: Event) -> str | None:
    if isinstance(event, ToolFinished) and event.call.name == "todo" and not event.error:
        return str(event.call.arguments["items"])
    return None
