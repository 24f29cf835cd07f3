"""A session's events as spans, named by OpenTelemetry's conventions for generative AI."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from inhouse.agent import events
from inhouse.agent.context.unfinished_calls import missing_results
from inhouse.agent.events import Event
from inhouse.agent.run.limits import total_usage
from inhouse.runtime.session.history import ending
from inhouse.serving.chat import Message, Usage

Value = str | int | Sequence[str]
CONTENT = (
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.call.result",
    "inhouse.text",
)
"""These attributes can hold a user's words or files."""
STOPPED = "interrupted"
"""This is the error of the step that was under way when the run was stopped."""


@dataclass(frozen=True)
class Span:
    name: str
    start: float
    end: float
    attributes: Mapping[str, Value]
    event: Event
    """This is the event that ended the span. An agent's span has the one that started it."""
    error: str = ""
    children: tuple["Span", ...] = ()


def spans_of(log: Sequence[Event]) -> Span:
    start = log[0]
    assert isinstance(start, events.RunStarted)
    shared = {
        "gen_ai.provider.name": "inhouse",
        "gen_ai.request.model": start.model,
        "gen_ai.conversation.id": start.conversation or start.session,
    }
    span = _agent("inhouse", start.task, log, shared)
    return replace(span, attributes={**span.attributes, "inhouse.session": start.session})


def _agent(name: str, task: str, log: Sequence[Event], shared: Mapping[str, Value]) -> Span:
    end = ending(log)
    outcome = end.outcome if end else "killed"
    attributes = {
        **shared,
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": name,
        "gen_ai.input.messages": _messages(Message("user", task)),
        "gen_ai.output.messages": _messages(Message("assistant", end.answer if end else ""), finish_reason="stop"),
        "inhouse.outcome": outcome,
        "inhouse.check": end.check if end else "not_run",
        **_usage(total_usage(log)),
    }
    children = tuple(_steps(log, shared))
    last = max([(end or log[-1]).at, *(child.end for child in children)])
    error = "" if outcome == "done" else outcome
    return Span(f"invoke_agent {name}", log[0].at, last, attributes, log[0], error, children)


def _steps(log: Sequence[Event], shared: Mapping[str, Value]) -> Iterator[Span]:
    """Yield a span for each step, which begins when the last thing before it ended.

    So reads that ran side by side are shown in turn.
    """
    since = log[0].at
    asked = None
    inner = dict[str, list[events.Nested]]()
    for event, is_stopped in _with_stopped_steps(log):
        span = None
        match event:
            case events.Nested():
                inner.setdefault(event.call, []).append(event)
                continue
            case events.AttemptStarted():
                inner.pop(event.kept_from, None)  # Its events follow again.
            case events.StepStarted() | events.StepFinished():
                continue
            case events.Replied() | events.Discarded() | events.Noted():
                span = _chat(event, since, shared)
            case events.ToolFinished():
                span = _tool(event, since, inner.pop(event.call.id, []), shared)
            case events.Checked():
                about = {"inhouse.text": f"$ {event.command}\n{event.output}"}
                span = Span("check", since, max(since, event.at), about, event, "" if event.passed else "check_failed")
            case events.Hooked():
                about = {"inhouse.result": event.result, "inhouse.text": f"$ {event.command}\n{event.text}"}
                yield Span(f"hook {event.point}", event.at - event.seconds, event.at, about, event)
                continue
            case events.Asked():
                asked = event
            case events.Answered() if asked:
                about = {
                    "inhouse.answer": event.choice,
                    "inhouse.text": f"{asked.text}\n> {event.text or event.choice}",
                }
                span = Span(f"ask_user {asked.kind}", asked.at, event.at, about, event)
        if span:
            yield replace(span, error=STOPPED) if is_stopped else span
        since = max(since, event.at)
    for unfinished in inner.values():
        yield from _within(unfinished, shared)


def _with_stopped_steps(log: Sequence[Event]) -> Iterator[tuple[Event, bool]]:
    """Yield each event, and whether it ends a step that was stopped. Such a step is given an event if it has none."""
    for index, event in enumerate(log):
        is_stop = isinstance(event, events.Finished) and event.outcome == "interrupted"
        if is_stop and (step := _under_way(log[:index])):
            yield replace(step, at=event.at), True
        yield event, isinstance(event, events.Discarded) and event.reason == events.Discarded.INTERRUPTED


def _under_way(log: Sequence[Event]) -> Event | None:
    """Return an event that would end the step at which `log` breaks off, or None if that step has its own."""
    passed_over = events.StepFinished | events.Nested | events.Hooked
    last = next((event for event in reversed(log) if not isinstance(event, passed_over)), None)
    if isinstance(last, events.Asked):
        return events.Answered("absent")
    if owed := missing_results(log):
        return owed[0]
    if isinstance(last, events.StepStarted) and last.kind == "check":
        command = log[0].check if isinstance(log[0], events.RunStarted) else None
        return events.Checked(command or "", False, None, "It was stopped.")
    if isinstance(last, events.Discarded) and last.reason == events.Discarded.INTERRUPTED:
        return None
    return events.Discarded(Message("assistant"), Usage(), events.Discarded.INTERRUPTED)


def _chat(event: events.Replied | events.Discarded | events.Noted, start: float, shared: Mapping[str, Value]) -> Span:
    message = Message("assistant", event.text) if isinstance(event, events.Noted) else event.message
    reason = "tool_call" if message.calls else "stop"
    attributes = {
        **shared,
        "gen_ai.operation.name": "chat",
        "gen_ai.response.finish_reasons": [reason],
        "gen_ai.output.messages": _messages(message, finish_reason=reason),
        **_usage(event.usage),
    }
    error = "discarded" if isinstance(event, events.Discarded) else ""
    return Span(f"chat {shared['gen_ai.request.model']}", start, max(start, event.at), attributes, event, error)


def _tool(
    result: events.ToolFinished, start: float, inner: Sequence[events.Nested], shared: Mapping[str, Value]
) -> Span:
    call = result.call
    children = _within(inner, shared)
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call.id,
        "gen_ai.tool.call.arguments": json.dumps(call.arguments),
        "gen_ai.tool.call.result": result.output,
    }
    start = min([start, result.at, *(child.start for child in children)])
    error = "tool_error" if result.error else ""
    return Span(f"execute_tool {call.name}", start, result.at, attributes, result, error, children)


def _within(inner: Sequence[events.Nested], shared: Mapping[str, Value]) -> tuple[Span, ...]:
    """Return the spans inside a call: its sub-agent, or its script's calls."""
    log = [nested.event for nested in inner]
    if first := next((event for event in log if isinstance(event, events.AttemptStarted)), None):
        return (_agent(inner[0].name, first.messages[-1].text, log, shared),)
    return tuple(_steps(log, shared)) if log else ()


def _usage(usage: Usage) -> dict[str, Value]:
    return {
        "gen_ai.usage.input_tokens": usage.prompt,
        "gen_ai.usage.cache_read.input_tokens": usage.cached,
        "gen_ai.usage.output_tokens": usage.generated,
        "gen_ai.usage.reasoning.output_tokens": usage.thinking,
    }


def _messages(message: Message, **more: str) -> str:
    texts = {"reasoning": message.reasoning, "text": message.text}
    parts: list[object] = [{"type": kind, "content": text} for kind, text in texts.items() if text]
    parts += [{"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.arguments} for c in message.calls]
    return json.dumps([{"role": message.role, "parts": parts, **more}])
