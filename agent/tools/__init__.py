"""The agent's tools. Each is a typed function: its signature is the schema, its docstring the description."""

import errno
import inspect
import typing
from collections.abc import Awaitable, Callable, Collection

from inhouse.agent.tools import ask, bash, edit, find, read, recall, remember, replan, search, todo, write
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.workspace.files import ToolError
from inhouse.hardware.errors import Problem
from inhouse.models.profile import Extra
from inhouse.serving.chat import Call, Tool

Function = Callable[..., Awaitable[str]]
JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}


def _schema(annotation: type) -> dict[str, object]:
    choices = typing.get_args(annotation)
    return {"type": "string", "enum": list(choices)} if choices else {"type": JSON_TYPES[annotation]}


def _describe(function: Function, without: Collection[str] = ()) -> Tool:
    """A tool that is shown without some parameters has only the first paragraph of its description."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name not in without][1:]
    schema = {
        "type": "object",
        "properties": {parameter.name: _schema(parameter.annotation) for parameter in parameters},
        "required": [parameter.name for parameter in parameters if parameter.default is parameter.empty],
        "additionalProperties": False,
    }
    about = inspect.getdoc(function) or ""
    return Tool(function.__name__, about.split("\n\n")[0] if without else about, schema)


_BASIC: tuple[Function, ...] = (read.read, search.search, edit.edit, write.write, bash.bash)
_EXTRA: dict[Extra, tuple[Function, ...]] = {
    Extra.OPERATIONS: (bash.poll,),
    Extra.TODO: (todo.todo,),
    Extra.ASK: (ask.ask,),
    Extra.MEMORY_TOOLS: (recall.recall, remember.remember),
    Extra.FIND: (find.find,),
}
FUNCTIONS = {function.__name__: function for group in (_BASIC, *_EXTRA.values(), [replan.replan]) for function in group}
WRITERS, READERS = ("edit", "write"), ("read", "search", "find", "recall")
TASK = "task"
"""It starts a sub-agent, whose changes are steps of their own, and which can be kept to reading."""
WAITERS = ("poll",)
"""Calling one again is no loop."""


def offered(extras: Collection[Extra], *, plans: bool = False) -> tuple[Tool, ...]:
    hidden = {} if Extra.OPERATIONS in extras else {"bash": ("outside", "background")}
    more = [function for extra, functions in _EXTRA.items() if extra in extras for function in functions]
    return tuple(_describe(each, hidden.get(each.__name__, ())) for each in (*_BASIC, *more, *[replan.replan] * plans))


TOOLS = offered(())


def is_reader(bench: ToolContext, name: str) -> bool:
    return name in READERS or (name in bench.plugins and bench.plugins[name].reads_only)


def is_harmless(bench: ToolContext, name: str) -> bool:
    """Whether it may be called before a plan is approved."""
    return is_reader(bench, name) or (name in ("todo", "ask", TASK) and name not in bench.plugins)


async def refusal(bench: ToolContext, call: Call) -> str:
    """Why a validated call may not run, if it may not. This can wait for the user."""
    output, refused = await outcome(bench, bench.guard.admit(call, bench.ask, bench.plugins.get(call.name)))
    return output if refused else ""


async def perform(bench: ToolContext, call: Call) -> tuple[str, bool]:
    """An admitted call's output, and whether it is an error."""
    if call.name == "bash" or call.name in bench.plugins:
        call = bench.guard.real(call)
    if plugin := bench.plugins.get(call.name):
        return await outcome(bench, plugin.run(bench, call.arguments))
    return await outcome(bench, FUNCTIONS[call.name](bench, **call.arguments))


async def outcome(bench: ToolContext, work: Awaitable[str | None]) -> tuple[str, bool]:
    try:
        output, failed = await work or "", False
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):  # Only the user can mend that.
            raise Problem(f"The disk that holds {bench.workspace.root} is full.", "Free some space on it.") from error
        output, failed = f"{error.strerror}.", True
    except (ToolError, ValueError) as error:  # ValueError: a NUL or half a surrogate pair in an argument.
        output, failed = str(error), True
    return bench.shown(output), failed
