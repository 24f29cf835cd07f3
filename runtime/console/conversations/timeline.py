"""A session's spans as the rows of a table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from inhouse.agent import events
from inhouse.agent.run.limits import total_usage
from inhouse.runtime.traces.spans import STOPPED, Span, spans_of
from inhouse.serving.wire import Json

SHOWN_CHARACTERS = 200


def timeline(log: Sequence[events.Event]) -> Json:
    run = spans_of(log)
    return {"seconds": run.end - run.start, "usage": asdict(total_usage(log)), "steps": list(_rows(run, run.start, 0))}


def _rows(parent: Span, origin: float, depth: int) -> Iterator[Json]:
    for span in parent.children:
        kind, name, text = _described(span)
        usage = getattr(span.event, "usage", None)
        yield {
            "kind": kind,
            "name": name,
            "text": text.strip()[:SHOWN_CHARACTERS],
            "depth": depth,
            "start": span.start - origin,
            "seconds": span.end - span.start,
            "failed": span.error not in ("", STOPPED),
            "stopped": span.error == STOPPED,
            "usage": asdict(usage) if usage else None,
        }
        yield from _rows(span, origin, depth + 1)


def _described(span: Span) -> tuple[str, str, str]:
    match event := span.event:
        case events.Replied():
            said = re.sub(r"(?m)^```.*", "", event.message.text)
            return "model", "Reply", ", ".join(call.name for call in event.message.calls) or said
        case events.Discarded() if span.error == STOPPED:
            return "model", "Reply", event.message.text
        case events.Discarded():
            return "model", "Discarded reply", event.reason
        case events.Noted():
            return "model", "Note", event.text
        case events.ToolFinished():
            return "tool", event.call.name, str(next(iter(event.call.arguments.values()), ""))
        case events.Checked():
            return "check", "Check", event.command
        case events.Answered():
            return "user", "Your answer", "" if span.error == STOPPED else event.text or event.choice
        case events.Hooked():
            return "tool", f"{event.point} hook", event.command
    return "tool", str(span.attributes.get("gen_ai.agent.name", span.name)), ""
