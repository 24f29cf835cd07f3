"""Help for templates, such as Harmony's and Gemma's, that show tools and calls with parts left out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from inhouse.serving.chat import Message, Tool
from inhouse.serving.templates.repairs import in_words
from inhouse.serving.wire import Json, tool_json

UNSHOWN = frozenset({"$ref", "anyOf", "oneOf", "allOf", "const"})


def shown_tools(tools: Sequence[Tool], unshown_keys: frozenset[str] = frozenset()) -> list[Json]:
    """A schema that the template's notation would lose part of is given in words."""
    return [in_words(tool_json(t)) if _loses(t.parameters, unshown_keys) else tool_json(t) for t in tools]


def _loses(part: object, unshown_keys: frozenset[str]) -> bool:
    if not isinstance(part, Mapping):
        return isinstance(part, list) and any(_loses(item, unshown_keys) for item in part)
    properties = part.get("properties")
    hidden = isinstance(properties, Mapping) and not unshown_keys.isdisjoint(properties)
    return hidden or not UNSHOWN.isdisjoint(part) or any(_loses(item, unshown_keys) for item in part.values())


def text_as_thought(message: Message) -> Message:
    """These templates have no place for words before a call, other than the thought."""
    if not message.calls:
        return message
    return replace(message, text="", reasoning="\n\n".join(filter(None, [message.reasoning, message.text])))
