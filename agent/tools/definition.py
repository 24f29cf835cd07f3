"""The one kind of tool. Built-in, MCP, SDK and delegating tools are all defined, judged and run in the same way."""

import errno
import inspect
import typing
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from inhouse.agent.permissions.effects import Effects
from inhouse.agent.tools.context import ToolContext
from inhouse.agent.workspace.files import ScratchFiles, ToolError
from inhouse.hardware.errors import Problem
from inhouse.models.profile import Extra
from inhouse.serving.chat import Call, Image, Tool
from inhouse.serving.images import BadImage

FILE_TOOLS = ("read", "search", "glob", "edit", "write")
IN_SCRATCH = "[This is the sandbox's own /tmp, not the user's.]"


@dataclass(frozen=True)
class BuiltInSchema(Tool):
    """The schema of a tool of our own. Shapes and habits of other agents apply to it, and not to a user's namesake."""

    unlisted: Collection[str] = ()
    """The parameters that the model is not shown. They serve a shape, or the habits of some models."""


@dataclass(frozen=True)
class ToolResult:
    output: str
    failed: bool = False
    changed: tuple[str, ...] = ()
    """The files that the tool changed in steps of its own, as a sub-agent's merge does."""
    images: tuple[Image, ...] = ()
    """What the model is shown with the output. `ToolContext.image` makes one of a picture's bytes."""


Handler = Callable[[ToolContext, Call], Awaitable[str | ToolResult]]
"""It gets a call that fits the schema, and raises ToolError for what the model should be told."""


@dataclass(frozen=True)
class ToolDefinition:
    schema: Tool
    effects: Effects
    handler: Handler
    parallel_group: str | None = None
    """Neighbouring calls of one group run side by side. A tool without a group runs alone."""
    needs_approved_plan: bool = False
    """Whether it is withheld while the model plans, although it changes nothing."""
    is_repeatable: bool = False
    """Whether making the same call again is normal, and so no sign that the model is stuck."""
    is_deferrable: bool = False
    """Whether its schema may be left out of the prompt until the model loads it."""
    in_scripts: bool = True
    in_subagents: bool = True
    comes_with: str | None = None
    """The tool whose name gives a sub-agent this one too."""
    extra: Extra | None = None
    """The extra that a profile needs in order to be offered this built-in tool."""
    operations_parameters: Collection[str] = ()
    """The parameters that only a profile with the extra `operations` is shown."""

    @property
    def name(self) -> str:
        return self.schema.name

    @property
    def is_harmless(self) -> bool:
        """Whether it may be called before a plan is approved."""
        return self.effects.is_read_only and not self.needs_approved_plan

    async def refusal(self, context: ToolContext, call: Call) -> str:
        """Return why the rules or the user do not let the call run, or an empty string if they do."""
        workspace = self._context_for(context, call).workspace
        return await refusal_from(context, context.guard.admit(call, self.effects, context.ask, workspace))

    async def run(self, context: ToolContext, call: Call) -> ToolResult:
        """Carry out a call that has been admitted."""
        context = self._context_for(context, call)

        async def work() -> str | ToolResult:
            return await self.handler(context, context.guard.unmasked(call, self.effects))

        result = await _result_of(context, work())
        if isinstance(context.elsewhere, ScratchFiles) and (result.failed or self.effects.writes_path):
            return replace(result, output=f"{result.output}\n{IN_SCRATCH}")
        return result

    def _context_for(self, context: ToolContext, call: Call) -> ToolContext:
        if not (self.effects.opens_path and self.name in FILE_TOOLS):
            return context
        return context.for_file(call.arguments.get("path"), writing=self.effects.writes_path)


def tool(
    effects: Effects, unlisted: Collection[str] = (), **options: typing.Any
) -> Callable[[Callable[..., Awaitable[str | ToolResult]]], ToolDefinition]:
    """Make a tool of a typed function: its signature is the schema, and its docstring the description.

    The function's first parameter is the ToolContext. Each other is described as in `Annotated[int, "How many."]`.
    `options` are further fields of ToolDefinition.
    """

    def define(function: Callable[..., Awaitable[str | ToolResult]]) -> ToolDefinition:
        async def handler(context: ToolContext, call: Call) -> str | ToolResult:
            return await function(context, **call.arguments)

        return ToolDefinition(_schema_of(function, unlisted), effects, handler, **options)

    return define


def external_tool(
    schema: Tool, handler: Handler, *, is_read_only: bool = False, reaches_out: bool = False
) -> ToolDefinition:
    """Make a tool that an MCP server or the SDK's user carries out."""
    effects = Effects(is_read_only=is_read_only, is_external=True, reaches_out=reaches_out)
    return ToolDefinition(
        schema, effects, handler, parallel_group="reads" if is_read_only else None, is_deferrable=True
    )


async def refusal_from(context: ToolContext, decision: Awaitable[None]) -> str:
    """Return the message with which `decision` raises, or an empty string if it does not."""
    return (await _result_of(context, decision)).output


async def _result_of(context: ToolContext, work: Awaitable[str | ToolResult | None]) -> ToolResult:
    """Await `work`, and turn its output or its error into what the model may see."""
    try:
        returned = await work
        result = returned if isinstance(returned, ToolResult) else ToolResult(returned or "")
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):  # Only the user can fix that.
            raise Problem(f"The disk that holds {context.workspace.root} is full.", "Free some space on it.") from error
        result = ToolResult(f"{error.strerror}.", failed=True)
    except (ToolError, BadImage, ValueError) as error:  # ValueError: a NUL or half a surrogate pair in an argument.
        result = ToolResult(str(error), failed=True)
    return replace(result, output=context.shown(result.output))


def _schema_of(function: Callable[..., object], unlisted: Collection[str]) -> Tool:
    _, *parameters = inspect.signature(function).parameters.values()
    schema = {
        "type": "object",
        "properties": {parameter.name: _type_of(parameter.annotation) for parameter in parameters},
        "required": [parameter.name for parameter in parameters if parameter.default is parameter.empty],
        "additionalProperties": False,
    }
    return BuiltInSchema(function.__name__, inspect.getdoc(function) or "", schema, unlisted)


def _type_of(annotation: type) -> dict[str, object]:
    schema = TypeAdapter(annotation).json_schema()
    if typing.get_origin(annotation) is typing.Annotated:
        schema["description"] = typing.get_args(annotation)[-1]
    return dict(sorted(schema.items(), key=lambda item: item[0] != "type"))  # Models are used to the type first.
