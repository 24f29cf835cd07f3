"""A client's history as messages.

A client sends its history again with every request, so whatever was refused in it once would end the conversation.
What the model cannot read is therefore replaced by a note. Only the newest message of the user's can be refused.
"""

import itertools
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Protocol, TypeVar

from pydantic import BeforeValidator, model_validator

from inhouse.runtime.api.bodies import BodyModel, plain
from inhouse.runtime.api.errors import Refusal, too_long, unsupported
from inhouse.runtime.api.images import RequestImages
from inhouse.serving.chat import Call, Message, Request, Tool
from inhouse.serving.images import BadImage

MAX_MESSAGES = 10_000
TEXT_PARTS = ("text", "input_text", "output_text", "reasoning_text", "summary_text", "refusal")
IMAGE_PARTS = ("image", "image_url", "input_image")
DROP_IT = {"image": "Could not process image. ", "document": "Could not process PDF. "}
"""The words that make Claude Code drop an attachment. Otherwise it joins the refused message to each later one."""
T = TypeVar("T")


def _not_too_many(messages: object) -> object:
    if isinstance(messages, list) and len(messages) > MAX_MESSAGES:
        raise too_long(f"There are {len(messages):,} messages, and the limit is {MAX_MESSAGES:,}.")
    return messages


History = Annotated[T, BeforeValidator(_not_too_many)]


class Typed(BodyModel):
    """Something whose `type` says which fields it has. One of an unknown type may have any, and keeps none."""

    KNOWN_TYPES: ClassVar[tuple[str, ...]]
    type: str

    @model_validator(mode="before")
    @classmethod
    def _only_known(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("type") not in (None, *cls.KNOWN_TYPES):
            return {"type": given["type"]}
        return given


class Source(BodyModel):
    """What a document or an image holds, in Anthropic's API."""

    type: str = ""
    data: str = ""
    content: "str | list[Part]" = ""


class ImageUrl(BodyModel):
    url: str = ""


class Part(Typed):
    """A piece of a message's content, in any of the APIs."""

    KNOWN_TYPES: ClassVar[tuple[str, ...]] = (*TEXT_PARTS, *IMAGE_PARTS, "tool_reference", "search_result", "document")
    text: str = ""
    refusal: str = ""
    title: str = ""
    context: str = ""
    tool_name: str = ""
    source: str | Source = ""
    content: "str | list[Part]" = ""
    image_url: str | ImageUrl = ""

    @property
    def image_source(self) -> str:
        """Return an image's URL or its bytes in base64, wherever the API has them."""
        if isinstance(self.source, Source):
            return self.source.data
        return self.image_url if isinstance(self.image_url, str) else self.image_url.url

    def as_text(self) -> str | None:
        """Return the text that the part stands for, or None if it has none, as an image does."""
        source = self.source
        if self.type in TEXT_PARTS:
            return self.text or self.refusal
        if self.type == "tool_reference":
            return f"[The tool {self.tool_name} is available.]"
        if self.type == "search_result" and isinstance(source, str):
            return _lines(self.title, source, text_of(self.content))
        if self.type == "document" and isinstance(source, Source) and source.type in ("text", "content"):
            return _lines(self.title, self.context, source.data or text_of(source.content))
        return None


class WireMessage(Protocol):
    """A message as one of the APIs has it."""

    @property
    def parts(self) -> str | Sequence[Part]: ...

    def inner(self, reader: "ContentReader") -> Iterable[Message]: ...


class ContentReader:
    """Reads the content of one request's messages."""

    def __init__(self, images: RequestImages | None) -> None:
        """`images` is None for a model that cannot see."""
        self._images = images
        self._faults: dict[int, str] = {}
        """Why an image cannot be shown, by the identity of its part."""

    def message(self, message: Message, content: str | Sequence[Part]) -> Message:
        """Return `message` with the content after its text. Only a user's message and a result can have images."""
        if isinstance(content, str) or not self._images or message.role not in ("user", "tool"):
            return replace(message, text=message.text + text_of(content))
        texts = []
        images = []
        for part in content:
            if part.type not in IMAGE_PARTS:
                texts.append(_text_or_note(part))
                continue
            try:
                images.append(self._images.add(part.image_source))
            except BadImage as bad:
                self._faults[id(part)] = f"{bad.cause} {bad.remedy}"
                texts.append(f"[An image was left out here. {bad.cause}]")
        return replace(message, text=message.text + "\n\n".join(filter(None, texts)), images=tuple(images))

    def require_readable(self, part: Part) -> None:
        """Refuse a part that `message` has replaced by a note."""
        if fault := self._faults.get(id(part)):
            raise Refusal(DROP_IT["image"] + fault, code="invalid_image")
        if part.as_text() is None and not (self._images and part.type in IMAGE_PARTS):
            remedy = f"{DROP_IT.get(part.type, '')}This model reads only text{' and images' if self._images else ''}."
            raise unsupported(f"Content of type {part.type}", remedy)


def text_of(content: str | Sequence[Part]) -> str:
    if isinstance(content, str):
        return content
    return "\n\n".join(filter(None, map(_text_or_note, content)))


def left_out(kind: str) -> str:
    return f"[Content of type {kind[:50]} was left out here, since this model reads only text.]"


def past_call(name: str, arguments: Any, call_id: str) -> Call:
    """Return a call from the history. Arguments that are no usable JSON object, as when cut off, stay as text."""
    try:
        value = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
        if isinstance(value, dict):
            return Call(name, plain(value), call_id)
    except (ValueError, RecursionError):
        pass
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return Call(name, {"malformed_arguments": text}, call_id)


def as_written(messages: Iterable[Message], tools: Iterable[Tool]) -> tuple[Message, ...]:
    """Return the messages without the default values that Claude Code puts in front of a call's own arguments.

    The engine has cached the call as the model wrote it, and would read all of it again.
    """
    schemas = {tool.name: tool.parameters.get("properties") for tool in tools}

    def restored(call: Call) -> Call:
        schema = schemas.get(call.name)
        if not isinstance(schema, dict):
            return call
        # A default for the first property is where the model would have written it.
        later = itertools.islice(schema.items(), 1, None)
        defaults = [(name, rule["default"]) for name, rule in later if isinstance(rule, dict) and "default" in rule]
        return replace(call, arguments=dict(itertools.dropwhile(defaults.__contains__, call.arguments.items())))

    return tuple(replace(message, calls=tuple(map(restored, message.calls))) for message in messages)


def conversation(system: str, history: Iterable[WireMessage], images: RequestImages | None) -> Request:
    """Return a request with the messages as templates take them.

    Each turn of the assistant's is one message, and each result follows a call.
    """
    reader = ContentReader(images)
    messages = [Message("system", system)] if system else []
    newest: str | Sequence[Part] = ""
    last_role = "system"
    for given in history:
        for message in given.inner(reader):
            if message.role != "system":
                # Clients whose API allows no image in a tool's result put it in a user's message behind that.
                newest = given.parts if message.role == "user" and last_role != "tool" else ""
                last_role = message.role
            if message.text or message.role != "system":
                messages.append(message)
    if last_role == "system":
        raise Refusal("There is no message to reply to. Send one from the user.", param="messages")
    for part in () if isinstance(newest, str) else newest:
        reader.require_readable(part)
    merged: list[Message] = []
    for role, neighbours in itertools.groupby(messages, key=lambda message: message.role):
        if role == "assistant":
            merged.append(_joined(list(neighbours)))
        elif role == "tool" and not (merged and merged[-1].calls):
            merged += [replace(result, role="user", call_id="") for result in neighbours]
        else:
            merged += neighbours
    return Request(tuple(merged), image_bytes=images.bytes_of) if images else Request(tuple(merged))


def _joined(messages: Sequence[Message]) -> Message:
    text = "\n\n".join(message.text for message in messages if message.text)
    calls = tuple(call for message in messages for call in message.calls)
    return Message("assistant", text, calls, "".join(message.reasoning for message in messages))


def _text_or_note(part: Part) -> str:
    text = part.as_text()
    return left_out(part.type) if text is None else text


def _lines(*texts: str) -> str:
    return "\n".join(filter(None, texts))
