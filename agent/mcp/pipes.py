"""The stdio transport, over a process that inhouse owns. The package's own can neither sandbox nor limit one."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable
from typing import IO, Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCRequest, jsonrpc_message_adapter

from inhouse.agent.mcp.connection import MAX_BYTES, MAX_LINES, TransportListener
from inhouse.agent.sandbox.running import Running

ERROR_TAIL_BYTES = 500
EXIT_SECONDS = 1
PROGRESS = b"notifications/progress"
"""A long call may report its progress any number of times."""
FLOODED = f"was stopped for sending more than {MAX_BYTES // 2**20} MiB or {MAX_LINES:,} lines unasked or at once"


@contextlib.asynccontextmanager
async def transport(start: Callable[[], Running], listener: TransportListener) -> AsyncIterator[Any]:
    async with contextlib.AsyncExitStack() as stack:
        with anyio.CancelScope(shield=True):
            running = start()
            stack.callback(running.stop)
            pipes = Pipes(running, listener)
            process = running.process
            stdin, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, process.stdin)
            out = await _reader(process.stdout, stack)
            err = await _reader(process.stderr, stack)
        arrived, arrivals = anyio.create_memory_object_stream[SessionMessage]()
        send, to_send = anyio.create_memory_object_stream[SessionMessage]()
        for stream in (arrived, arrivals, send, to_send):
            stack.callback(stream.close)
        reading_errors = asyncio.create_task(pipes.read_errors(err))
        tasks = [asyncio.create_task(pipes.read(out, arrived)), asyncio.create_task(pipes.write(to_send, stdin))]
        try:
            yield arrivals, send
        finally:
            with anyio.CancelScope(shield=True):
                for task in tasks:
                    task.cancel()
                if not stdin.is_closing():
                    stdin.abort()  # The end of its input asks a server to exit.
                await asyncio.to_thread(running.wait, EXIT_SECONDS)
                await asyncio.to_thread(running.stop)
                await asyncio.wait([reading_errors], timeout=EXIT_SECONDS)
                reading_errors.cancel()
                await asyncio.gather(reading_errors, *tasks, return_exceptions=True)


class Pipes:
    def __init__(self, running: Running, listener: TransportListener) -> None:
        self._running = running
        self._listener = listener
        self._bytes = 0
        self._lines = 0

    async def write(self, messages: MemoryObjectReceiveStream[SessionMessage], stdin: asyncio.WriteTransport) -> None:
        async for each in messages:
            if isinstance(each.message, JSONRPCRequest):
                self._bytes = self._lines = 0
            fields = each.message.model_dump(mode="json", by_alias=True, exclude_unset=True)
            stdin.write(json.dumps(fields).encode() + b"\n")

    async def read(self, out: asyncio.StreamReader, arrived: MemoryObjectSendStream[SessionMessage]) -> None:
        with contextlib.suppress(ValueError):  # A line is over the reader's limit.
            while self._admits(line := await out.readline(), lines=0 if PROGRESS in line else 1):
                if not line:
                    return self._listener.end(await self._exit())
                if message := _parsed(line):
                    await arrived.send(message)
                elif junk := line[:80].decode(errors="replace").strip():
                    self._listener.warn(f"prints lines that are not of the protocol, which are ignored: {junk!r}")
        return self._listener.end(FLOODED)

    async def read_errors(self, err: asyncio.StreamReader) -> None:
        tail = b""
        while data := await err.read(2**16):
            tail = (tail + data)[-ERROR_TAIL_BYTES:]
            self._listener.error_output = " ".join(tail.decode(errors="replace").split())
            if not self._admits(data, lines=0):
                return self._listener.end(FLOODED)
        return None

    def _admits(self, data: bytes, lines: int) -> bool:
        """Count what the server has sent, and say whether it is still within the limits."""
        self._bytes += len(data)
        self._lines += lines
        return self._bytes <= MAX_BYTES and self._lines <= MAX_LINES

    async def _exit(self) -> str:
        status = await asyncio.to_thread(self._running.wait, 10 * EXIT_SECONDS)
        if self._running.exceeded:
            return f"was stopped at the sandbox's limit of {self._running.exceeded}"
        return "closed its output" if status is None else f"exited with status {status}"


async def _reader(pipe: IO[bytes] | None, stack: contextlib.AsyncExitStack) -> asyncio.StreamReader:
    reader = asyncio.StreamReader(MAX_BYTES)
    source, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
    stack.callback(source.close)
    return reader


def _parsed(line: bytes) -> SessionMessage | None:
    """Parse a line with json first, which accepts the half surrogate pair that JavaScript leaves in a cut text."""
    with contextlib.suppress(ValueError, RecursionError):
        text = json.dumps(json.loads(line.decode("utf-8-sig", "replace")), ensure_ascii=False)
        return SessionMessage(jsonrpc_message_adapter.validate_json(text.encode(errors="replace"), by_name=False))
    return None
