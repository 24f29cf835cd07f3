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

from inhouse.agent.events import Event, Nested, ToolFinished
from inhouse.agent.permissions.effects import RUNS_SHELL, Effects
from inhouse.agent.run.executor import ToolExecutor
from inhouse.agent.run.state import run_of
from inhouse.agent.sandbox import Result, Sandbox
from inhouse.agent.sandbox.capture import Capture
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.tools.definition import ToolDefinition
from inhouse.agent.tools.outputs import KEPT_CHARACTERS
from inhouse.agent.workspace.files import MAX_FILE_BYTES, ToolError
from inhouse.serving.chat import Call, Tool

SCHEMA = Tool(
    "script",
    "Run Python in which your tools are functions that return text or raise ToolError. "
    "Only what it prints comes back: use it for many calls, or to filter long results.",
    {
        "type": "object",
        "properties": {"code": {"type": "string", "description": "The program."}},
        "required": ["code"],
        "additionalProperties": False,
    },
)


async def _script(context: ToolContext, call: Call) -> str:
    code = call.arguments["code"]
    as_command = Call("bash", {"command": shlex.join(["python3", "-c", code])}, call.id)
    await context.guard.admit(as_command, RUNS_SHELL, context.ask)  # The rules for commands must allow it too.
    outer = run_of(context).executor

    def record(event: Event) -> None:
        if isinstance(event, ToolFinished):
            event = replace(event, output=context.shown(event.output))
        outer.record(Nested(call.id, SCHEMA.name, event))

    tools = {name: tool for name, tool in outer.tools.items() if tool.in_scripts}
    # The script gets whole results. What it reads, the model has not seen.
    own_context = replace(context, result_characters=KEPT_CHARACTERS, seen={}, plain_results=True)
    executor = replace(outer, tools=tools, context=own_context, record=record)
    try:
        ended, hook_notes = await _serve(code, executor)
    finally:
        outer.halt = outer.halt or executor.halt
    output = "\n".join([ended.output.rstrip() or "The script printed nothing.", *hook_notes])
    if ended.status is None:
        reason = executor.halt or f"Stopped after {context.command_seconds:g} seconds."
        raise ToolError(f"{reason}\n{output}")
    if ended.status:
        raise ToolError(f"Exit status {ended.status}.\n{output}")
    return output


script = ToolDefinition(SCHEMA, Effects(runs_code=True, calls_tools=True), _script, in_scripts=False, comes_with="bash")


async def _serve(code: str, executor: ToolExecutor) -> tuple[Result, list[str]]:
    """Run the code, and answer its calls. Return how it ended and what hooks said. Only its own time is limited."""
    parameters = {name: list(tool.schema.parameters.get("properties", ())) for name, tool in executor.tools.items()}
    message: object = {"code": code, "tools": parameters}
    seconds_left = executor.context.command_seconds
    hook_notes = list[str]()
    async with _started(executor.context.sandbox) as (capture, requests, results):
        try:
            while not executor.halt:
                results.write(json.dumps(message).encode() + b"\n")
                since = time.monotonic()
                line = await asyncio.wait_for(requests.readline(), seconds_left)
                if not line:
                    break
                seconds_left -= time.monotonic() - since
                result, note = await executor.execute_nested(_call_in(line))
                message = (result.output, result.error)
                if note and note not in hook_notes:
                    hook_notes.append(note)
            results.close()
            return await capture.finish(0 if executor.halt else seconds_left), hook_notes
        except TimeoutError:
            return await capture.finish(0), hook_notes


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
    """Start the script's runner, and yield its output, the stream of its calls and the pipe for their results."""
    python = "python3"
    if sandbox.tier.has_host_programs:  # The system's own Python starts soonest.
        python = shutil.which("python3", path=os.defpath) or python
    source = Path(__file__).with_name("script_runner.py").read_text(encoding="utf-8")
    running = sandbox.start([python, "-I", "-B", "-u", "-X", "utf8", "-c", source])
    loop = asyncio.get_running_loop()
    capture = Capture(running, KEPT_CHARACTERS, sandbox.workspace.masks)
    requests = asyncio.StreamReader(MAX_FILE_BYTES)
    with contextlib.ExitStack() as stack:
        stack.callback(capture.stop)
        incoming, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(requests), running.process.stderr
        )
        stack.callback(incoming.close)
        results, _ = await loop.connect_write_pipe(asyncio.Protocol, running.process.stdin)
        stack.callback(results.close)
        yield capture, requests, results
