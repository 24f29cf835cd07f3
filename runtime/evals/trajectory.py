"""What a run's events say of the way that it went."""

from collections.abc import Sequence
from dataclasses import dataclass

from inhouse.agent.events import Checked, Discarded, Event, Finished, Hooked, Nested, Noted, Replied, ToolFinished, flat
from inhouse.agent.run.limits import total_usage
from inhouse.agent.run.stuck import REPEATED
from inhouse.serving.generation.validation import MALFORMED


@dataclass(frozen=True)
class Trajectory:
    """The figures of one run. Any is None if it is not known, as for an agent that keeps no log."""

    steps: int | None = None
    discarded: int | None = None
    malformed: int | None = None
    repeated: int | None = None
    cached: int | None = None
    read: int | None = None
    reread: int | None = None
    generated: int | None = None
    first_token_seconds: float | None = None
    engine_seconds: float | None = None
    own_seconds: float | None = None


def scored(events: Sequence[Event], started: float, seconds: float) -> Trajectory:
    """Return a run's figures.

    `started` is the Unix time at which the command began, and `seconds` is how long it took.
    """
    every = list(flat(events))
    replies = [event for event in every if isinstance(event, Replied | Discarded | Noted)]
    reasons = [event.reason for event in every if isinstance(event, Discarded)]
    results = [event.output for event in every if isinstance(event, ToolFinished)]
    usage = total_usage(events)
    engine = usage.prompt_seconds + usage.decode_seconds
    # An endpoint gives no times, and a reply that was broken off has left none.
    is_whole = any(isinstance(e, Finished) and e.outcome not in ("interrupted", "error", "limit") for e in events)
    return Trajectory(
        steps=sum(isinstance(reply, Replied) for reply in replies),
        discarded=len(reasons),
        malformed=sum(reason.startswith(MALFORMED) for reason in reasons),
        repeated=sum(text.endswith(REPEATED) for text in reasons + results),
        cached=usage.cached,
        read=usage.new,
        reread=usage.reread,
        generated=usage.generated,
        first_token_seconds=round(replies[0].at - replies[0].usage.decode_seconds - started, 3) if engine else None,
        engine_seconds=round(engine, 3) or None,
        own_seconds=round(max(0, seconds - engine - _tool_seconds(events)), 3) if engine and is_whole else None,
    )


def _tool_seconds(events: Sequence[Event]) -> float:
    """Return the time spent in tools.

    Calls that ran side by side count once, and a sub-agent's call counts only by the calls that it made.
    """
    agents = {event.call for event in events if isinstance(event, Nested) and isinstance(event.event, Replied)}
    timed = (event for event in flat(events) if isinstance(event, ToolFinished | Checked | Hooked))
    own = (event for event in timed if not (isinstance(event, ToolFinished) and event.call.id in agents))
    total = 0.0
    reached = 0.0
    for start, end in sorted((event.at - event.seconds, event.at) for event in own):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total
