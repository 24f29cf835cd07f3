"""Help for templates, such as Harmony's and Gemma's, that show tools and calls with parts left out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from inhouse.serving.chat import Call, Message, Tool
from inhouse.serving.templates.repairs import in_words
from inhouse.serving.wire import Json, tool_json

UNSHOWN = frozenset({"$ref", "anyOf", "oneOf", "allOf", "const"})


def shown_tools(tools: Sequence[Tool], unshown_keys: frozenset[str] = frozenset()) -> list[Json]:
    """Return the tools for the template.

    A schema that its notation would lose part of is moved into the description.
    """
    return [in_words(tool_json(t)) if _loses(t.parameters, unshown_keys) else tool_json(t) for t in tools]


def _loses(part: object, unshown_keys: frozenset[str]) -> bool:
    """Return whether the template's notation would leave out anything in this part of a schema."""
    if not isinstance(part, Mapping):
        return isinstance(part, list) and any(_loses(item, unshown_keys) for item in part)
    properties = part.get("properties")
    hidden = isinstance(properties, Mapping) and not unshown_keys.isdisjoint(properties)
    return hidden or not UNSHOWN.isdisjoint(part) or any(_loses(item, unshown_keys) for item in part.values())


def text_as_thought(message: Message) -> Message:
    """Move the text before a message's calls into its thought. These templates have no other place for it."""
    if not message.calls:
        return message
    return replace(message, text="", reasoning="\n\n".join(filter(None, [message.reasoning, message.text])))


def one_call_each(messages: Sequence[Message]) -> Iterator[Message]:
    """Yield the messages with one call each, and each call directly before its result.

    Some templates show only a message's first call, and take a result to answer the call before it.
    """
    waiting: list[Call] = []
    first = Message("assistant")

    def message_for(call: Call) -> Message:
        nonlocal first
        waiting.remove(call)
        message = replace(first, calls=(call,))
        first = Message("assistant")
        return message

    for message in messages:
        if message.role == "tool" and waiting:
            yield message_for(next((call for call in waiting if call.id == message.call_id), waiting[0]))
        else:
            yield from map(message_for, list(waiting))
        if message.calls:
            waiting = list(message.calls)
            first = message
        else:
            yield message
    yield from map(message_for, list(waiting))
