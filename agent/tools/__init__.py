"""The agent's tools. Each is a typed function: its signature is the schema, its docstring the description."""

import errno
import inspect
import typing
from collections.abc import Awaitable, Callable

from inhouse.agent.clipping import clip
from inhouse.agent.tools import bash, edit, find, read, recall, remember, search, write
from inhouse.agent.tools.bench import Bench
from inhouse.agent.workspace import ToolError
from inhouse.hardware.errors import Problem
from inhouse.serving.chat import Call, Tool

Function = Callable[..., Awaitable[str]]
JSON_TYPES = {str: "string", int: "integer"}


def _schema(annotation: type) -> dict[str, object]:
    choices = typing.get_args(annotation)
    return {"type": "string", "enum": list(choices)} if choices else {"type": JSON_TYPES[annotation]}


def _describe(function: Function) -> Tool:
    _, *parameters = inspect.signature(function).parameters.values()
    schema = {
        "type": "object",
        "properties": {parameter.name: _schema(parameter.annotation) for parameter in parameters},
        "required": [parameter.name for parameter in parameters if parameter.default is parameter.empty],
        "additionalProperties": False,
    }
    return Tool(function.__name__, inspect.getdoc(function) or "", schema)


_ALL: tuple[Function, ...] = (read.read, search.search, edit.edit, write.write, bash.bash)
_EXTRA: tuple[Function, ...] = (find.find, recall.recall, remember.remember)
FUNCTIONS = {function.__name__: function for function in _ALL + _EXTRA}
TOOLS = tuple(map(_describe, _ALL))
EXTRA_TOOLS = {tool.name: tool for tool in map(_describe, _EXTRA)}
"""Offered only where the profile has them."""
WRITERS = ("edit", "write")


async def run(bench: Bench, call: Call) -> tuple[str, bool]:
    """A validated call's output, and whether it is an error."""
    try:
        await bench.guard.admit(call, bench.ask)
        output, failed = await FUNCTIONS[call.name](bench, **call.arguments), False
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):  # Only the user can mend that.
            raise Problem(f"The disk that holds {bench.workspace.root} is full.", "Free some space on it.") from error
        output, failed = f"{error.strerror}.", True
    except (ToolError, ValueError) as error:  # ValueError: a NUL or half a surrogate pair in an argument.
        output, failed = str(error), True
    # The margin is for the line that a tool adds to output that it has clipped itself.
    return clip(bench.guard.masked(output).encode(errors="replace").decode(), bench.result_characters + 200), failed
