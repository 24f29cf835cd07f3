"""Reading a long call while it is still being written, so that a client can be sent its start."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from inhouse.hardware.errors import Problem
from inhouse.serving.chat import Call, Message, Schema, Tool
from inhouse.serving.dialects import STUB, Dialect
from inhouse.serving.templates.template import ChatTemplate

LONG_CALL = 512
"""How many characters make a reply's calls long. Shorter ones are only ever sent whole."""
ESCAPED_CHARACTER = 2
"""How many characters at a string's end may still change, as the two halves of a surrogate pair do."""
MAX_REQUIRED = 6
"""How many required keys every engine's grammar enforces."""
ANNOTATIONS = {"$schema", "title", "description", "default", "examples"}
SCALARS = ("string", "boolean", "integer", "number")


@dataclass(frozen=True)
class CallDraft:
    """The start of a reply's calls. The last argument of the last call is a string that is not finished."""

    calls: tuple[Call, ...]


@dataclass
class DraftReader:
    template: ChatTemplate
    dialect: Dialect

    def read(self, text: str, tools: Sequence[Tool]) -> CallDraft | None:
        """Return what is sure of the unfinished calls in `text`, if they are long and cannot fail validation.

        The text is given the ending that closes a last string, and is then parsed like any other.
        """
        if len(text) < LONG_CALL or not self._ending:
            return None
        try:
            *finished, last = self.dialect.parse(text + self._ending, tools)
            key = list(last.arguments)[-1]
        except (ValueError, IndexError, RecursionError):
            return None
        schemas = {tool.name: tool.parameters for tool in tools if is_guaranteed(tool.parameters)}
        if any(call.name not in schemas for call in (*finished, last)):
            return None
        value = last.arguments[key]
        if not isinstance(value, str) or schemas[last.name]["properties"].get(key, {}).get("type") != "string":
            return None
        # In a notation with raw strings, the value's last characters may be the start of the tag that ends it.
        sure = value[: -(len(self._ending) + ESCAPED_CHARACTER)]
        return CallDraft((*finished, replace(last, arguments={**last.arguments, key: sure})))

    @cached_property
    def _ending(self) -> str:
        """Return what the template writes after the last string of a reply's calls, or "" if that is unknown."""
        tool = Tool("probe", "A probe.", {"type": "object", "properties": {"key": {"type": "string"}}})
        call = Call(tool.name, {"key": STUB})
        messages = [Message("user", "?"), Message("assistant", calls=(call,)), Message("tool", "!", call_id=call.id)]
        with contextlib.suppress(Problem):
            text = "".join(self.template.whole(*self.dialect.present(messages, [tool])))
            if found := re.search(".*?".join(map(re.escape, [STUB, *self.dialect.MARKS.closers])), text, re.DOTALL):
                return found[0].removeprefix(STUB)
        return ""


def is_guaranteed(schema: Schema) -> bool:
    """Return whether the grammar enforces all of `schema` in every dialect: it is a record of unrestricted scalars."""
    properties = schema.get("properties")
    required = schema.get("required", [])
    if not (isinstance(properties, dict) and isinstance(required, list)):
        return False
    return (
        schema.keys() <= {"type", "properties", "required", "additionalProperties", *ANNOTATIONS}
        and schema.get("type") == "object"
        and isinstance(schema.get("additionalProperties", True), bool)
        and len(required) <= MAX_REQUIRED
        and all(isinstance(key, str) and key in properties for key in required)
        and all(map(_is_scalar, properties.values()))
    )


def _is_scalar(schema: object) -> bool:
    return isinstance(schema, Mapping) and schema.keys() <= {"type", *ANNOTATIONS} and schema.get("type") in SCALARS
