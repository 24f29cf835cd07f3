"""A chat model behind someone else's OpenAI-compatible server. Its calls can only be validated, not constrained."""

import contextlib
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from dataclasses import replace

import httpx2

from inhouse.hardware.errors import Problem, UsageProblem
from inhouse.models import offline
from inhouse.serving.chat import Call, ContextFull, Delta, Message, Reply, Request, Usage
from inhouse.serving.generation.validation import validated
from inhouse.serving.wire import Json, message_json, server_events, tool_json

OVERFLOW = re.compile(r"context[ _](length|size|window)", re.IGNORECASE)
JSON = {"Content-Type": "application/json"}
CHECK_THE_URL = "Check that the server is running, and that --endpoint is its base URL, which usually ends in /v1."


@contextlib.asynccontextmanager
async def connect(url: str, key: str, name: str | None) -> AsyncIterator["EndpointModel"]:
    """Yield the model `name` of the server at `url`, or without a name the first one that it lists."""
    base = _base_url(url)
    if not (key.isascii() and key.isprintable()) or key != key.strip():
        raise UsageProblem("The endpoint's key holds a character that HTTP cannot carry.", "Set INHOUSE_ENDPOINT_KEY.")
    async with offline.http_client(
        base,
        "the endpoint",
        base_url=base,
        headers={"Authorization": f"Bearer {key}"} if key else {},
        timeout=httpx2.Timeout(None, connect=15),
    ) as client:
        with _explained(client):
            if name is None:
                response = await client.get("models", timeout=30)
                await _raise_for_status(response)
                listed = response.json()["data"]
                if not listed:
                    raise _refusal(response, "it has no models")
                name = str(listed[0]["id"])
        yield EndpointModel(client, name)


class EndpointModel:
    constrained = False
    context = None

    def __init__(self, client: httpx2.AsyncClient, name: str) -> None:
        self._client = client
        self.name = name

    async def reply(self, request: Request) -> AsyncGenerator[Delta | Reply]:
        text = reasoning = finish = ""
        calls: list[Json] = []
        usage: Json = {}
        events = 0
        # A task or a file's name may hold bytes that are not text.
        body = json.dumps(self._body(request), ensure_ascii=False).encode(errors="replace")
        with _explained(self._client):
            async with self._client.stream("POST", "chat/completions", content=body, headers=JSON) as response:
                async for event in _events(response):
                    if event.get("error"):
                        raise _refusal(response, json.dumps(event["error"])[:300])
                    usage = event.get("usage") or usage
                    for choice in event.get("choices") or ():
                        finish = choice.get("finish_reason") or finish
                        delta = choice.get("delta") or choice.get("message") or {}
                        if piece := delta.get("reasoning_content") or delta.get("reasoning"):
                            reasoning += piece
                            yield Delta(piece, thinking=True)
                        if piece := delta.get("content"):
                            text += piece
                            yield Delta(piece)
                        _gather(delta.get("tool_calls") or [], calls)
                    # Each event counts as a token: servers disagree on the name and the meaning of their limit.
                    events += 1
                    if events > request.max_tokens and not finish:
                        finish = "length"
                        break
            if not finish:
                raise httpx2.ReadError("the reply ended early")
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
            counts = Usage(cached, (usage.get("prompt_tokens") or 0) - cached, usage.get("completion_tokens") or events)

        def read_calls() -> list[Call]:
            if not calls and text.lstrip().startswith("<tool_call>"):
                raise ValueError("it came as plain text, which the server did not recognise as a call.")
            return [_call(parts) for parts in calls]

        message = Message("assistant", text.strip(), reasoning=reasoning.strip())
        yield validated(request, message, read_calls, counts, cut_off=finish == "length")

    def _body(self, request: Request) -> Json:
        messages = [replace(message, reasoning="") for message in request.messages]  # Some servers refuse the field.
        body: Json = {
            "model": self.name,
            "messages": [message_json(message, arguments_as_text=True) for message in messages],
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if request.tools:
            shown = {tool.name for tool in request.tools}  # A server lets a model call only what it is sent.
            tools = (*request.tools, *(tool for tool in request.callable if tool.name not in shown))
            body["tools"] = [tool_json(tool) for tool in tools]
            if request.must_call:
                body["tool_choice"] = "required"
            else:
                body["tool_choice"] = "auto" if request.callable else "none"
        if request.schema is not None:
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "answer", "schema": request.schema},
            }
        return body


def _gather(fragments: list[Json], calls: list[Json]) -> None:
    """Add a stream's fragments of tool calls to `calls`.

    Some servers give no index, and some give every call the same one. Then only a name and an id start a new call.
    """
    for fragment in fragments:
        function = fragment.get("function") or {}
        index = fragment.get("index")
        name = function.get("name")
        call_id = fragment.get("id")
        arguments = function.get("arguments")
        parts = next((parts for parts in reversed(calls) if parts["index"] == index), None)
        has_new_id = parts is not None and call_id != parts["id"]
        may_be_another = has_new_id if call_id else index is None
        if parts is None or (name and parts["name"] and may_be_another):
            parts = {"index": index, "id": "", "name": "", "arguments": ""}
            calls.append(parts)
        parts["id"] = call_id or parts["id"]
        parts["name"] = name or parts["name"]
        parts["arguments"] += json.dumps(arguments) if isinstance(arguments, dict) else arguments or ""


def _call(parts: Json) -> Call:
    call = Call(parts["name"], json.loads(parts["arguments"] or "{}"))
    return replace(call, id=parts["id"] or call.id)


async def _events(response: httpx2.Response) -> AsyncIterator[Json]:
    await _raise_for_status(response)
    if "json" in response.headers.get("content-type", ""):  # A server that does not stream.
        yield json.loads(await response.aread())
        return
    async for event in server_events(response):
        yield event


async def _raise_for_status(response: httpx2.Response) -> None:
    if not response.is_success:
        await response.aread()
        raise _refusal(response, f"HTTP {response.status_code} {response.text.strip()[:300]}")


def _refusal(response: httpx2.Response, reason: str) -> Exception:
    url = response.url.copy_with(userinfo=b"")
    if OVERFLOW.search(reason):
        return ContextFull(f"{url} answered: {reason}")
    if response.status_code in (401, 403):  # The body is left out: servers quote the key in it.
        return Problem(f"{url} wants a valid key (HTTP {response.status_code}).", "Put it in INHOUSE_ENDPOINT_KEY.")
    return Problem(f"{url} answered: {reason}", f"{CHECK_THE_URL} Name its model with --model.")


@contextlib.contextmanager
def _explained(client: httpx2.AsyncClient) -> Iterator[None]:
    """Turn a failed connection or a malformed answer into a Problem."""
    url = client.base_url.copy_with(userinfo=b"")
    try:
        yield
    except httpx2.HTTPError as error:
        raise Problem(f"No answer from {url}: {str(error) or type(error).__name__}.", CHECK_THE_URL) from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Problem(f"{url} did not answer as an OpenAI-compatible server does.", CHECK_THE_URL) from error


def _base_url(url: str) -> httpx2.URL:
    with contextlib.suppress(httpx2.InvalidURL):
        base = httpx2.URL(url.rstrip("/").removesuffix("/chat/completions"))
        if base.scheme in ("http", "https") and base.host and (base.port or 0) < 2**16:
            return base.copy_with(path="/v1") if base.path == "/" else base
    raise UsageProblem(f"{url!r} is not an HTTP address.", "Write it like: --endpoint http://localhost:8000/v1")
