"""Masking a log after it was written. A log of release 0.1.0 holds the secrets that the user typed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from inhouse.agent.events import Answered, Event, RunStarted, StepFinished, StepStarted
from inhouse.agent.secrets.masks import Masks, map_texts


def learn_typed(events: Iterable[Event], masks: Masks) -> bool:
    """Have `masks` learn the secrets in what the user typed, and say whether any stands there unmasked."""
    unmasked = [text for text in _typed(events) if masks.accept(text) != text]
    return bool(unmasked)


def masked_log(events: Sequence[Event], masks: Masks) -> list[Event]:
    """Return the events with every text masked. What undo needs of them stays as it is."""
    learn_typed(events, masks)
    return [_masked_event(event, masks) for event in events]


def _typed(events: Iterable[Event]) -> Iterator[str]:
    for event in events:
        if isinstance(event, RunStarted):
            yield event.task
            yield event.check or ""
        elif isinstance(event, Answered):
            yield event.text


def _masked_event(event: Event, masks: Masks) -> Event:
    if isinstance(event, StepStarted | StepFinished):
        return event
    if isinstance(event, RunStarted):
        check = masks.accept(event.check) if event.check else event.check
        return replace(event, task=masks.accept(event.task), check=check, recap=masks.masked_prose(event.recap))
    return map_texts(event, masks.masked)
