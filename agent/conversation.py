"""The model's view of a run. Within an attempt it only grows, unless the context fills."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from inhouse.agent.clipping import clip
from inhouse.agent.events import AttemptStarted, Event, Noticed, Replied, ToolFinished, Trimmed
from inhouse.serving.chat import Message

SHORT = 300
"""Characters of a result that trimming leaves."""
DROPPED = Message("user", "[Earlier steps were removed to make room.]")


@dataclass(frozen=True)
class Conversation:
    opening: tuple[Message, ...] = ()
    """Up to and including the task. Never trimmed."""
    steps: tuple[Message, ...] = ()

    @property
    def messages(self) -> tuple[Message, ...]:
        return self.opening + self.steps


def view(events: Iterable[Event]) -> Conversation:
    seen = Conversation()
    for event in events:
        match event:
            case AttemptStarted():
                seen = Conversation(event.messages)
            case Trimmed():
                seen = trimmed(seen) or seen
            case Replied() | ToolFinished() | Noticed():
                seen = replace(seen, steps=(*seen.steps, _message(event)))
    return seen


def trimmed(conversation: Conversation) -> Conversation | None:
    """The least harmful cut that is left: old results, then the older steps, then half of each latest result."""
    steps = conversation.steps
    starts = [index for index, message in enumerate(steps) if message.role == "assistant"]
    latest = starts[-1] if starts else 0
    cuts = (
        (*(_shortened(message, SHORT) for message in steps[:latest]), *steps[latest:]),
        (DROPPED, *steps[starts[len(starts) // 2] :]) if len(starts) > 1 else steps,
        tuple(_shortened(message, max(SHORT, len(message.text) // 2)) for message in steps),
    )
    return next((replace(conversation, steps=cut) for cut in cuts if cut != steps), None)


def _shortened(message: Message, length: int) -> Message:
    return message if message.role == "assistant" else replace(message, text=clip(message.text, length))


def _message(event: Replied | ToolFinished | Noticed) -> Message:
    if isinstance(event, ToolFinished):
        return Message("tool", f"Error: {event.output}" if event.error else event.output, call_id=event.call.id)
    return event.message if isinstance(event, Replied) else Message("user", event.text)
