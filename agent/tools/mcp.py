"""A server's tools and resources as plugins, and its answers as text."""

import hashlib
import json
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from inhouse.agent.mcp.offer import Offer
from inhouse.agent.text.clipping import clip
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import Plugin
from inhouse.agent.workspace.files import ToolError
from inhouse.serving.chat import Tool
from inhouse.serving.grammar.schema.tools import ANY_ARGUMENTS, is_sound

if TYPE_CHECKING:
    from inhouse.agent.mcp.connection import Connection

T = TypeVar("T")
NAME_LENGTH, ABOUT_CHARACTERS, SCHEMA_CHARACTERS = 64, 4000, 16000
NOTHING, URI = {"type": "object", "properties": {}}, {"properties": {"uri": {"type": "string"}}, "required": ["uri"]}


class Peer(Protocol):
    name: str

    async def use(self, work: Callable[["Connection"], Awaitable[T]]) -> T:
        """Raises ToolError."""

    def warn(self, text: str) -> None: ...


def plain(name: str) -> str:
    """In the characters that every dialect and API takes in a tool's name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def named(items: Iterable[Any]) -> dict[str, dict[str, Any]]:
    return {item["name"]: item for item in items if isinstance(item, dict) and isinstance(item.get("name"), str)}


def plugins(peer: Peer, offer: Offer, *, reaches_out: bool) -> list[Plugin]:
    made, odd, items = dict[str, Plugin](), list[str](), named(offer.tools)
    for own, item in items.items():
        name, hints = f"{peer.name}__{plain(own)}", item.get("annotations")
        if len(name) > NAME_LENGTH or name in made:
            name = f"{name[: NAME_LENGTH - 7]}_{hashlib.sha256(own.encode()).hexdigest()[:6]}"
        about = clip(str(item.get("description") or item.get("title") or "").strip(), ABOUT_CHARACTERS)
        if not _is_usable(schema := item.get("inputSchema") or NOTHING):
            odd.append(own[:NAME_LENGTH])
            about, schema = f"{about}\nIts arguments: {clip(json.dumps(schema), ABOUT_CHARACTERS)}", ANY_ARGUMENTS
        schema = {"type": "object"} | {key: value for key, value in schema.items() if key != "$schema"}
        reads = isinstance(hints, dict) and hints.get("readOnlyHint") is True
        tool = Tool(name, about, schema)
        made[name] = Plugin(tool, partial(_call, peer, own), reads_only=reads, reaches_out=reaches_out and not reads)
    faults = [f"a schema that cannot be enforced, so any arguments are passed on: {', '.join(odd[:8])}"] * bool(odd)
    faults += ["no name of their own, and are left out"] * (len(items) < len(offer.tools))
    if faults:
        peer.warn(f"has tools with {'; and tools with '.join(faults)}.")
    for end, about, schema, run in [
        ("list_resources", "List the documents and data that this server has, by URI.", NOTHING, _list),
        ("read_resource", "Read one of this server's documents or data by its URI.", NOTHING | URI, _read),
    ] * offer.has_resources:
        name = f"{peer.name}__{end}"
        made.setdefault(name, Plugin(Tool(name, about, schema), partial(run, peer), reads_only=True))
    return list(made.values())


def _is_usable(schema: Any) -> bool:
    return isinstance(schema, dict) and len(json.dumps(schema)) <= SCHEMA_CHARACTERS and is_sound(schema)


def text_of(part: Any) -> str:
    """Of a block of content or a resource. Models here read only text."""
    part = getattr(part, "resource", part)
    if isinstance(text := getattr(part, "text", None), str):
        return text
    if (data := getattr(part, "data", None) or getattr(part, "blob", None)) is not None:
        return f"[{part.mime_type or 'Binary data'} of about {len(data) * 3 // 4:,} bytes, which is not shown]"
    return f"[The resource {getattr(part, 'uri', '')}: {getattr(part, 'name', '')}]"


async def _call(peer: Peer, name: str, _: ToolContext, arguments: Mapping[str, Any]) -> str:
    result = await peer.use(lambda connection: connection.ask(lambda client: client.call_tool(name, dict(arguments))))
    text = "\n".join(map(text_of, result.content))
    if not text and result.structured_content is not None:
        text = json.dumps(result.structured_content, ensure_ascii=False)
    if result.is_error:
        raise ToolError(text or "The tool failed.")
    return text or "The tool succeeded."


async def _list(peer: Peer, _: ToolContext, __: Mapping[str, Any]) -> str:
    items = [item for item in await peer.use(lambda connection: connection.resources()) if isinstance(item, dict)]
    lines = (f"{i.get('uri') or i.get('uriTemplate')}  {i.get('description') or i.get('name', '')}" for i in items)
    return "\n".join(lines) or "There are none."


async def _read(peer: Peer, _: ToolContext, arguments: Mapping[str, Any]) -> str:
    result = await peer.use(lambda connection: connection.ask(lambda client: client.read_resource(arguments["uri"])))
    return "\n".join(map(text_of, result.contents)) or "It is empty."
