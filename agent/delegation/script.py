"""Code mode: one Python script in the sandbox calls the tools as functions. Only what it prints comes back."""

import asyncio
import contextlib
import json
import os
import shlex
import shutil
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from pathlib import Path

from inhouse.agent import tools
from inhouse.agent.events import Event, Nested, ToolFinished
from inhouse.agent.extensions.loaded import ParentRun
from inhouse.agent.sandbox import Sandbox
from inhouse.agent.sandbox.capture import Capture
from inhouse.agent.tools.outputs import KEPT_CHARACTERS
from inhouse.agent.workspace.files import MAX_FILE_BYTES, ToolError
from inhouse.serving.chat import Call, Tool

TOOL = Tool(
    "script",
    "Run Python in which your tools are functions that return text or raise ToolError. "
    "Only what it prints comes back: use it for many calls, or to filter long results.",
    {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"], "additionalProperties": False},
)
NOT_IN_A_SCRIPT = {"script", "task", "todo", "replan"}


async def script(outer: ParentRun, call: Call) -> ToolFinished:
    """It is a command too, so the rules for commands must allow it."""
    bench, code = outer.caller.bench, call.arguments["code"]
    if why := await tools.refusal(bench, Call("bash", {"command": shlex.join(["python3", "-c", code])}, call.id)):
        return ToolFinished(call, why, True)
    return ToolFinished(call, *await tools.outcome(bench, _run(outer, call)))


async def _run(outer: ParentRun, call: Call) -> str:
    caller, bench = outer.caller, outer.caller.bench

    def record(event: Event) -> None:
        event = replace(event, output=bench.shown(event.output)) if isinstance(event, ToolFinished) else event
        caller.record(Nested(call.id, TOOL.name, event))

    # The script gets whole results. What it reads, the model has not seen.
    wide = replace(bench, result_characters=KEPT_CHARACTERS, seen={})
    usable = {name: tool for name, tool in caller.offered.items() if name not in NOT_IN_A_SCRIPT}
    inner, notes = replace(caller, bench=wide, record=record, offered=usable), list[str]()
    parameters = {name: list(tool.parameters.get("properties", ())) for name, tool in usable.items()}
    async with _started(bench.sandbox) as (capture, requests, results):
        left = bench.command_seconds
        reply: object = {"code": call.arguments["code"], "tools": parameters}
        try:
            while not inner.halt:
                results.write(json.dumps(reply).encode() + b"\n")
                since = time.monotonic()
                if not (line := await asyncio.wait_for(requests.readline(), left)):
                    break
                left -= time.monotonic() - since
                result, context = await inner.run_one(_call_in(line))
                reply, notes = (result.output, result.error), notes + [context] * bool(context and context not in notes)
            results.close()
            ended = await capture.finish(0 if inner.halt else left)
        except TimeoutError:
            ended = await capture.finish(0)
        finally:
            caller.halt = caller.halt or inner.halt
    output = "\n".join([ended.output.rstrip() or "The script printed nothing.", *notes])
    if ended.status is None:
        raise ToolError(f"{inner.halt or f'Stopped after {bench.command_seconds:g} seconds.'}\n{output}")
    if ended.status:
        raise ToolError(f"Exit status {ended.status}.\n{output}")
    return output


def _call_in(line: bytes) -> Call:
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(line):
            case {"name": str(name), "arguments": Mapping() as arguments}:
                return Call(name, arguments)
    raise ToolError(f"The script could not run. It needs python3 in the sandbox: {line[:300].decode(errors='replace')}")


@contextlib.asynccontextmanager
async def _started(
    sandbox: Sandbox,
) -> AsyncIterator[tuple[Capture, asyncio.StreamReader, asyncio.WriteTransport]]:
    """The system's own Python starts soonest, and is in every tier's view but a container's."""
    python = (sandbox.tier.has_host_programs and shutil.which("python3", path=os.defpath)) or "python3"
    source = Path(__file__).with_name("script_runner.py").read_text(encoding="utf-8")
    running, loop = sandbox.start([python, "-I", "-B", "-u", "-X", "utf8", "-c", source]), asyncio.get_running_loop()
    capture, requests = Capture(running, KEPT_CHARACTERS, sandbox.workspace.masks), asyncio.StreamReader(MAX_FILE_BYTES)
    with contextlib.ExitStack() as stack:
        stack.callback(capture.stop)
        incoming, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(requests), running.process.stderr
        )
        stack.callback(incoming.close)
        results, _ = await loop.connect_write_pipe(asyncio.Protocol, running.process.stdin)
        stack.callback(results.close)
        yield capture, requests, results
