"""A reply's calls as the pieces of text in which they are streamed."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from inhouse.runtime.api.errors import Refusal
from inhouse.serving.chat import Call, Reply
from inhouse.serving.generation.call_drafts import CallDraft
from inhouse.serving.sequences import common_prefix_length


@dataclass(frozen=True)
class CallPiece:
    index: int
    call: Call
    text: str
    """The next piece of the call's arguments."""
    is_first: bool


def as_json(call: Call) -> str:
    return json.dumps(call.arguments, ensure_ascii=False)


@dataclass
class CallStream:
    arguments_of: Callable[[Call], str] = as_json
    _sent: list[tuple[str, str]] = field(default_factory=list)
    """The name of each call that has been begun, and as much of its arguments as has been sent."""

    def drafted(self, draft: CallDraft) -> Iterator[CallPiece]:
        """Yield what is new in the draft. One that contradicts what was sent is left for `finished` to judge."""
        *_, last = draft.calls
        key, value = list(last.arguments.items())[-1]
        texts = [self.arguments_of(call) for call in draft.calls]
        continued = self.arguments_of(replace(last, arguments={**last.arguments, key: f"{value}x"}))
        texts[-1] = continued[: common_prefix_length(texts[-1], continued)]
        if self._continues(draft.calls, texts):
            yield from self._new(draft.calls, texts)

    def finished(self, reply: Reply) -> Iterator[CallPiece]:
        """Yield the rest of the calls. One that the token limit cut off stays unfinished, so it is not valid JSON."""
        if reply.fault:
            return
        calls = reply.message.calls
        texts = [self.arguments_of(call) for call in calls]
        if not self._continues(calls, texts):
            raise Refusal("The model did not finish the call that it began. Try again.", 503, "no_valid_reply")
        yield from self._new(calls, texts)

    def _continues(self, calls: tuple[Call, ...], texts: list[str]) -> bool:
        pairs = zip(self._sent, calls, texts, strict=False)
        return len(calls) >= len(self._sent) and all(
            call.name == name and text.startswith(sent) for (name, sent), call, text in pairs
        )

    def _new(self, calls: tuple[Call, ...], texts: list[str]) -> Iterator[CallPiece]:
        before = [sent for _, sent in self._sent]
        self._sent = [(call.name, text) for call, text in zip(calls, texts, strict=True)]
        for index, (call, text) in enumerate(zip(calls, texts, strict=True)):
            if index >= len(before):
                yield CallPiece(index, call, text, is_first=True)
            elif text != before[index]:
                yield CallPiece(index, call, text.removeprefix(before[index]), is_first=False)
