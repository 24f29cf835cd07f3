"""A turn's events as the protocol's updates, whether they are live or replayed."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from acp import schema as acp

from inhouse.agent import events
from inhouse.agent.text.quoting import fenced
from inhouse.runtime.acp.tool_calls import described, plain
from inhouse.runtime.display import run_view
from inhouse.runtime.session.hosting import Item, Status
from inhouse.serving.chat import Call, Delta

Update = (
    acp.UserMessageChunk
    | acp.AgentMessageChunk
    | acp.AgentThoughtChunk
    | acp.ToolCallStart
    | acp.ToolCallProgress
    | acp.AgentPlanUpdate
    | acp.AvailableCommandsUpdate
    | acp.UsageUpdate
)
STEP = re.compile(r"^\s*(?:(?:[-*]|\d+[.)])\s+(?:\[(?P<a>[ xX])\])?|\[(?P<b>[ xX])\])\s*(?P<text>\S.*)$", re.MULTILINE)


def message_chunk(text: str) -> acp.AgentMessageChunk:
    return acp.AgentMessageChunk(content=acp.TextContentBlock(text=text))


def _thought_chunk(text: str) -> acp.AgentThoughtChunk:
    return acp.AgentThoughtChunk(content=acp.TextContentBlock(text=text))


@dataclass
class Updates:
    root: Path
    diffs: Callable[[Sequence[events.Edit]], Sequence[acp.FileEditToolCallContent]]
    context: Callable[[], int | None] = lambda: None
    is_replay: bool = False
    _start: events.RunStarted | None = None
    _has_streamed: bool = False
    _open: set[str] = field(default_factory=set)
    _edits: dict[str, events.Edit] = field(default_factory=dict)
    """Edits are kept by path, since sub-agents merge their changes in another order than that of their results."""
    _plan: str = ""

    def of(self, item: Item) -> Iterator[Update]:
        match item:
            case Status(share=None):
                yield message_chunk(f"{fenced(item.text)}\n\n")
            case Status():
                yield from self._slow_work(item)
            case Delta() if item.text:
                self._has_streamed = True
                yield _thought_chunk(item.text) if item.thinking else message_chunk(item.text)
            case events.RunStarted():
                self._start = item
                if self.is_replay:
                    yield acp.UserMessageChunk(content=acp.TextContentBlock(text=item.task))
            case events.Steered() if self.is_replay:
                yield acp.UserMessageChunk(content=acp.TextContentBlock(text=item.text))
            case events.AttemptStarted() if item.kept_from:
                yield message_chunk(f"Kept attempt {item.number} of {item.of}.\n\n")
            case events.AttemptStarted() if item.number > 1:
                yield message_chunk(f"Attempt {item.number} of {item.of}, from the files as they were.\n\n")
            case events.Replied():
                yield from self._replied(item)
            case events.Discarded():
                self._has_streamed = False
                if item.reason != item.INTERRUPTED:
                    yield _thought_chunk(f"\n\nThat reply was discarded: {item.reason}\n\n")
            case events.StepFinished(kind="call"):
                self._edits |= {edit.path: edit for edit in item.edits}
            case events.ToolFinished():
                edits = [self._edits.pop(path) for path in item.changed if path in self._edits]
                yield from self._finished(item, edits)
            case events.Checked():
                title = f"Check: {run_view.one_line(item.command)}"
                status = _status(failed=not item.passed)
                fields = {"title": title, "kind": "execute", "status": status, "content": [plain(item.output)]}
                yield acp.ToolCallStart.model_validate({"tool_call_id": f"check-{item.at}", **fields})
            case events.Asked():
                self._plan = item.text if item.kind == "plan" else ""
            case events.Answered() if item.agrees and self._plan:
                yield _plan(item.text or self._plan)
            case events.Finished():
                yield from self._ended(item)
            case events.Nested() | events.Hooked() | events.Instructed():
                (inner,) = events.flat([item])
                if isinstance(inner, events.ToolFinished) and inner.call.id in self._open:  # It was asked about.
                    yield from self._finished(inner, ())
                if line := run_view.extension_text(item):
                    yield _thought_chunk(f"{fenced(line)}\n")

    def announce(self, call: Call) -> Iterator[Update]:
        if call.id not in self._open:
            self._open.add(call.id)
            yield acp.ToolCallStart(**described(call, self.root), status="pending")

    def _replied(self, event: events.Replied) -> Iterator[Update]:
        message = event.message
        if not self._has_streamed:
            if message.reasoning:
                yield _thought_chunk(message.reasoning)
            if message.text:
                yield message_chunk(message.text)
        if message.text:
            yield message_chunk("\n\n")
        self._has_streamed = False
        for call in message.calls:
            yield from self.announce(call)
        if size := self.context():
            yield acp.UsageUpdate(used=event.usage.total, size=size)

    def _finished(self, result: events.ToolFinished, edits: Sequence[events.Edit]) -> Iterator[Update]:
        yield from self.announce(result.call)
        self._open.discard(result.call.id)
        content: list[Any] = [*self.diffs(edits), plain(result.output)]
        yield acp.ToolCallProgress(tool_call_id=result.call.id, status=_status(failed=result.error), content=content)
        if result.call.name == "todo" and not result.error:
            yield _plan(result.call.arguments["items"])

    def _ended(self, end: events.Finished) -> Iterator[Update]:
        assert self._start
        while self._open:
            yield acp.ToolCallProgress(tool_call_id=self._open.pop(), status="failed")
        if not end.attempts and end.answer:  # No model was asked.
            yield message_chunk(end.answer)
        elif end.outcome != "interrupted" and (
            end.outcome != "done" or end.changes or end.set_aside or end.git or end.verified or self._start.check
        ):
            yield message_chunk(fenced("\n".join([*run_view.file_notes(end), run_view.verdict(self._start, end)])))

    def _slow_work(self, status: Status) -> Iterator[Update]:
        name = f"{id(self)} {status.text}"
        share = status.share or 0
        if name not in self._open:
            self._open.add(name)
            yield acp.ToolCallStart(tool_call_id=name, title=status.text, kind="other", status="in_progress")
        elif share < 1:
            yield acp.ToolCallProgress(tool_call_id=name, title=f"{status.text}: {share:.0%}")
        else:
            self._open.discard(name)
            yield acp.ToolCallProgress(tool_call_id=name, title=status.text, status="completed")


def _status(*, failed: bool) -> acp.ToolCallStatus:
    return "failed" if failed else "completed"


def _plan(text: str) -> acp.AgentPlanUpdate:
    steps = [(found["text"], (found["a"] or found["b"] or " ") != " ") for found in STEP.finditer(text)]
    return acp.AgentPlanUpdate(
        entries=[
            acp.PlanEntry(content=step, priority="medium", status="completed" if is_done else "pending")
            for step, is_done in steps or [(text, False)]
        ]
    )
