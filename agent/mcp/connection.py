"""The one way to a server. A slow request is cancelled, a dead server is started again, and a failing one set aside."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any, Protocol, TypeVar

import anyio
from mcp import Client, MCPError
from mcp.client import Transport
from mcp.client.oauth import AuthorizationRequiredError
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.types import METHOD_NOT_FOUND, CallToolResult, Implementation
from pydantic import ValidationError

from inhouse.agent.mcp.offer import Declined, Failure, Offer
from inhouse.hardware.errors import Problem

T = TypeVar("T")
MOST_FAILURES = 3
"""How many failures in a row set a server aside."""
MAX_PAGES = 200
MAX_ITEMS = 2000
MAX_BYTES = 32 * 2**20
"""How much a server may send between two requests."""
MAX_LINES = 5000
LONGEST_WITH_PROGRESS = 3600
"""For how many seconds a call's progress extends its deadline."""
SIGN_OF_LIFE_SECONDS = 5
RESUBSCRIBE_SECONDS = 5

for _name in ("client", "mcp.client", "mcp.shared"):  # They would print a traceback for each fault that we report.
    logging.getLogger(_name).addHandler(logging.NullHandler())


class TransportListener(Protocol):
    """What a transport tells of its server. Each text completes a sentence that starts with its name."""

    error_output: str
    """The end of its standard error."""

    def end(self, why: str) -> None: ...

    def warn(self, text: str) -> None: ...


OpenTransport = Callable[[TransportListener], Transport]


class Cancelled(Failure):
    """A request took too long. Its server goes on running, and keeps its state."""


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.start()

    def start(self) -> None:
        self._start = time.monotonic()
        self._end = self._start + self.seconds

    @property
    def seconds_left(self) -> float:
        return self._end - time.monotonic()

    async def extend(self, progress: float, total: float | None, message: str | None) -> None:
        """Give the request its whole time again, since the server has reported progress."""
        now = time.monotonic()
        if now - self._start < LONGEST_WITH_PROGRESS:
            self._end = now + self.seconds


class ServerSession:
    """One run of a server. It has a task of its own, since a client must be closed by the task that opened it."""

    def __init__(self, open_transport: OpenTransport, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self.why = ""
        """Why it has ended, if it has."""
        self.error_output = ""
        self.has_changed = False
        self._was_slow = False
        """Whether its last request was cancelled."""
        self._client = asyncio.get_running_loop().create_future()
        self._pages: dict[str, dict[str, Any]] = {}
        self._scope = anyio.CancelScope()
        self._task = asyncio.create_task(self._run(open_transport))

    def warn(self, text: str) -> None:
        self._warn(text)

    def end(self, why: str) -> None:
        self.why = self.why or why
        self._scope.cancel()

    async def ended(self, why: str) -> Failure:
        """End the session, wait for that, and return the failure to report."""
        self.end(why)
        await asyncio.wait([self._task])
        if self.error_output:
            return Failure(f"{self.why}. It said: {self.error_output}")
        return Failure(f"{self.why}.")

    async def client(self, seconds: float) -> Client:
        await asyncio.wait([self._client, self._task], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if self.why or not self._client.done():
            raise await self.ended(f"did not start within {seconds:g} seconds")
        client: Client = self._client.result()
        return client

    async def answer(self, request: Awaitable[T], deadline: Deadline) -> T:
        """Return the server's answer. At the deadline, cancel the request, which the package tells the server.

        A server is ended only if it is too slow twice in a row, and then shows no sign of life.
        """
        task = asyncio.ensure_future(request)
        was_slow = self._was_slow
        deadline.start()
        try:
            while not (task.done() or self._task.done()) and (left := deadline.seconds_left) > 0:
                await asyncio.wait([task, self._task], timeout=left, return_when=asyncio.FIRST_COMPLETED)
            self._was_slow = not task.done()
            if task.done():
                return task.result()
        except SessionNotFoundError:
            self.end("has forgotten the session")
            raise
        except Exception as error:
            if isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError):
                raise Declined(error.message) from error
            raise await self.ended(_describe(error)) from error
        finally:
            task.cancel()
        await asyncio.wait([task])
        why = f"gave no answer within {deadline.seconds:g} seconds"
        if self.why or (was_slow and not await self._is_alive()):
            raise await self.ended(why)
        raise Cancelled(f"{why}, so the request was cancelled.")

    async def listed(self, client: Client, what: str) -> list[Any]:
        """Return the items of every page as they came, since the package refuses a whole list for one odd item."""
        method, key, fetch = {
            "tools": ("tools/list", "tools", client.list_tools),
            "prompts": ("prompts/list", "prompts", client.list_prompts),
            "resources": ("resources/list", "resources", client.list_resources),
            "templates": ("resources/templates/list", "resourceTemplates", client.list_resource_templates),
        }[what]
        items = list[Any]()
        cursor = None
        for _ in range(MAX_PAGES):
            try:
                with contextlib.suppress(ValidationError):
                    await fetch(cursor=cursor)
            except MCPError as error:
                if error.code == METHOD_NOT_FOUND:
                    return items
                raise
            page = self._pages.get(method, {})
            items += page[key] if isinstance(page.get(key), list) else ()
            if len(items) > MAX_ITEMS:
                break
            cursor = page.get("nextCursor")
            if not cursor or not isinstance(cursor, str):
                return items
        self.warn(f"lists more than {MAX_ITEMS:,} {what} or {MAX_PAGES} pages of them, and the rest is left out.")
        return items[:MAX_ITEMS]

    async def _is_alive(self) -> bool:
        """Say whether the server answers a quick request, be it with an error. The current protocol has no ping."""
        with anyio.move_on_after(SIGN_OF_LIFE_SECONDS) as waiting, contextlib.suppress(Exception):
            await self._client.result().session.list_tools()
        return not waiting.cancelled_caught

    async def _run(self, open_transport: OpenTransport) -> None:
        identity = Implementation(name="inhouse", version=version("inhouse"))
        try:
            with self._scope:
                client = Client(
                    open_transport(self),
                    client_info=identity,
                    validate_tool_results=False,
                    message_handler=self._notice,
                    middleware=[self._keep_page],
                )
                async with client:
                    self._client.set_result(client)
                    await self._subscribe(client)
                    await anyio.sleep_forever()
        except Exception as error:
            self.end(_describe(error))

    async def _subscribe(self, client: Client) -> None:
        """Follow the changes of the server's lists. Before protocol 2026-07-28, a server announces them unasked."""
        capabilities = client.server_capabilities
        tools = bool(capabilities.tools and capabilities.tools.list_changed)
        prompts = bool(capabilities.prompts and capabilities.prompts.list_changed)
        with contextlib.suppress(ListenNotSupportedError, MCPError):
            while tools or prompts:
                with contextlib.suppress(SubscriptionLost):
                    async with client.listen(tools_list_changed=tools, prompts_list_changed=prompts) as changes:
                        async for _ in changes:
                            self.has_changed = True
                self.has_changed = True  # A change between two subscriptions is never announced.
                await anyio.sleep(RESUBSCRIBE_SECONDS)

    async def _notice(self, message: object) -> None:
        self.has_changed |= getattr(message, "method", "").endswith(("tools/list_changed", "prompts/list_changed"))

    async def _keep_page(self, message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
        result = await send(message)
        if message.method.endswith("/list"):
            self._pages[message.method] = result
        return result


class Connection:
    """The server starts with the first request. No call is made twice, since it may have had its effect."""

    def __init__(
        self, open_transport: OpenTransport, start_seconds: float, call_seconds: float, warn: Callable[[str], None]
    ) -> None:
        self._open_transport = open_transport
        self._start_seconds = start_seconds
        self._call_seconds = call_seconds
        self._warn = warn
        self._session: ServerSession | None = None
        self._failures = 0
        self._last_failure = ""

    @property
    def has_changed(self) -> bool:
        """Whether it has announced another offer."""
        return bool(self._session and self._session.has_changed)

    async def offer(self) -> Offer:
        async def gather(session: ServerSession, client: Client) -> Offer:
            capabilities = client.server_capabilities
            tools = await session.listed(client, "tools") if capabilities.tools else []
            prompts = await session.listed(client, "prompts") if capabilities.prompts else []
            session.has_changed = False
            return Offer(tools, prompts, capabilities.resources is not None)

        return await self._ask(gather, Deadline(self._start_seconds))

    async def resources(self) -> list[Any]:
        async def gather(session: ServerSession, client: Client) -> list[Any]:
            return [*await session.listed(client, "templates"), *await session.listed(client, "resources")]

        return await self._ask(gather, Deadline(self._call_seconds))

    async def ask(self, request: Callable[[Client], Awaitable[T]]) -> T:
        """Make a request. Raise Failure, or Declined if the server is well and answers with an error."""
        return await self._ask(lambda _, client: request(client), Deadline(self._call_seconds))

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> CallToolResult:
        """Call a tool, whose reports of progress extend its deadline. Raise as `ask` does."""
        deadline = Deadline(self._call_seconds)
        return await self._ask(lambda _, client: client.call_tool(name, arguments, None, deadline.extend), deadline)

    async def stop(self) -> None:
        if self._session:
            await self._session.ended("was stopped")

    async def _ask(self, request: Callable[[ServerSession, Client], Awaitable[T]], deadline: Deadline) -> T:
        while self._failures < MOST_FAILURES:
            session = self._session
            if session and session.why:
                await session.ended("")
            if not self._session or (self._session is session and session.why):
                self._session = ServerSession(self._open_transport, self._warn)
            session = self._session
            try:
                answer = await session.answer(request(session, await session.client(self._start_seconds)), deadline)
            except Cancelled:
                raise
            except SessionNotFoundError:  # It has been restarted, and has not acted on this.
                self._failures += 1
                self._last_failure = f"{session.why}."
            except Failure as failure:
                self._failures += 1
                self._last_failure = str(failure)
                raise
            else:
                self._failures = 0
                return answer
        raise Failure(f"is set aside, having failed {MOST_FAILURES} times in a row. Last, it {self._last_failure}")


def _describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, AuthorizationRequiredError):
        return "wants you to sign in"
    if isinstance(error, ValidationError):
        return "gave an answer that is not of the protocol"
    text = f"{error.cause} {error.remedy}" if isinstance(error, Problem) else str(error) or type(error).__name__
    return f"failed: {' '.join(text.split())[:400].rstrip('.')}"
