"""A server's tools and resources as our tools, and its answers as text and images."""

import base64
import contextlib
import hashlib
import json
import re
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from inhouse.agent.mcp.offer import Offer
from inhouse.agent.text.clipping import clip
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import ToolDefinition, ToolResult, external_tool
from inhouse.agent.tools.image_store import described
from inhouse.serving.chat import Call, Image, Tool
from inhouse.serving.grammar.schema.tools import ANY_ARGUMENTS, is_sound
from inhouse.serving.images import BadImage

if TYPE_CHECKING:  # It loads the MCP SDK, which is slow.
    from inhouse.agent.mcp.connection import Connection

T = TypeVar("T")
NAME_LENGTH = 64
ABOUT_CHARACTERS = 4000
SCHEMA_CHARACTERS = 16000
MOST_IMAGES = 8
"""How many images of one result are shown."""
NO_PARAMETERS = {"type": "object", "properties": {}}
URI_PARAMETER = {"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]}


class Peer(Protocol):
    name: str

    async def use(self, work: Callable[["Connection"], Awaitable[T]]) -> T:
        """Do `work` over the connection, and raise ToolError if the server fails."""

    def warn(self, text: str) -> None: ...


def plain(name: str) -> str:
    """Return the name in the characters that every dialect and API takes in a tool's name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def named(items: Iterable[Any]) -> dict[str, dict[str, Any]]:
    return {item["name"]: item for item in items if isinstance(item, dict) and isinstance(item.get("name"), str)}


def tools_of(peer: Peer, offer: Offer, *, reaches_out: bool) -> list[ToolDefinition]:
    """Define a tool for each of the server's, and two for its resources. Warn of those that are malformed."""
    items = named(offer.tools)
    tools = dict[str, ToolDefinition]()
    unenforced = list[str]()
    for own_name, item in items.items():
        name = f"{peer.name}__{plain(own_name)}"
        if len(name) > NAME_LENGTH or name in tools:
            name = f"{name[: NAME_LENGTH - 7]}_{hashlib.sha256(own_name.encode()).hexdigest()[:6]}"
        about = clip(str(item.get("description") or item.get("title") or "").strip(), ABOUT_CHARACTERS)
        schema = item.get("inputSchema") or NO_PARAMETERS
        if not _is_usable(schema):
            unenforced.append(own_name[:NAME_LENGTH])
            about += f"\nIts arguments: {clip(json.dumps(schema), ABOUT_CHARACTERS)}"
            schema = ANY_ARGUMENTS
        schema = {"type": "object"} | {key: value for key, value in schema.items() if key != "$schema"}
        hints = item.get("annotations")
        reads = isinstance(hints, dict) and hints.get("readOnlyHint") is True
        tools[name] = external_tool(
            Tool(name, about, schema),
            partial(_call, peer, own_name),
            is_read_only=reads,
            reaches_out=reaches_out and not reads,
        )
    _warn(peer, unenforced, has_nameless=len(items) < len(offer.tools))
    if offer.has_resources:
        for tool in _resource_tools(peer):
            tools.setdefault(tool.name, tool)
    return list(tools.values())


def _resource_tools(peer: Peer) -> list[ToolDefinition]:
    lister = Tool(
        f"{peer.name}__list_resources", "List the documents and data that this server has, by URI.", NO_PARAMETERS
    )
    reader = Tool(
        f"{peer.name}__read_resource", "Read one of this server's documents or data by its URI.", URI_PARAMETER
    )
    return [
        external_tool(lister, partial(_list, peer), is_read_only=True),
        external_tool(reader, partial(_read, peer), is_read_only=True),
    ]


def _warn(peer: Peer, unenforced: list[str], *, has_nameless: bool) -> None:
    faults = []
    if unenforced:
        faults.append(f"a schema that cannot be enforced, so any arguments are passed on: {', '.join(unenforced[:8])}")
    if has_nameless:
        faults.append("no name of their own, and are left out")
    if faults:
        peer.warn(f"has tools with {'; and tools with '.join(faults)}.")


def _is_usable(schema: Any) -> bool:
    return isinstance(schema, dict) and len(json.dumps(schema)) <= SCHEMA_CHARACTERS and is_sound(schema)


def text_of(part: Any) -> str:
    """Return a block of content or a resource as text."""
    part = getattr(part, "resource", part)
    if isinstance(text := getattr(part, "text", None), str):
        return text
    data = getattr(part, "data", None) or getattr(part, "blob", None)
    if data is not None:
        return f"[{part.mime_type or 'Binary data'} of about {len(data) * 3 // 4:,} bytes, which is not shown]"
    return f"[The resource {getattr(part, 'uri', '')}: {getattr(part, 'name', '')}]"


def result_text(texts: list[str], structured: Any) -> str:
    """Join a result's texts and its structured content, unless that only repeats them, as it does in most servers."""
    values = [_decoded(text) for text in texts]
    meanings = [structured]
    if isinstance(structured, dict) and len(structured) == 1:  # A plain value is sent as {"result": value}.
        meanings += structured.values()
    is_repeat = bool(texts) and any(each in (*texts, *values, texts, values) for each in meanings)
    if structured is not None and not is_repeat:
        texts = [*texts, json.dumps(structured, ensure_ascii=False)]
    return "\n".join(filter(None, texts))


def _decoded(text: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


async def _contents(context: ToolContext, parts: Iterable[Any]) -> tuple[list[str], tuple[Image, ...]]:
    """Return the text of each block of content or resource, and the images among them."""
    texts = []
    images = list[Image]()
    for block in parts:
        part = getattr(block, "resource", block)
        data = getattr(part, "data", None) or getattr(part, "blob", None)
        if data and str(part.mime_type).startswith("image/") and len(images) < MOST_IMAGES:
            try:
                images.append(await context.image(base64.b64decode(data)))
                texts.append(described(images[-1]))
            except (BadImage, ValueError) as error:  # The call has had its effect, so the rest of its result counts.
                texts.append(f"[An image cannot be shown. {getattr(error, 'cause', 'It is not base64.')}]")
        else:
            texts.append(text_of(part))
    return texts, tuple(images)


async def _call(peer: Peer, name: str, context: ToolContext, call: Call) -> ToolResult:
    arguments = dict(call.arguments)
    result = await peer.use(lambda connection: connection.call_tool(name, arguments))
    texts, images = await _contents(context, result.content)
    text = result_text(texts, result.structured_content)
    outcome = "The tool failed." if result.is_error else "The tool succeeded."
    return ToolResult(text or outcome, bool(result.is_error), images=images)


async def _list(peer: Peer, _: ToolContext, __: Call) -> str:
    items = [item for item in await peer.use(lambda connection: connection.resources()) if isinstance(item, dict)]
    lines = []
    for item in items:
        uri = item.get("uri") or item.get("uriTemplate")
        lines.append(f"{uri}  {item.get('description') or item.get('name', '')}")
    return "\n".join(lines) or "There are none."


async def _read(peer: Peer, context: ToolContext, call: Call) -> ToolResult:
    uri = call.arguments["uri"]
    result = await peer.use(lambda connection: connection.ask(lambda client: client.read_resource(uri)))
    texts, images = await _contents(context, result.contents)
    return ToolResult("\n".join(texts) or "It is empty.", images=images)
