"""The model's view of a run. Within an attempt it only grows, unless the context fills."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from inhouse.agent.context import prompts
from inhouse.agent.events import Answered, AttemptStarted, Compacted, Event, Noticed, Replied, ToolFinished
from inhouse.agent.text.clipping import clip, tokens_in
from inhouse.serving.chat import Message


@dataclass(frozen=True)
class ModelView:
    opening: tuple[Message, ...] = ()
    """The messages up to and including the task. It can lose only the earlier turns."""
    summary: tuple[Message, ...] = ()
    """The summary of the steps that were dropped, if any were."""
    steps: tuple[Message, ...] = ()
    earlier: int = 0
    """How many of the opening's messages after the first are from earlier turns."""

    @property
    def messages(self) -> tuple[Message, ...]:
        return self.opening + self.summary + self.steps

    @property
    def fixed(self) -> int:
        """How many messages at the start say nothing of this task or of an earlier one."""
        return max(0, len(self.opening) - 1 - self.earlier)


def view(events: Iterable[Event]) -> ModelView:
    """Return the conversation that a run's events amount to."""
    seen = ModelView()
    steps = list[Message]()
    for event in events:
        match event:
            case AttemptStarted():
                seen = ModelView(event.messages, earlier=event.earlier)
                steps = []
            case Compacted():
                seen = ModelView(seen.opening[:1] + seen.opening[1 + seen.earlier :], (Message("user", event.summary),))
                steps = [shortened(message, event.characters) for message in steps[len(steps) - event.kept :]]
            case Replied():
                steps.append(event.message)
            case ToolFinished():
                text = f"Error: {event.output}" if event.error else event.output
                steps.append(Message("tool", text, call_id=event.call.id))
            case Noticed():
                steps.append(Message("user", event.text))
            case Answered() if steps and steps[-1].role == "assistant" and not steps[-1].calls:  # It was a plan.
                if text := prompts.verdict_text(event):
                    steps.append(Message("user", text))
    return replace(seen, steps=tuple(steps))


def shortened(message: Message, characters: int) -> Message:
    return replace(message, text=clip(message.text, characters)) if message.role != "assistant" else message


def estimate(messages: Sequence[Message]) -> int:
    """Estimate the tokens of messages that the engine has not counted yet."""
    return sum(
        tokens_in(f"{each.text}{each.reasoning}{[call.arguments for call in each.calls]}") + 8 for each in messages
    )
