"""The model's view of a run. Within an attempt it only grows, unless the context fills."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from inhouse.agent.context import prompts
from inhouse.agent.events import (
    Answered,
    Asked,
    AttemptStarted,
    Compacted,
    Event,
    Noticed,
    Replied,
    Shortened,
    Steered,
    ToolFinished,
)
from inhouse.agent.text.clipping import clip, tokens_in
from inhouse.agent.tools.image_store import name_of
from inhouse.serving.chat import Message, Usage

LASTING_RESULTS = {"ask", "load_tools", "replan", "skill", "task"}
"""The tools whose results the model needs however old they are."""
PIXELS_IN_A_TOKEN = 28 * 28
"""About how much of an image one token stands for. Models differ."""


@dataclass(frozen=True)
class EarlierTurns:
    """What a turn inherits from those that lead to it."""

    messages: tuple[Message, ...] = ()
    """All that the model had at the end of them, but for the system text and worked examples."""
    usages: tuple[Usage, ...] = ()
    """The usage of each reply since the last compaction."""
    recap: str = ""
    """Their requests and outcomes, in brief."""


NO_EARLIER_TURNS = EarlierTurns()


@dataclass(frozen=True)
class ModelView:
    opening: tuple[Message, ...] = ()
    """The system text, any worked examples, and the task. No compaction drops them."""
    earlier: tuple[Message, ...] = ()
    """The messages of earlier turns that the model still gets."""
    inherited: int = 0
    """How many of those are in other logs. This is known even if those logs have not been read."""
    summary: tuple[Message, ...] = ()
    """The summary of the messages that were dropped, if any were."""
    steps: tuple[Message, ...] = ()
    usages: tuple[Usage, ...] = ()
    """The usage of each reply since the last compaction, in this turn and in earlier ones."""

    @property
    def messages(self) -> tuple[Message, ...]:
        """Return what the model is sent. The summary stands where the dropped messages ended."""
        if self.earlier or self.inherited:
            return self.opening[:1] + self.summary + self.earlier + self.opening[1:] + self.steps
        return self.opening + self.summary + self.steps

    @property
    def unread(self) -> list[Message]:
        """Return the messages since the model's last reply, the newest first."""
        return list(itertools.takewhile(lambda message: message.role != "assistant", reversed(self.messages)))

    @property
    def fixed(self) -> int:
        """How many messages at the start say nothing of this task or of an earlier one."""
        return max(0, len(self.opening) - 1)


def view(events: Iterable[Event], earlier: EarlierTurns = NO_EARLIER_TURNS) -> ModelView:
    """Return the conversation that a run's events amount to, after the turns that lead to it."""
    seen = ModelView()
    steps = list[Message]()
    usages = list[Usage]()
    is_about_plan = False
    for event in events:
        match event:
            case AttemptStarted():
                seen = _opened(event, earlier)
                steps = []
                usages = list(seen.usages)
            case Shortened():
                messages = after_shortening([*seen.earlier, *steps], event)
                steps = messages[len(seen.earlier) :]
                seen = replace(seen, earlier=tuple(messages[: len(seen.earlier)]))
                usages = usages[:1]  # The first still tells how much the opening takes.
            case Compacted():
                inherited = max(0, event.kept - len(steps))
                kept = _last(seen.earlier, inherited, event.characters)
                seen = ModelView(seen.opening, kept, inherited, (Message("user", event.summary),))
                steps = list(_last(steps, event.kept, event.characters))
                usages = []
            case Replied():
                steps.append(replace(event.message, calls=event.written) if event.written else event.message)
                usages.append(event.usage)
            case ToolFinished():
                text = f"Error: {event.output}" if event.error else event.output
                steps.append(Message("tool", text, call_id=event.call.id, images=event.images))
            case Noticed():
                steps.append(Message("user", event.text))
            case Steered():
                steps.append(Message("user", prompts.steering_text(event), images=event.images))
            case Asked():
                is_about_plan = event.kind == "plan"
            case Answered() if is_about_plan and steps and steps[-1].role == "assistant" and not steps[-1].calls:
                if text := prompts.verdict_text(event):
                    steps.append(Message("user", text))
    return replace(seen, steps=tuple(steps), usages=tuple(usages))


def _opened(attempt: AttemptStarted, earlier: EarlierTurns) -> ModelView:
    if attempt.inherited:
        return ModelView(attempt.messages, earlier.messages, attempt.inherited, usages=earlier.usages)
    end = 1 + attempt.earlier
    return ModelView(attempt.messages[:1] + attempt.messages[end:], attempt.messages[1:end])


def _last(messages: Sequence[Message], count: int, characters: int) -> tuple[Message, ...]:
    """Return the last messages, shortened. If a log is lost, the count can fall between a call and its result."""
    kept = itertools.dropwhile(lambda message: message.role == "tool", messages[max(0, len(messages) - count) :])
    return tuple(shortened(message, characters) for message in kept)


def after_shortening(messages: Sequence[Message], event: Shortened) -> list[Message]:
    """Return the messages as the event leaves them."""
    result = list(messages)
    lasting_calls = set[str]()
    for index, message in enumerate(messages[: max(0, len(messages) - event.spared)]):
        if message.calls:
            lasting_calls = {call.id for call in message.calls if call.name in LASTING_RESULTS}
        elif message.role == "tool" and message.call_id not in lasting_calls and not event.only_images:
            result[index] = shortened(message, event.characters)
        if message.images:
            notes = [prompts.IMAGE_DROPPED.format(name_of(image)) for image in message.images]
            result[index] = replace(message, text="\n".join([*notes, result[index].text]), images=())
    return result


def shortened(message: Message, characters: int) -> Message:
    return replace(message, text=clip(message.text, characters)) if message.role != "assistant" else message


def estimate(messages: Sequence[Message]) -> int:
    """Estimate the tokens of messages that the engine has not counted yet."""
    pixels = sum(image.width * image.height for each in messages for image in each.images)
    return pixels // PIXELS_IN_A_TOKEN + sum(
        tokens_in(f"{each.text}{each.reasoning}{[call.arguments for call in each.calls]}") + 8 for each in messages
    )
